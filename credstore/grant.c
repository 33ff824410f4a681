#include "credstore/grant.h"

#include "conf/json.h"
#include "credstore/encoding.h"
#include "credstore/sigv4.h"
#include "credstore/web.h"

#include <openssl/pem.h>

#define MAX_FORM (256 * KIB)
#define FORM_TYPE SLICE("application/x-www-form-urlencoded")

enum { HTTP_OK = 200, ASSERTION_LIFETIME = 3600, MIN_ROLE_LIFETIME = 900, MAX_SIGNATURE = 1024 };

struct grant {
	const struct profile_refresh *refresh;
	const json_t *material;
	struct arena arena;
	struct buffer form;
	struct web_call call;
};

static void grant_free(struct grant *grant)
{
	web_call_free(&grant->call);
	buffer_free(&grant->form);
	arena_free(&grant->arena);
}

static void add_field(struct grant *grant, const char *name, struct slice value)
{
	if (!value.len)
		return;
	buffer_printf(&grant->form, "%s%s=", buffer_len(&grant->form) ? "&" : "", name);
	encoding_add_percent(&grant->form, value);
}

static void add_material(struct grant *grant, const char *name)
{
	add_field(grant, name, json_member(grant->material, name));
}

static struct slice joined_scopes(struct grant *grant)
{
	const char *joined = "";
	CONF_EACH (const struct slice, scope, grant->refresh->scopes)
		if (joined)
			joined = arena_printf(&grant->arena, "%s%s%.*s", joined, *joined ? " " : "",
					      SLICE_ARGS(*scope));
	grant->form.failed |= !joined;
	return slice_of_string(joined);
}

static bool add_signature(struct buffer *jwt, struct slice pem, struct error *err)
{
	uint8_t signature[MAX_SIGNATURE];
	size_t len = sizeof signature;
	BIO *input = BIO_new_mem_buf(pem.at, (int)pem.len);
	EVP_PKEY *key = input ? PEM_read_bio_PrivateKey(input, NULL, NULL, "") : NULL;
	EVP_MD_CTX *signer = EVP_MD_CTX_new();
	bool is_signed = key && signer && EVP_PKEY_is_a(key, "RSA") &&
			 EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, key) == 1 &&
			 EVP_DigestSign(signer, signature, &len, buffer_slice(jwt).at, buffer_len(jwt)) == 1;
	EVP_MD_CTX_free(signer);
	EVP_PKEY_free(key);
	BIO_free(input);
	if (!is_signed)
		return error_invalid(err, "private_key is not an RSA key in PEM form");
	buffer_add_byte(jwt, '.');
	encoding_add_base64url(jwt, slice_of(signature, len));
	return true;
}

/* RFC 7523 */
static bool add_assertion(struct grant *grant, struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(MAX_FORM);
	AUTO(buffer_free) struct buffer jwt = buffer_for_secrets(MAX_FORM);
	json_int_t now = time(NULL);
	AUTO(secret_json_freep)
	json_t *claims = json_pack(
		"{sO sO* so ss sI sI}", "iss", json_object_get(grant->material, "client_email"), "sub",
		json_object_get(grant->material, "subject"), "scope", json_of_slice(joined_scopes(grant)),
		"aud", grant->call.url, "iat", now, "exp", now + ASSERTION_LIFETIME);
	if (!claims)
		return error_invalid(err, "client_email is missing");
	json_write(&text, claims);
	encoding_add_base64url(&jwt, SLICE("{\"alg\":\"RS256\",\"typ\":\"JWT\"}"));
	buffer_add_byte(&jwt, '.');
	encoding_add_base64url(&jwt, buffer_slice(&text));
	if (!add_signature(&jwt, json_member(grant->material, "private_key"), err))
		return false;
	add_field(grant, "grant_type", SLICE("urn:ietf:params:oauth:grant-type:jwt-bearer"));
	add_field(grant, "assertion", buffer_slice(&jwt));
	grant->form.failed |= text.failed || jwt.failed;
	return true;
}

