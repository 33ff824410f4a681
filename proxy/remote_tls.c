#include "proxy/remote_tls.h"

#include "conf/json.h"
#include "proxy/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#define PROTOCOL SLICE("\x09postern/1")
#define LARGEST_FILE (4 * MIB)
#define LARGEST_CHAIN (32 * KIB)

static bool read_file(json_t *contents, const char *key, const char *path, struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_for_secrets(LARGEST_FILE);
	if (!tls_read_pem(path, &text, err))
		return false;
	return json_object_set_new(contents, key,
				   json_pack("{so so}", "path", json_string_nocheck(path), "text",
					     json_of_slice(buffer_slice(&text)))) == 0 ||
	       error_memory(err);
}

json_t *remote_tls_read(const struct remote_tls_files *files, struct error *err)
{
	AUTO(secret_json_freep) json_t *contents = json_object();
	return read_file(contents, "certificate", files->certificate, err) &&
			       read_file(contents, "key", files->key, err) &&
			       read_file(contents, "authorities", files->authorities, err)
		       ? MOVE(contents)
		       : NULL;
}

DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(X509_STORE_CTX *, X509_STORE_CTX_free)
DEFINE_CLEANUP(GENERAL_NAMES *, GENERAL_NAMES_free)

static BIO *open_text(const json_t *file)
{
	struct slice text = json_member(file, "text");
	return BIO_new_mem_buf(text.len ? (const void *)text.at : "", (int)text.len);
}

static const char *path_of(const json_t *file)
{
	return json_string_value(json_object_get(file, "path"));
}

static bool add_certificate(SSL_CTX *context, X509 *certificate, bool is_own, size_t index)
{
	if (!is_own)
		return X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
	return index ? SSL_CTX_add1_chain_cert(context, certificate)
		     : SSL_CTX_use_certificate(context, certificate);
}

static bool add_certificates(SSL_CTX *context, const json_t *file, bool is_own, struct error *err)
{
	AUTO(BIO_freep) BIO *text = open_text(file);
	size_t count = 0;
	for (;; count++) {
		AUTO(X509_freep) X509 *certificate = text ? PEM_read_bio_X509(text, NULL, NULL, "") : NULL;
		if (!certificate && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE)
			break;
		if (!certificate || !add_certificate(context, certificate, is_own, count))
			return tls_library_failure(path_of(file), err);
	}
	ERR_clear_error();
	return count || error_invalid(err, "%s holds no certificate in PEM form", path_of(file));
}

static bool add_key(SSL_CTX *context, const json_t *file, const json_t *certificate, struct error *err)
{
	AUTO(BIO_freep) BIO *text = open_text(file);
	AUTO(EVP_PKEY_freep) EVP_PKEY *key = text ? PEM_read_bio_PrivateKey(text, NULL, NULL, "") : NULL;
	bool fits = key && SSL_CTX_use_PrivateKey(context, key) && SSL_CTX_check_private_key(context);
	ERR_clear_error();
	if (!key)
		return error_invalid(err, "%s holds no private key in PEM form, or one with a passphrase",
				     path_of(file));
	return fits || error_invalid(err, "%s is not the key of %s", path_of(file), path_of(certificate));
}

static int choose_protocol(UNUSED SSL *ssl, const uint8_t **chosen, uint8_t *len, const uint8_t *offered,
			   unsigned offered_len, UNUSED void *argument)
{
	return SSL_select_next_proto((uint8_t **)chosen, len, PROTOCOL.at, (unsigned)PROTOCOL.len, offered,
				     offered_len) == OPENSSL_NPN_NEGOTIATED
		       ? SSL_TLSEXT_ERR_OK
		       : SSL_TLSEXT_ERR_ALERT_FATAL;
}

