/* Mutual TLS for the remote channel. */
#pragma once

#include "common/error.h"

#include <jansson.h>
#include <openssl/ssl.h>

struct remote_tls_files {
	const char *certificate, *key, *authorities;
};

/* Their contents, for a process that cannot open files. It holds the key. NULL on failure. */
json_t *remote_tls_read(const struct remote_tls_files *files, struct error *err);

/* It trusts those authorities and no other. NULL on failure. */
SSL_CTX *remote_tls_context(const json_t *contents, bool is_server, struct error *err);
DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

/* NULL when out of memory. `server_name` is a host name or an address. */
SSL *remote_tls_accept(SSL_CTX *context);
SSL *remote_tls_connect(SSL_CTX *context, const char *server_name);

/* After the handshake: whether the peer speaks this protocol, and until when its chain is valid. */
MUST_CHECK bool remote_tls_check(const SSL *ssl, time_t *expires, struct error *err);

/* Rewords a link's failure if the peer's certificate caused it. `ssl` may be NULL. */
void remote_tls_explain(const SSL *ssl, struct error *err);

/* Whether a server with this context would accept the chain now. */
MUST_CHECK bool remote_tls_verify_client(SSL_CTX *context, STACK_OF(X509) * chain, struct error *err);

/* Its DNS and URI names, or its common names if it has no alternative ones. NULL on failure. */
json_t *remote_tls_names(const X509 *certificate);
