#include "proxy/tls.h"

#include "common/file.h"
#include "common/ip.h"
#include "common/recycle.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>

/* Stated here because a system's openssl.cnf may put P-384, at six times the cost, first. */
#define CLIENT_SIDE_GROUPS "X25519:P-256:P-384"
#if OPENSSL_VERSION_NUMBER >= 0x30500000
#define SERVER_SIDE_GROUPS "*X25519MLKEM768:*X25519:P-256:P-384:P-521"
#else
#define SERVER_SIDE_GROUPS "X25519:P-256:P-384:P-521"
#endif
#define TLS13_SUITES "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

/* The contexts take milliseconds to make, so a run that dials nothing never does. */
struct tls {
	pthread_mutex_t lock;
	X509_STORE *roots;
	SSL_CTX *_Atomic accepting, *_Atomic connecting;
};

bool tls_library_failure(const char *what, struct error *err)
{
	const char *reason = ERR_reason_error_string(ERR_peek_last_error());
	ERR_clear_error();
	return error_invalid(err, "%s: %s", what, reason ? reason : "no reason given");
}

bool tls_failure(const SSL *ssl, struct error *err)
{
	long verdict = SSL_get_verify_result(ssl);
	if (verdict == X509_V_OK)
		return tls_library_failure("TLS failed", err);
	ERR_clear_error();
	return error_invalid(err, "the server's certificate is not valid: %s",
			     X509_verify_cert_error_string(verdict));
}

/* RFC 6066 section 3: a list of exactly one host name. */
static bool read_server_name(struct slice extension, struct slice *name)
{
	struct slice header;
	if (!slice_take(&extension, 5, &header) || !extension.len)
		return false;
	*name = extension;
	size_t list_len = header.at[0] << 8 | header.at[1], name_len = header.at[3] << 8 | header.at[4];
	return list_len == name->len + 3 && header.at[2] == TLSEXT_NAMETYPE_host_name &&
	       name_len == name->len;
}

static int on_client_hello(SSL *ssl, int *alert, UNUSED void *argument)
{
	struct tls_greeter *greeter = SSL_get_app_data(ssl);
	struct slice extension, name = SLICE_EMPTY;
	*alert = SSL_AD_UNRECOGNIZED_NAME;
	if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension.at, &extension.len) &&
	    !read_server_name(extension, &name))
		return SSL_CLIENT_HELLO_ERROR;
	return greeter->hello(greeter, ssl, name) ? SSL_CLIENT_HELLO_SUCCESS : SSL_CLIENT_HELLO_ERROR;
}

static int on_alpn(SSL *ssl, const uint8_t **chosen, uint8_t *chosen_len, const uint8_t *offered,
		   unsigned offered_len, UNUSED void *argument)
{
	const struct tls_greeter *greeter = SSL_get_app_data(ssl);
	struct slice http = TLS_ALPN_HTTP;
	if (SSL_select_next_proto((uint8_t **)chosen, chosen_len, http.at, (unsigned)http.len, offered,
				  offered_len) == OPENSSL_NPN_NEGOTIATED)
		return SSL_TLSEXT_ERR_OK;
	/* The client's first. OpenSSL has refused a list that is empty or malformed. */
	*chosen_len = offered[0];
	*chosen = offered + 1;
	return greeter->any_protocol ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

SSL_CTX *tls_context_new(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);
	if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
	    !SSL_CTX_set1_groups_list(context, SERVER_SIDE_GROUPS) || !SSL_CTX_set_num_tickets(context, 0) ||
	    !SSL_CTX_set_ciphersuites(context, TLS13_SUITES)) {
		SSL_CTX_free(context);
		return NULL;
	}
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
#ifdef SSL_OP_NO_RX_CERTIFICATE_COMPRESSION
	/* A small message from an unverified peer could unpack to megabytes. */
	SSL_CTX_set_options(context, SSL_OP_NO_RX_CERTIFICATE_COMPRESSION);
#endif
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	return context;
}

static SSL_CTX *accepting_context_new(UNUSED struct tls *tls)
{
	SSL_CTX *context = tls_context_new(TLS_server_method());
	if (!context || !SSL_CTX_set1_groups_list(context, CLIENT_SIDE_GROUPS)) {
		SSL_CTX_free(context);
		return NULL;
	}
	SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
	SSL_CTX_set_client_hello_cb(context, on_client_hello, NULL);
	SSL_CTX_set_alpn_select_cb(context, on_alpn, NULL);
	return context;
}

static SSL_CTX *connecting_context_new(struct tls *tls)
{
	SSL_CTX *context = tls_context_new(TLS_client_method());
	if (!context)
		return NULL;
	SSL_CTX_set1_cert_store(context, tls->roots);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	return context;
}

static SSL *ssl_new(struct tls *tls, SSL_CTX *_Atomic *context, SSL_CTX *(*make_context)(struct tls *))
{
	if (!*context) {
		pthread_mutex_lock(&tls->lock);
		if (!*context)
			*context = make_context(tls);
		pthread_mutex_unlock(&tls->lock);
	}
	return *context ? SSL_new(*context) : NULL;
}

SSL *tls_accept(struct tls *tls, struct tls_greeter *greeter)
{
	SSL *ssl = ssl_new(tls, &tls->accepting, accepting_context_new);
	if (!ssl || !SSL_set_app_data(ssl, greeter)) {
		SSL_free(ssl);
		return NULL;
	}
	SSL_set_accept_state(ssl);
	return ssl;
}