static bool write_oauth_request(struct grant *grant, struct error *err)
{
	enum profile_strategy strategy = grant->refresh->strategy;
	struct slice tenant = json_member(grant->material, "tenant_id");
	grant->call.url = (const char *)grant->refresh->token_url.at;
	if (strategy == PROFILE_CLIENT_CREDENTIALS && http_is_token(tenant))
		grant->call.url = arena_printf(&grant->arena,
					       "https://login.microsoftonline.com/%.*s/oauth2/v2.0/token",
					       SLICE_ARGS(tenant));
	if (!slice_of_string(grant->call.url).len)
		return error_invalid(err, "its profile has no token_url");
	if (strategy == PROFILE_SERVICE_ACCOUNT)
		return add_assertion(grant, err);
	add_field(grant, "grant_type",
		  strategy == PROFILE_REFRESH_TOKEN ? SLICE("refresh_token") : SLICE("client_credentials"));
	if (strategy == PROFILE_REFRESH_TOKEN)
		add_material(grant, "refresh_token");
	add_material(grant, "client_id");
	add_material(grant, "client_secret");
	add_field(grant, "scope", joined_scopes(grant));
	return true;
}

static bool post(struct grant *grant, struct error *err)
{
	grant->call.body = buffer_slice(&grant->form);
	if (grant->form.failed ||
	    !http_fields_add(&grant->call.fields, &grant->arena, SLICE("Accept"),
			     grant->refresh->strategy == PROFILE_ASSUME_ROLE ? SLICE("text/xml")
									     : SLICE("application/json")))
		return error_memory(err);
	return web_call_run(&grant->call, err);
}

/* A reply may repeat a secret, so only a code that looks like one is passed on. */
static enum grant_result refused(const struct grant *grant, struct slice code, struct error *err)
{
	bool is_code = code.len <= 40;
	for (size_t i = 0; i < code.len; i++)
		is_code &= (ascii_lower(code.at[i]) >= 'a' && ascii_lower(code.at[i]) <= 'z') ||
			   code.at[i] == '_';
	bool is_revoked = slice_equal(code, SLICE("invalid_grant"));
	error_invalid(
		err, "%s answered %ld %.*s%s", grant->call.url, grant->call.status,
		SLICE_ARGS(is_code && code.len ? code : SLICE("without a token")),
		is_revoked ? ": the grant has expired or was revoked, so log in again and store the new one"
			   : "");
	return is_revoked ? GRANT_REVOKED : GRANT_FAILED;
}

static enum grant_result run_oauth(struct grant *grant, json_t **tokens, int64_t *lifetime, struct error *err)
{
	if (!write_oauth_request(grant, err) || !post(grant, err))
		return GRANT_FAILED;
	const json_t *reply = grant->call.json, *expires_in = json_object_get(reply, "expires_in");
	if (grant->call.status != HTTP_OK || !json_member(reply, "access_token").len)
		return refused(grant, json_member(reply, "error"), err);
	double seconds = json_is_string(expires_in) ? strtod(json_string_value(expires_in), NULL)
						    : json_number_value(expires_in);
	if (seconds > 0 && seconds < (double)*lifetime)
		*lifetime = (int64_t)seconds;
	*tokens = json_pack("{sO sO* sO*}", "token", json_object_get(reply, "access_token"), "refresh_token",
			    json_object_get(reply, "refresh_token"), "id_token",
			    json_object_get(reply, "id_token"));
	return GRANT_DONE;
}

/* The text of the first such element. Keys hold nothing that XML escapes. */
static struct slice element(const struct grant *grant, struct slice start_tag)
{
	struct slice rest = buffer_slice(&grant->call.reply), text = SLICE_EMPTY;
	size_t at;
	if (slice_find(rest, start_tag, &at)) {
		rest = slice_after(rest, at + start_tag.len);
		slice_cut(&rest, '<', &text);
	}
	return text;
}

