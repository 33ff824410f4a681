/* Vault's KV version 2 engine, with a token, an AppRole or a Kubernetes service account. */
#include "common/file.h"
#include "conf/json.h"
#include "credstore/encoding.h"
#include "credstore/secret.h"
#include "credstore/source.h"
#include "credstore/web.h"

#define SERVICE_ACCOUNT_TOKEN "/var/run/secrets/kubernetes.io/serviceaccount/token"

enum { HTTP_OK = 200, HTTP_FORBIDDEN = 403, HTTP_NOT_FOUND = 404, HTTP_UNAVAILABLE = 503 };

static bool call_vault(const json_t *source, const char *path, struct slice token, struct web_call *call,
		       struct arena *arena, struct error *err)
{
	struct slice address = json_member(source, "vault_address"),
		     space = json_member(source, "vault_namespace");
	if (slice_ends_with(address, SLICE("/")))
		address.len--;
	call->url = path ? arena_printf(arena, "%.*s/v1/%s", SLICE_ARGS(address), path) : NULL;
	call->ca_file = getenv("VAULT_CACERT");
	if (!call->url ||
	    !http_fields_add(&call->fields, arena, SLICE("Content-Type"), SLICE("application/json")) ||
	    (token.len && !http_fields_add(&call->fields, arena, SLICE("X-Vault-Token"), token)) ||
	    (space.len && !http_fields_add(&call->fields, arena, SLICE("X-Vault-Namespace"), space)))
		return error_memory(err);
	if (!web_call_run(call, err))
		return false;
	const char *meaning = call->status == HTTP_FORBIDDEN     ? " (permission denied)"
			      : call->status == HTTP_NOT_FOUND   ? " (missing or deleted)"
			      : call->status == HTTP_UNAVAILABLE ? " (sealed or down)"
								 : "";
	return call->status == HTTP_OK ||
	       error_invalid(err, "Vault answered %ld%s for %s", call->status, meaning, path);
}

/* Takes `proof`. */
static bool log_in(const json_t *source, const char *path, json_t *proof, struct buffer *token,
		   struct arena *arena, struct error *err)
{
	AUTO(buffer_free) struct buffer body = buffer_for_secrets(4 * SECRET_MAX_SIZE);
	json_write(&body, proof);
	secret_json_free(proof);
	AUTO(web_call_free) struct web_call call = { .body = buffer_slice(&body) };
	if (body.failed)
		return error_memory(err);
	buffer_clear(token);
	return call_vault(source, path, SLICE_EMPTY, &call, arena, err) &&
	       (buffer_add(token, json_member(json_object_get(call.json, "auth"), "client_token")) ||
		error_memory(err));
}

static bool log_in_as_pod(const json_t *source, struct buffer *token, struct arena *arena, struct error *err)
{
	const char *path = getenv("VAULT_JWT_FILE") ? getenv("VAULT_JWT_FILE") : SERVICE_ACCOUNT_TOKEN;
	if (!file_read(path, token, err))
		return false;
	struct slice jwt = buffer_slice(token);
	return secret_settle(&jwt, path, err) &&
	       log_in(source, "auth/kubernetes/login",
		      json_pack("{so so}", "role", json_of_slice(json_member(source, "vault_role")), "jwt",
				json_of_slice(jwt)),
		      token, arena, err);
}

static bool find_token(const json_t *source, struct buffer *token, struct arena *arena, struct error *err)
{
	const char *role_id = getenv("VAULT_ROLE_ID"), *secret_id = getenv("VAULT_SECRET_ID"),
		   *home = getenv("HOME");
	if (json_member(source, "vault_role").len)
		return log_in_as_pod(source, token, arena, err);
	if (slice_of_string(getenv("VAULT_TOKEN")).len)
		return buffer_add_string(token, getenv("VAULT_TOKEN")) ||
		       error_limit(err, "VAULT_TOKEN is too long");
	if (role_id)
		return log_in(source, "auth/approle/login",
			      json_pack("{ss ss*}", "role_id", role_id, "secret_id", secret_id), token, arena,
			      err);
	const char *path = home ? arena_printf(arena, "%s/.vault-token", home) : NULL;
	return (path && file_read(path, token, err)) ||
	       error_invalid(
		       err,
		       "there is no token for Vault: set VAULT_TOKEN or VAULT_ROLE_ID, or run `vault login`");
}

bool source_read_vault(const json_t *source, struct buffer *out, struct error *err)
{
	AUTO(arena_free) struct arena arena = { .limit = MIB, .wipe = true };
	AUTO(buffer_free) struct buffer token = buffer_for_secrets(SECRET_MAX_SIZE);
	AUTO(buffer_free) struct buffer path = buffer_with_limit(SECRET_MAX_SIZE);
	AUTO(web_call_free) struct web_call call = { 0 };
	struct slice field = json_member(source, "vault"), place, mount;
	slice_cut(&field, '#', &place);
	slice_cut(&place, '/', &mount);
	encoding_add_percent(&path, mount);
	buffer_add(&path, SLICE("/data/"));
	encoding_add_percent_sparing(&path, place, SLICE("/?="));
	if (!find_token(source, &token, &arena, err))
		return false;
	struct slice settled = buffer_slice(&token);
	if (!secret_settle(&settled, "the token for Vault", err) ||
	    !call_vault(source, buffer_string(&path), settled, &call, &arena, err))
		return false;
	const char *name = field.len ? (const char *)field.at : "value";
	const json_t *value =
		json_object_get(json_object_get(json_object_get(call.json, "data"), "data"), name);
	if (!json_is_string(value))
		return error_invalid(err, "Vault's %s has no text field `%s`", buffer_string(&path), name);
	return buffer_add(out, json_slice(value)) || error_limit(err, "its field in Vault is too long");
}
