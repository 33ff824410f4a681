/* OpenSSL set up for the two sides: accepting the sandbox's clients, and dialling verified servers. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <openssl/ssl.h>

/* ALPN lists, in their wire form. */
#define TLS_ALPN_HTTP SLICE("\x02h2\x08http/1.1")
#define TLS_ALPN_HTTP1 SLICE("\x08http/1.1")

#define TLS_MAX_ROOTS (16 * MIB)

/* Reads into a new buffer. PEM is ASCII, so the rest, a byte order mark or part of a comment, is dropped. */
MUST_CHECK bool tls_read_pem(const char *path, struct buffer *text, struct error *err);

/* Adds a file of PEM certificates to *roots, as ASCII. A NULL path adds nothing. */
MUST_CHECK bool tls_read_roots(const char *path, struct buffer *roots, struct error *err);

/* With what all our connections have in common, such as no resumption and no renegotiation. */
SSL_CTX *tls_context_new(const SSL_METHOD *method);

/* `host` is a name or an address. */
MUST_CHECK bool tls_expect_server(SSL *ssl, const char *host);

struct tls;

/* Servers are verified against the system's certificate directory and `extra_roots`, PEM text that may be
 * empty. Shared by all threads. */
struct tls *tls_new(struct slice extra_roots, struct error *err);
void tls_free(struct tls *tls);

/* Hears of a client's hello before anything is answered. */
struct tls_greeter {
	/* `server_name` is empty if none was sent. Returns false to end the handshake. */
	bool (*hello)(struct tls_greeter *greeter, SSL *ssl, struct slice server_name);
	bool any_protocol; /* agree to a protocol other than HTTP, if the client offers no HTTP */
};

/* The greeter must give the connection its certificate, and outlive the handshake. */
SSL *tls_accept(struct tls *tls, struct tls_greeter *greeter);

SSL *tls_connect(struct tls *tls, const char *host, struct slice alpn);

/* The protocol that ALPN chose, or the empty slice. */
struct slice tls_protocol(const SSL *ssl);

/* Reads a client's hello, for a connection that is not terminated. `ssl` is from tls_accept, with a greeter
 * that returns false. Returns whether the hello is still incomplete. */
bool tls_peek(SSL *ssl, struct slice more);

/* Describe OpenSSL's last failure and empty its error queue. They return false. */
bool tls_failure(const SSL *ssl, struct error *err);
bool tls_library_failure(const char *what, struct error *err);