SSL_CTX *remote_tls_context(const json_t *contents, bool is_server, struct error *err)
{
	AUTO(SSL_CTX_freep)
	SSL_CTX *context = tls_context_new(is_server ? TLS_server_method() : TLS_client_method());
	/* No session is resumed, so each channel shows a certificate that is valid now. */
	if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
	    SSL_CTX_set_alpn_protos(context, PROTOCOL.at, (unsigned)PROTOCOL.len) != 0) {
		tls_library_failure("cannot set up TLS", err);
		return NULL;
	}
	SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
	SSL_CTX_set_max_cert_list(context, LARGEST_CHAIN);
	/* An intermediate can then be trusted without its siblings. */
	X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
	const json_t *certificate = json_object_get(contents, "certificate");
	return add_certificates(context, certificate, true, err) &&
			       add_key(context, json_object_get(contents, "key"), certificate, err) &&
			       add_certificates(context, json_object_get(contents, "authorities"), false, err)
		       ? MOVE(context)
		       : NULL;
}

SSL *remote_tls_accept(SSL_CTX *context)
{
	SSL *ssl = SSL_new(context);
	if (ssl)
		SSL_set_accept_state(ssl);
	return ssl;
}

SSL *remote_tls_connect(SSL_CTX *context, const char *server_name)
{
	SSL *ssl = SSL_new(context);
	if (!ssl || !tls_expect_server(ssl, server_name)) {
		SSL_free(ssl);
		return NULL;
	}
	SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
	SSL_set_connect_state(ssl);
	return ssl;
}

bool remote_tls_check(const SSL *ssl, time_t *expires, struct error *err)
{
	const STACK_OF(X509) *chain = SSL_get0_verified_chain(ssl);
	*expires = 0;
	for (int i = 0; i < sk_X509_num(chain); i++) {
		struct tm fields;
		if (!ASN1_TIME_to_tm(X509_get0_notAfter(sk_X509_value(chain, i)), &fields))
			return tls_library_failure("its certificate's date cannot be read", err);
		time_t end = timegm(&fields);
		*expires = i && *expires < end ? *expires : end;
	}
	return (*expires && slice_equal(tls_protocol(ssl), slice_after(PROTOCOL, 1))) ||
	       error_invalid(err, "it does not speak this version of Postern's remote protocol");
}

static bool refuse_certificate(long verdict, struct error *err)
{
	return error_invalid(err, "its certificate is not valid: %s", X509_verify_cert_error_string(verdict));
}

void remote_tls_explain(const SSL *ssl, struct error *err)
{
	if (ssl && SSL_get_verify_result(ssl) != X509_V_OK)
		refuse_certificate(SSL_get_verify_result(ssl), err);
	else if (strstr(err->cause, "alert") &&
		 (strstr(err->cause, "certificate") || strstr(err->cause, "unknown ca")))
		error_prefix(err, "it refuses our certificate");
}

bool remote_tls_verify_client(SSL_CTX *context, STACK_OF(X509) * chain, struct error *err)
{
	AUTO(X509_STORE_CTX_freep) X509_STORE_CTX *check = X509_STORE_CTX_new();
	if (!check ||
	    !X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context), sk_X509_value(chain, 0), chain) ||
	    !X509_STORE_CTX_set_default(check, "ssl_client"))
		return tls_library_failure("cannot check its certificate", err);
	bool is_valid = X509_verify_cert(check) == 1;
	ERR_clear_error();
	return is_valid || refuse_certificate(X509_STORE_CTX_get_error(check), err);
}

static bool add_name(json_t *names, const ASN1_STRING *name)
{
	uint8_t *text = NULL;
	int len = ASN1_STRING_to_UTF8(&text, name);
	bool is_added = len >= 0 && json_array_append_new(names, json_of_slice(slice_of(text, len))) == 0;
	OPENSSL_free(text);
	return is_added;
}

json_t *remote_tls_names(const X509 *certificate)
{
	json_auto_t *names = json_array();
	AUTO(GENERAL_NAMES_freep)
	GENERAL_NAMES *others = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	for (int i = 0; i < sk_GENERAL_NAME_num(others); i++) {
		int type;
		const void *name = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(others, i), &type);
		if ((type == GEN_DNS || type == GEN_URI) && !add_name(names, name))
			return NULL;
	}
	const X509_NAME *subject = X509_get_subject_name(certificate);
	bool has_others = X509_get_ext_by_NID(certificate, NID_subject_alt_name, -1) >= 0;
	for (int i = -1; !has_others && (i = X509_NAME_get_index_by_NID(subject, NID_commonName, i)) >= 0;)
		if (!add_name(names, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, i))))
			return NULL;
	return MOVE(names);
}