bool tls_expect_server(SSL *ssl, const char *host)
{
	X509_VERIFY_PARAM *parameters = SSL_get0_param(ssl);
	struct ip address;
	if (ip_parse(slice_of_string(host), &address))
		return X509_VERIFY_PARAM_set1_ip_asc(parameters, host);
	X509_VERIFY_PARAM_set_hostflags(parameters, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return *host && X509_VERIFY_PARAM_set1_host(parameters, host, 0) &&
	       SSL_set_tlsext_host_name(ssl, host);
}

SSL *tls_connect(struct tls *tls, const char *host, struct slice alpn)
{
	SSL *ssl = ssl_new(tls, &tls->connecting, connecting_context_new);
	if (!ssl || !tls_expect_server(ssl, host) ||
	    SSL_set_alpn_protos(ssl, alpn.at, (unsigned)alpn.len) != 0) {
		SSL_free(ssl);
		return NULL;
	}
	SSL_set_connect_state(ssl);
	return ssl;
}

struct slice tls_protocol(const SSL *ssl)
{
	const uint8_t *name = NULL;
	unsigned len = 0;
	if (ssl)
		SSL_get0_alpn_selected(ssl, &name, &len);
	return len ? slice_of(name, len) : SLICE_EMPTY;
}

bool tls_peek(SSL *ssl, struct slice more)
{
	if (!SSL_get_rbio(ssl))
		SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_null()));
	size_t len;
	ERR_clear_error();
	bool incomplete = SSL_get_rbio(ssl) && SSL_get_wbio(ssl) &&
			  (!more.len || BIO_write_ex(SSL_get_rbio(ssl), more.at, more.len, &len)) &&
			  SSL_get_error(ssl, SSL_do_handshake(ssl)) == SSL_ERROR_WANT_READ;
	ERR_clear_error();
	return incomplete;
}

bool tls_read_pem(const char *path, struct buffer *text, struct error *err)
{
	if (!file_read(path, text, err))
		return false;
	size_t kept = 0;
	for (size_t i = 0; i < buffer_len(text); i++)
		if (text->memory[i] && text->memory[i] < 0x80)
			text->memory[kept++] = text->memory[i];
	buffer_truncate(text, kept);
	return true;
}

bool tls_read_roots(const char *path, struct buffer *roots, struct error *err)
{
	AUTO(buffer_free) struct buffer file = buffer_with_limit(TLS_MAX_ROOTS);
	if (!path || !tls_read_pem(path, &file, err))
		return !path;
	struct slice text = buffer_slice(&file);
	if (!slice_find(text, SLICE("CERTIFICATE-----"), NULL))
		return error_invalid(err, "%s holds no PEM certificate", path);
	return (buffer_add(roots, text) && buffer_add_byte(roots, '\n')) || error_memory(err);
}

static bool add_roots(X509_STORE *store, struct slice pem, struct error *err)
{
	BIO *text = BIO_new_mem_buf(pem.at, (int)pem.len);
	/* With no password, OpenSSL would ask for one at the terminal. */
	STACK_OF(X509_INFO) *items = text ? PEM_X509_INFO_read_bio(text, NULL, NULL, "") : NULL;
	int added = 0;
	for (int i = 0; i < sk_X509_INFO_num(items); i++) {
		X509 *certificate = sk_X509_INFO_value(items, i)->x509;
		added += certificate && X509_STORE_add_cert(store, certificate);
	}
	sk_X509_INFO_pop_free(items, X509_INFO_free);
	BIO_free(text);
	ERR_clear_error();
	return added || error_invalid(err, "the upstream CA file is damaged or holds no PEM certificate");
}

struct tls *tls_new(struct slice extra_roots, struct error *err)
{
	struct tls *tls = malloc(sizeof *tls);
	if (!tls) {
		error_memory(err);
		return NULL;
	}
	*tls = (struct tls){ .lock = PTHREAD_MUTEX_INITIALIZER, .roots = X509_STORE_new() };
	/* The hashed directory is read as roots are needed; parsing the whole bundle takes 100 ms. */
	if (!tls->roots || !X509_STORE_load_path(tls->roots, X509_get_default_cert_dir()) ||
	    !X509_STORE_set_flags(tls->roots, X509_V_FLAG_PARTIAL_CHAIN))
		tls_library_failure("cannot use the system's certificates", err);
	else if (!extra_roots.len || add_roots(tls->roots, extra_roots, err))
		return tls;
	tls_free(tls);
	return NULL;
}

void tls_free(struct tls *tls)
{
	if (!tls)
		return;
	SSL_CTX_free(tls->accepting);
	SSL_CTX_free(tls->connecting);
	X509_STORE_free(tls->roots);
	free(tls);
}

static void *allocate(size_t size, UNUSED const char *file, UNUSED int line)
{
	return recycle_alloc(size);
}

static void *reallocate(void *block, size_t size, UNUSED const char *file, UNUSED int line)
{
	return realloc(block, size);
}

static void deallocate(void *block, UNUSED const char *file, UNUSED int line)
{
	recycle_free(block);
}

/* OpenSSL takes these only before its first allocation. It makes and drops a buffer for each record. */
__attribute__((constructor)) static void recycle_library_memory(void)
{
	CRYPTO_set_mem_functions(allocate, reallocate, deallocate);
}
