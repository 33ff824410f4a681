/* The format's checksum is SHA-1. OpenSSL's older interface to it spares loading a provider, which would
 * take longer than all the rest of a sandbox's start. */
#define OPENSSL_API_COMPAT 10101

#include "sandbox-setup/keystore.h"

#include "common/file.h"
#include "common/wire.h"

#include <arpa/inet.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>

#define MAGIC 0xfeedfeed
enum { VERSION = 2, TRUSTED_CERTIFICATE = 2, HEADER_SIZE = 12 };

/* The store passes through memory in pieces: fresh pages for all of it would cost more than making it. */
#define PIECE_SIZE (8 * KIB)

static void add_counted(struct buffer *out, struct slice bytes, unsigned size)
{
	wire_add_number(out, (uint32_t)bytes.len, size);
	buffer_add(out, bytes);
}

/* Decodes the next certificate, and leaves *der empty if it is damaged. */
static bool next_certificate(struct slice *pem, struct buffer *der)
{
	const struct slice begin = SLICE("-----BEGIN CERTIFICATE-----");
	size_t at;
	if (!slice_find(*pem, begin, &at))
		return false;
	*pem = slice_after(*pem, at + begin.len);
	struct slice body, line;
	slice_cut(pem, '-', &body);
	buffer_clear(der);
	while (body.len) {
		slice_cut(&body, '\n', &line);
		uint8_t *room = buffer_reserve(der, line.len + 1);
		int len = room ? EVP_DecodeBlock(room, line.at, (int)line.len) : -1;
		if (len < 0) {
			buffer_clear(der);
			break;
		}
		/* It counts the padding too. */
		size_t padding = slice_has_byte(line, '=') ? 1 + slice_find(line, SLICE("=="), NULL) : 0;
		buffer_commit(der, (size_t)len - size_min(padding, (size_t)len));
	}
	return true;
}

static void add_entry(struct buffer *out, uint32_t number, struct slice der)
{
	char alias[32];
	snprintf(alias, sizeof alias, "authority-%u", number);
	wire_add_number(out, TRUSTED_CERTIFICATE, 4);
	add_counted(out, slice_of_string(alias), 2);
	buffer_add(out, SLICE("\0\0\0\0\0\0\0\0")); /* when it was added */
	add_counted(out, SLICE("X.509"), 2);
	add_counted(out, der, 4);
}

static bool write_entries(int fd, struct slice pem, uint32_t *count)
{
	AUTO(buffer_free) struct buffer der = buffer_with_limit(pem.len);
	AUTO(buffer_free) struct buffer piece = buffer_with_limit(pem.len + 2 * PIECE_SIZE);
	for (bool has_more = true; has_more; buffer_clear(&piece)) {
		while (buffer_len(&piece) < PIECE_SIZE && (has_more = next_certificate(&pem, &der)))
			if (buffer_len(&der))
				add_entry(&piece, ++*count, buffer_slice(&der));
		if (piece.failed || !file_write_all(fd, buffer_slice(&piece)))
			return false;
	}
	return true;
}

static bool add_checksum(int fd)
{
	/* The password in UTF-16, and the phrase that the format prescribes. */
	const struct slice key = SLICE("\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite");
	uint8_t piece[PIECE_SIZE], digest[SHA_DIGEST_LENGTH];
	SHA_CTX context;
	SHA1_Init(&context);
	SHA1_Update(&context, key.at, key.len);
	ssize_t len;
	while ((len = read(fd, piece, sizeof piece)) > 0)
		SHA1_Update(&context, piece, (size_t)len);
	SHA1_Final(digest, &context);
	return len == 0 && file_write_all(fd, slice_of(digest, sizeof digest));
}

bool keystore_write(int fd, struct slice pem)
{
	uint32_t count = 0;
	if (lseek(fd, HEADER_SIZE, SEEK_SET) < 0 || !write_entries(fd, pem, &count))
		return false;
	const uint32_t header[] = { htonl(MAGIC), htonl(VERSION), htonl(count) };
	return pwrite(fd, header, HEADER_SIZE, 0) == HEADER_SIZE && lseek(fd, 0, SEEK_SET) == 0 &&
	       add_checksum(fd);
}
