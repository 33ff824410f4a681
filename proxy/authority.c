#include "proxy/authority.h"

#include "common/ip.h"
#include "common/table.h"
#include "proxy/tls.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <pthread.h>

enum {
	MAX_LEAVES = 1024,
	MAX_COMMON_NAME = 64,
	DAY = 24 * 60 * 60,
	LEAF_LIFETIME = 30 * DAY,
	LEAF_RENEWED_AFTER = DAY,
};

struct leaf {
	X509 *certificate;
	time_t made;
	char host[];
};

struct authority {
	EVP_PKEY *key;
	X509 *certificate;
	BIO *pem;

	pthread_mutex_t lock;
	EVP_PKEY *leaf_key; /* shared by the leaves, as it never leaves this process */
	struct table leaves;
};

DEFINE_CLEANUP(BIGNUM *, BN_clear_free)
DEFINE_CLEANUP(EC_GROUP *, EC_GROUP_free)
DEFINE_CLEANUP(EC_POINT *, EC_POINT_free)
DEFINE_CLEANUP(EVP_PKEY_CTX *, EVP_PKEY_CTX_free)
DEFINE_CLEANUP(OSSL_PARAM_BLD *, OSSL_PARAM_BLD_free)
DEFINE_CLEANUP(OSSL_PARAM *, OSSL_PARAM_free)
DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(X509_NAME *, X509_NAME_free)
DEFINE_CLEANUP(X509_EXTENSION *, X509_EXTENSION_free)
DEFINE_CLEANUP(struct authority *, authority_free)

/* The P-256 key whose private number is the seed. */
static EVP_PKEY *key_from_seed(const uint8_t seed[AUTHORITY_SEED_SIZE])
{
	AUTO(BN_clear_freep) BIGNUM *private = BN_secure_new();
	AUTO(EC_GROUP_freep) EC_GROUP *group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
	AUTO(EC_POINT_freep) EC_POINT *point = group ? EC_POINT_new(group) : NULL;
	AUTO(OSSL_PARAM_BLD_freep) OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
	uint8_t public[65];
	if (!private || !point || !builder || !BN_bin2bn(seed, AUTHORITY_SEED_SIZE, private) ||
	    !EC_POINT_mul(group, point, private, NULL, NULL, NULL) ||
	    !EC_POINT_point2oct(group, point, POINT_CONVERSION_UNCOMPRESSED, public, sizeof public, NULL) ||
	    !OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, SN_X9_62_prime256v1, 0) ||
	    !OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_PRIV_KEY, private) ||
	    !OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, public, sizeof public))
		return NULL;

	AUTO(OSSL_PARAM_freep) OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(builder);
	AUTO(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
	EVP_PKEY *key = NULL;
	if (parameters && context && EVP_PKEY_fromdata_init(context) > 0)
		EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, parameters);
	return key;
}

static bool add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
	X509V3_CTX context = { 0 };
	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	AUTO(X509_EXTENSION_freep)
	X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
	return extension && X509_add_ext(certificate, extension, -1);
}

/* X509_set_pubkey loads every encoder and decoder, which would take a third of a sandbox's start. */
static bool set_public_point(X509 *certificate, EVP_PKEY *key)
{
	uint8_t *point = NULL;
	size_t len = EVP_PKEY_get1_encoded_public_key(key, &point);
	/* OpenSSL 4 returns it as const, but nothing else has seen this certificate yet. */
	X509_PUBKEY *public = (X509_PUBKEY *)X509_get_X509_PUBKEY(certificate);
	if (len && X509_PUBKEY_set0_param(public, OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
					  OBJ_nid2obj(NID_X9_62_prime256v1), point, (int)len))
		return true;
	OPENSSL_free(point);
	return false;
}

static X509 *certificate_new(EVP_PKEY *key, struct slice common_name)
{
	AUTO(X509_freep) X509 *certificate = X509_new();
	AUTO(BN_clear_freep) BIGNUM *serial = BN_new();
	AUTO(X509_NAME_freep) X509_NAME *subject = X509_NAME_new();
	if (!certificate || !serial || !subject || !X509_set_version(certificate, X509_VERSION_3) ||
	    !BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) ||
	    !BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) ||
	    !set_public_point(certificate, key) ||
	    !X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_ASC, common_name.at,
					(int)size_min(common_name.len, MAX_COMMON_NAME), -1, 0) ||
	    !X509_set_subject_name(certificate, subject) ||
	    !add_extension(certificate, NULL, NID_subject_key_identifier, "hash"))
		return NULL;
	return MOVE(certificate);
}

static bool sign(const struct authority *authority, X509 *certificate)
{
	return X509_set_issuer_name(certificate, X509_get_subject_name(authority->certificate)) &&
	       X509_sign(certificate, authority->key, EVP_sha256());
}