/* The keys that assume the role are material, or else the caller's own. */
static struct slice source_key(const struct grant *grant, const char *field, const char *variable)
{
	return json_object_get(grant->material, "aws_access_key_id") ? json_member(grant->material, field)
								     : slice_of_string(getenv(variable));
}

static bool sign_role_request(struct grant *grant, struct slice region, struct error *err)
{
	struct sigv4_signer signer = { source_key(grant, "aws_access_key_id", "AWS_ACCESS_KEY_ID"),
				       source_key(grant, "aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"),
				       region, SLICE("sts"), .time = time(NULL) };
	struct slice token = source_key(grant, "aws_session_token", "AWS_SESSION_TOKEN");
	struct slice rest = slice_of_string(grant->call.url), scheme;
	struct http_message request = { .method = SLICE("POST") };
	char hash[SIGV4_HEX_SIZE];
	if (!signer.access_key_id.len || !signer.secret_access_key.len)
		return error_invalid(
			err, "assuming a role needs the fields aws_access_key_id and aws_secret_access_key");
	slice_cut(&rest, '/', &scheme);
	rest = request.target = slice_after(rest, 1);
	slice_cut(&rest, '/', &request.authority);
	request.target = slice_after(request.target, request.authority.len);
	bool is_signed = http_fields_add(&request.fields, &grant->arena, SLICE("Content-Type"), FORM_TYPE) &&
			 (!token.len || http_fields_add(&request.fields, &grant->arena,
							SLICE("X-Amz-Security-Token"), token)) &&
			 sigv4_hash(buffer_slice(&grant->form), hash) &&
			 sigv4_sign(&signer, &request, slice_of_string(hash), &grant->arena);
	grant->call.fields = request.fields;
	return is_signed || error_memory(err);
}

static enum grant_result run_assume_role(struct grant *grant, json_t **tokens, int64_t *lifetime,
					 struct error *err)
{
	struct slice region = json_member(grant->material, "aws_region"),
		     session = json_member(grant->material, "session_name");
	if (!http_is_token(region))
		region = SLICE("us-east-1");
	grant->call.url =
		grant->refresh->token_url.len
			? (const char *)grant->refresh->token_url.at
			: arena_printf(&grant->arena, "https://sts.%.*s.amazonaws.com/", SLICE_ARGS(region));
	buffer_printf(&grant->form, "Action=AssumeRole&Version=2011-06-15&DurationSeconds=%zu",
		      size_max((size_t)*lifetime, MIN_ROLE_LIFETIME));
	add_field(grant, "RoleArn", json_member(grant->material, "role_arn"));
	add_field(grant, "RoleSessionName", session.len ? session : SLICE("postern"));
	add_field(grant, "ExternalId", json_member(grant->material, "external_id"));
	if (!sign_role_request(grant, region, err) || !post(grant, err))
		return GRANT_FAILED;
	if (grant->call.status != HTTP_OK || !element(grant, SLICE("<SecretAccessKey>")).len)
		return refused(grant, element(grant, SLICE("<Code>")), err);
	*tokens = json_pack("{so so so}", "token", json_of_slice(element(grant, SLICE("<AccessKeyId>"))),
			    "secret_access_key", json_of_slice(element(grant, SLICE("<SecretAccessKey>"))),
			    "session_token", json_of_slice(element(grant, SLICE("<SessionToken>"))));
	return GRANT_DONE;
}

enum grant_result grant_run(const struct profile_refresh *refresh, const json_t *material, json_t **tokens,
			    int64_t *lifetime, struct error *err)
{
	AUTO(grant_free)
	struct grant grant = {
		refresh, material, { .limit = MIB, .wipe = true }, .form = buffer_for_secrets(MAX_FORM)
	};
	*tokens = NULL;
	*lifetime = refresh->max_lifetime_seconds;
	enum grant_result result = refresh->strategy == PROFILE_ASSUME_ROLE
					   ? run_assume_role(&grant, tokens, lifetime, err)
					   : run_oauth(&grant, tokens, lifetime, err);
	if (result != GRANT_DONE || *tokens)
		return result;
	error_memory(err);
	return GRANT_FAILED;
}
