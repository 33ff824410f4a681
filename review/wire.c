#include "review/wire.h"

#include "common/buffer.h"
#include "proxy/tls.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <stdio.h>

#define IDENTITY "postern review 1"
#define MAX_WIRE_MESSAGE (64 * MIB)

static uint8_t secret[SHA256_DIGEST_LENGTH];

bool wire_set_key(struct slice key, struct error *err)
{
	return HMAC(EVP_sha256(), key.at, (int)key.len, (const uint8_t *)IDENTITY, strlen(IDENTITY), secret,
		    NULL) ||
	       error_memory(err);
}

static unsigned find_secret(UNUSED SSL *ssl, const char *identity, unsigned char *out, unsigned size)
{
	if (!identity || strcmp(identity, IDENTITY) != 0 || size < sizeof secret)
		return 0;
	memcpy(out, secret, sizeof secret);
	return sizeof secret;
}

static unsigned offer_secret(SSL *ssl, UNUSED const char *hint, char *identity, unsigned identity_size,
			     unsigned char *out, unsigned size)
{
	snprintf(identity, identity_size, IDENTITY);
	return find_secret(ssl, identity, out, size);
}

/* A node that has vanished sends no reset. */
static bool limit_waits(int socket)
{
	const struct timeval patience = { .tv_sec = WIRE_SECONDS };
	const int tcp_options[][2] = { { TCP_NODELAY, 1 },
				       { TCP_KEEPIDLE, WIRE_SECONDS / 2 },
				       { TCP_KEEPINTVL, 1 },
				       { TCP_USER_TIMEOUT, WIRE_SECONDS * 1000 } };
	for (size_t i = 0; i < COUNT_OF(tcp_options); i++)
		if (setsockopt(socket, IPPROTO_TCP, tcp_options[i][0], &tcp_options[i][1], sizeof(int)) != 0)
			return false;
	return setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int)) == 0 &&
	       setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
	       setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0;
}

SSL *wire_open(int socket, bool is_instance, struct error *err)
{
	AUTO(fd_closep) int owned = socket;
	SSL_CTX *context = SSL_CTX_new(TLS_method());
	AUTO(wire_freep) SSL *wire = context ? SSL_new(context) : NULL;
	SSL_CTX_free(context);
	if (!wire || !limit_waits(socket) || !SSL_set_min_proto_version(wire, TLS1_3_VERSION) ||
	    !SSL_set_ciphersuites(wire, "TLS_AES_128_GCM_SHA256") || !SSL_set_num_tickets(wire, 0) ||
	    !SSL_set_fd(wire, socket)) {
		tls_library_failure("cannot set up TLS", err);
		return NULL;
	}
	fd_move(&owned);
	SSL_set_psk_server_callback(wire, find_secret);
	SSL_set_psk_client_callback(wire, offer_secret);
	/* "Reused" means that the secret was used, and not some certificate. */
	if ((is_instance ? SSL_accept(wire) : SSL_connect(wire)) == 1 && SSL_session_reused(wire))
		return MOVE(wire);
	ERR_clear_error();
	error_invalid(err, "the handshake failed; both need the same `key_file`");
	return NULL;
}

void wire_free(SSL *wire)
{
	if (wire)
		close(SSL_get_fd(wire));
	SSL_free(wire);
}

static bool broken(struct error *err)
{
	ERR_clear_error();
	return error_invalid(err, "the connection has ended, or does not answer");
}

bool wire_send(SSL *wire, json_t *message, struct error *err)
{
	AUTO(freep) char *text = json_dumps(message, JSON_COMPACT);
	json_decref(message);
	if (!text || strlen(text) > MAX_WIRE_MESSAGE)
		return error_limit(err, "a message is too large");
	uint32_t len = htonl((uint32_t)strlen(text));
	return (SSL_write(wire, &len, sizeof len) > 0 && SSL_write(wire, text, (int)strlen(text)) > 0) ||
	       broken(err);
}

static bool read_all(SSL *wire, void *bytes, size_t len, struct error *err)
{
	for (size_t done = 0, more; done < len; done += more)
		if (!SSL_read_ex(wire, (char *)bytes + done, len - done, &more))
			return broken(err);
	return true;
}

json_t *wire_receive(SSL *wire, struct error *err)
{
	uint32_t len;
	if (!read_all(wire, &len, sizeof len, err))
		return NULL;
	len = ntohl(len);
	AUTO(freep) char *text = len <= MAX_WIRE_MESSAGE ? malloc(len + 1) : NULL;
	if (text && !read_all(wire, text, len, err))
		return NULL;
	json_t *message = text ? json_loadb(text, len, JSON_ALLOW_NUL, NULL) : NULL;
	if (!message)
		error_invalid(err, "a message is too large, or is not JSON");
	return message;
}