static bool make_root(struct authority *authority)
{
	X509 *root = authority->certificate = certificate_new(authority->key, SLICE("Postern sandbox CA"));
	return root && ASN1_TIME_set_string_X509(X509_getm_notBefore(root), "20000101000000Z") &&
	       ASN1_TIME_set_string_X509(X509_getm_notAfter(root), "22000101000000Z") &&
	       add_extension(root, root, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
	       add_extension(root, root, NID_key_usage, "critical,keyCertSign,cRLSign") &&
	       sign(authority, root);
}

/* Built as a structure, since the host is the workload's text and must not be read as configuration. */
static bool add_alternative_name(X509 *certificate, const char *host)
{
	ASN1_STRING *value = a2i_IPADDRESS(host);
	GENERAL_NAME name = { .type = value ? GEN_IPADD : GEN_DNS };
	if (!value)
		value = ASN1_IA5STRING_new();
	name.d.ia5 = value;
	GENERAL_NAMES *names = sk_GENERAL_NAME_new_null();
	bool added = value && names && (name.type == GEN_IPADD || ASN1_STRING_set(value, host, -1)) &&
		     sk_GENERAL_NAME_push(names, &name) &&
		     X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) > 0;
	sk_GENERAL_NAME_free(names);
	ASN1_STRING_free(value);
	return added;
}

static X509 *make_leaf(struct authority *authority, const char *host)
{
	if (!authority->leaf_key)
		authority->leaf_key = EVP_EC_gen(SN_X9_62_prime256v1);
	X509 *root = authority->certificate;
	AUTO(X509_freep) X509 *leaf = certificate_new(authority->leaf_key, slice_of_string(host));
	if (!leaf || !X509_gmtime_adj(X509_getm_notBefore(leaf), -DAY) ||
	    !X509_gmtime_adj(X509_getm_notAfter(leaf), LEAF_LIFETIME) || !add_alternative_name(leaf, host) ||
	    !add_extension(leaf, root, NID_basic_constraints, "critical,CA:FALSE") ||
	    !add_extension(leaf, root, NID_key_usage, "critical,digitalSignature") ||
	    !add_extension(leaf, root, NID_ext_key_usage, "serverAuth") ||
	    !add_extension(leaf, root, NID_authority_key_identifier, "keyid:always") ||
	    !sign(authority, leaf))
		return NULL;
	/* Only a certificate that was decoded keeps its encoding, which each handshake needs twice. */
	return X509_dup(leaf);
}

static void forget_leaves(struct authority *authority)
{
	size_t cursor = 0;
	for (struct leaf *leaf; (leaf = table_next(&authority->leaves, &cursor));) {
		X509_free(leaf->certificate);
		free(leaf);
	}
	table_free(&authority->leaves);
}

static struct leaf *find_leaf(struct authority *authority, struct slice host)
{
	struct leaf *leaf = table_get(&authority->leaves, host);
	if (leaf)
		return leaf;
	if (authority->leaves.count == MAX_LEAVES)
		forget_leaves(authority);
	leaf = calloc(1, sizeof *leaf + host.len + 1);
	if (leaf && slice_to_string(host, leaf->host, host.len + 1) &&
	    table_put(&authority->leaves, slice_of(leaf->host, host.len), leaf))
		return leaf;
	free(leaf);
	return NULL;
}

bool authority_certify(struct authority *authority, struct slice host, SSL *ssl)
{
	pthread_mutex_lock(&authority->lock);
	struct leaf *leaf = find_leaf(authority, host);
	time_t now = time(NULL);
	if (leaf && (!leaf->certificate || labs(now - leaf->made) > LEAF_RENEWED_AFTER)) {
		X509_free(leaf->certificate);
		errno = 0;
		leaf->certificate = make_leaf(authority, leaf->host);
		/* OpenSSL overlooks some failed allocations, and the damage would last as long as the leaf.
		 */
		if (errno == ENOMEM)
			X509_free(MOVE(leaf->certificate));
		leaf->made = now;
	}
	bool certified = leaf && leaf->certificate &&
			 SSL_use_cert_and_key(ssl, leaf->certificate, authority->leaf_key, NULL, 1);
	if (leaf && !certified)
		X509_free(MOVE(leaf->certificate));
	pthread_mutex_unlock(&authority->lock);
	return certified;
}

struct authority *authority_new(const uint8_t seed[AUTHORITY_SEED_SIZE], struct error *err)
{
	AUTO(authority_freep) struct authority *authority = calloc(1, sizeof *authority);
	if (authority) {
		pthread_mutex_init(&authority->lock, NULL);
		authority->key = key_from_seed(seed);
		authority->pem = BIO_new(BIO_s_mem());
	}
	if (!authority || !authority->key || !authority->pem || !make_root(authority) ||
	    !PEM_write_bio_X509(authority->pem, authority->certificate)) {
		tls_library_failure("cannot make the sandbox's CA", err);
		return NULL;
	}
	return MOVE(authority);
}

struct slice authority_pem(const struct authority *authority)
{
	char *text;
	long len = BIO_get_mem_data(authority->pem, &text);
	return slice_of(text, (size_t)len);
}

void authority_free(struct authority *authority)
{
	if (!authority)
		return;
	forget_leaves(authority);
	EVP_PKEY_free(authority->leaf_key);
	EVP_PKEY_free(authority->key);
	X509_free(authority->certificate);
	BIO_free(authority->pem);
	free(authority);
}
