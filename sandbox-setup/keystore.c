/* The format's checksum is SHA-1. OpenSSL's older interface to it spares loading a provider, which would
 * take longer than all the rest of a sandbox's start. */
#define OPENSSL_API_COMPAT 10101

#include "sandbox-setup/keystore.h"

#include "common/wire.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>

#define MAGIC 0xfeedfeed
enum { VERSION = 2, TRUSTED_CERTIFICATE = 2 };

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

static void add_checksum(struct buffer *out)
{
	/* The password in UTF-16, and the phrase that the format prescribes. */
	const struct slice key = SLICE("\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite");
	uint8_t digest[SHA_DIGEST_LENGTH];
	SHA_CTX context;
	SHA1_Init(&context);
	SHA1_Update(&context, key.at, key.len);
	SHA1_Update(&context, buffer_slice(out).at, buffer_len(out));
	SHA1_Final(digest, &context);
	buffer_add(out, slice_of(digest, sizeof digest));
}

void keystore_add(struct keystore *keystore, struct slice pem)
{
	struct buffer *entries = &keystore->entries;
	AUTO(buffer_free) struct buffer der = buffer_with_limit(entries->limit);
	while (next_certificate(&pem, &der)) {
		if (!buffer_len(&der))
			continue;
		char alias[32];
		snprintf(alias, sizeof alias, "authority-%u", ++keystore->count);
		wire_add_number(entries, TRUSTED_CERTIFICATE, 4);
		add_counted(entries, slice_of_string(alias), 2);
		buffer_add(entries, SLICE("\0\0\0\0\0\0\0\0")); /* when it was added */
		add_counted(entries, SLICE("X.509"), 2);
		add_counted(entries, buffer_slice(&der), 4);
	}
}

void keystore_write(const struct keystore *keystore, struct buffer *out)
{
	wire_add_number(out, MAGIC, 4);
	wire_add_number(out, VERSION, 4);
	wire_add_number(out, keystore->count, 4);
	buffer_add(out, buffer_slice(&keystore->entries));
	add_checksum(out);
	out->failed |= keystore->entries.failed;
}
