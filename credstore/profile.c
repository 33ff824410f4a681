#include "credstore/profile.h"

#include "common/file.h"
#include "conf/json.h"
#include "conf/registry.h"
#include "conf/shipped.h"

enum { DEFAULT_REFRESH_BEFORE = 300, DEFAULT_MAX_LIFETIME = 3600, MAX_DURATION = 366 * 86400 };

static const struct conf_key material_keys[] = {
	{ CONF_KEY(struct profile_material, name), &conf_string, "The field that holds it",
	  .required = true },
	{ CONF_KEY(struct profile_material, description), &conf_string, .help = "For people" },
	{ CONF_KEY(struct profile_material, required), &conf_flag, .help = "The grant cannot do without it" },
	{ CONF_KEY(struct profile_material, secret), &conf_flag,
	  .help = "For people: all material is kept secret" },
	{ 0 },
};
static const struct conf_type material_type = CONF_RECORD_OF(struct profile_material, material_keys);

static const struct conf_key output_keys[] = {
	{ CONF_KEY(struct profile_output, output), &conf_string, "What the grant calls it",
	  .required = true },
	{ CONF_KEY(struct profile_output, credential), &conf_string, "The credential it becomes",
	  .required = true },
	{ 0 },
};
static const struct conf_type output_type = CONF_RECORD_OF(struct profile_output, output_keys);

static const struct conf_key refresh_keys[] = {
	{ CONF_KEY(struct profile_refresh, strategy),
	  CONF_ONE_OF("static", "external", "oauth2_refresh_token", "oauth2_client_credentials",
		      "google_service_account_jwt", "aws_sts_assume_role"),
	  "How a token is got", .required = true },
	{ CONF_KEY(struct profile_refresh, token_url), &conf_string, .help = "Where it is got" },
	{ CONF_KEY(struct profile_refresh, scopes), &conf_strings, .help = "What it is asked for" },
	{ CONF_KEY(struct profile_refresh, refresh_before_seconds), CONF_RANGE(0, MAX_DURATION),
	  .help = "How early to renew it" },
	{ CONF_KEY(struct profile_refresh, max_lifetime_seconds), CONF_RANGE(0, MAX_DURATION),
	  .help = "How long to use it at most" },
	{ CONF_KEY(struct profile_refresh, refresh_before), &conf_string, .help = "The same, as in 300s" },
	{ CONF_KEY(struct profile_refresh, max_lifetime), &conf_string, .help = "The same, as in 1h" },
	{ CONF_KEY(struct profile_refresh, material), CONF_LIST_OF(&material_type),
	  .help = "What the grant takes" },
	{ CONF_KEY(struct profile_refresh, additional_outputs), CONF_LIST_OF(&output_type),
	  .help = "What else it gives" },
	{ 0 },
};
static const struct conf_type refresh_type = CONF_RECORD_OF(struct profile_refresh, refresh_keys);

static const struct conf_key credential_keys[] = {
	{ CONF_KEY(struct profile_credential, name), &conf_string, "The field that holds it",
	  .required = true },
	{ CONF_KEY(struct profile_credential, description), &conf_string, .help = "For people" },
	{ CONF_KEY(struct profile_credential, env_vars), &conf_strings,
	  .help = "Variables that get its placeholder" },
	{ CONF_KEY(struct profile_credential, required), &conf_flag,
	  .help = "The provider cannot do without it" },
	{ CONF_KEY(struct profile_credential, stable_placeholder), &conf_flag,
	  .help = "Ignored: every placeholder is stable" },
	{ CONF_KEY(struct profile_credential, auth_style), &conf_string, .help = "For people" },
	{ CONF_KEY(struct profile_credential, header_name), &conf_string,
	  .help = "A header that it goes in" },
	{ CONF_KEY(struct profile_credential, query_param), &conf_string,
	  .help = "A query parameter that it goes in" },
	{ CONF_KEY(struct profile_credential, path_template), &conf_string,
	  .help = "A path with one {credential}" },
	{ CONF_KEY(struct profile_credential, form_fields), &conf_strings,
	  .help = "Form fields that it goes in" },
	{ CONF_KEY(struct profile_credential, placeholder_prefix), &conf_string,
	  .help = "How its placeholder begins" },
	{ CONF_KEY(struct profile_credential, refresh), &refresh_type, .help = "How it is renewed" },
	{ CONF_KEY(struct profile_credential, token_grant), &conf_any,
	  .help = "Loads, but cannot be attached" },
	{ 0 },
};
static const struct conf_type credential_type = CONF_RECORD_OF(struct profile_credential, credential_keys);

static const struct conf_key discovery_keys[] = {
	{ CONF_KEY(struct profile_discovery, credentials), &conf_strings,
	  .help = "Those to take from variables" },
	{ 0 },
};
static const struct conf_type discovery_type = CONF_RECORD_OF(struct profile_discovery, discovery_keys);

static const struct conf_key profile_keys[] = {
	{ CONF_KEY(struct profile, id), &conf_string, "Its name", .required = true },
	{ CONF_KEY(struct profile, display_name), &conf_string, .help = "For people" },
	{ CONF_KEY(struct profile, description), &conf_string, .help = "For people" },
	{ CONF_KEY(struct profile, category), &conf_string, .help = "For people" },
	{ CONF_KEY(struct profile, inference_capable), &conf_flag, .help = "For people" },
	{ CONF_KEY(struct profile, annotations), &conf_any, .help = "For people" },
	{ CONF_KEY(struct profile, resource_version), &conf_any, .help = "For people" },
	{ CONF_KEY(struct profile, endpoints), &conf_any, .help = "As in a policy: allowed, and bound" },
	{ CONF_KEY(struct profile, binaries), &conf_any, .help = "As in a policy" },
	{ CONF_KEY(struct profile, credentials), CONF_LIST_OF(&credential_type),
	  .help = "What the service takes" },
	{ CONF_KEY(struct profile, discovery), &discovery_type, .help = "What is taken from variables" },
	{ CONF_KEY(struct profile, token_urls), &conf_strings,
	  .help = "Endpoints whose tokens stay outside" },
	{ CONF_KEY(struct profile, environment), CONF_MAP_OF(&conf_string),
	  .help = "Plain variables for the sandbox" },
	{ 0 },
};
static const struct conf_type profile_type = CONF_RECORD_OF(struct profile, profile_keys);

bool profile_parse_duration(struct slice text, int64_t *seconds)
{
	static const char units[] = "smhd";
	static const unsigned sizes[] = { 1, 60, 3600, 86400 };
	const char *unit = text.len ? memchr(units, text.at[text.len - 1], COUNT_OF(sizes)) : NULL;
	unsigned size = unit ? sizes[unit - units] : 1;
	uint64_t count;
	if (!slice_to_uint(slice_first(text, text.len - (unit != NULL)), MAX_DURATION / size, &count))
		return false;
	*seconds = (int64_t)(count * size);
	return true;
}

static bool settle_duration(const struct conf_node *refresh, const char *key, int64_t *seconds,
			    int64_t fallback, struct error *err)
{
	const struct conf_node *written = conf_find(refresh, key);
	if (!*seconds)
		*seconds = fallback;
	return !written || !written->text.len || profile_parse_duration(written->text, seconds) ||
	       conf_error(err, written, "%s is not a duration such as 300s", key);
}

static const struct profile_credential *find_credential(const struct profile *profile, struct slice name)
{
	CONF_EACH (const struct profile_credential, credential, profile->credentials)
		if (slice_equal(credential->name, name))
			return credential;
	return NULL;
}

static bool is_variable_name(struct slice name)
{
	return name.len && !slice_has_byte(name, '=');
}

static bool settle_credential(const struct profile *profile, struct profile_credential *credential,
			      struct error *err)
{
	struct profile_refresh *refresh = &credential->refresh;
	if (find_credential(profile, credential->name) != credential)
		return conf_error(err, credential->node, "two credentials are named %s", credential->name.at);
	CONF_EACH (const struct slice, variable, credential->env_vars)
		if (!is_variable_name(*variable))
			return conf_error(err, conf_at(credential->node, "env_vars"),
					  "`%.*s` cannot name a variable", SLICE_ARGS(*variable));
	if (credential->path_template.len &&
	    !slice_find(credential->path_template, SLICE("{credential}"), NULL))
		return conf_error(err, conf_at(credential->node, "path_template"),
				  "path_template lacks {credential}");
	CONF_EACH (const struct profile_output, output, refresh->additional_outputs)
		if (!find_credential(profile, output->credential))
			return conf_error(err, output->node, "no credential is named %s",
					  output->credential.at);
	return settle_duration(refresh->node, "refresh_before", &refresh->refresh_before_seconds,
			       DEFAULT_REFRESH_BEFORE, err) &&
	       settle_duration(refresh->node, "max_lifetime", &refresh->max_lifetime_seconds,
			       DEFAULT_MAX_LIFETIME, err);
}

static bool settle_profile(struct profile *profile, struct error *err)
{
	if (strspn((const char *)profile->id.at, "abcdefghijklmnopqrstuvwxyz0123456789-") < profile->id.len)
		return conf_error(err, conf_at(profile->node, "id"), "id may hold only a-z, 0-9 and -");
	CONF_EACH (struct profile_credential, credential, profile->credentials)
		if (!settle_credential(profile, credential, err))
			return false;
	CONF_EACH (const struct slice, name, profile->discovery.credentials)
		if (!find_credential(profile, *name))
			return conf_error(err, profile->discovery.node, "no credential is named %.*s",
					  SLICE_ARGS(*name));
	for (size_t i = 0; i < profile->environment.count; i++)
		if (!is_variable_name(profile->environment.keys[i]->text))
			return conf_error(err, profile->environment.keys[i], "this cannot name a variable");
	return true;
}

static const struct profile *profile_parse(struct slice text, const char *source, struct arena *arena,
					   struct error *err)
{
	struct profile *profile = arena_array(arena, 1, sizeof *profile);
	if (!profile || !arena_copy(arena, text, &profile->text)) {
		error_memory(err);
		return NULL;
	}
	const struct conf_node *root = conf_parse(text, source, arena, err);
	if (root && root->kind != CONF_MAPPING) {
		conf_error(err, root, "a profile is a mapping with an id");
		return NULL;
	}
	return root && conf_read(root, &profile_type, profile, arena, err) && settle_profile(profile, err)
		       ? profile
		       : NULL;
}

bool profile_names_file(const char *name)
{
	struct slice text = slice_of_string(name);
	return slice_has_byte(text, '/') || slice_ends_with(text, SLICE(".yaml")) ||
	       slice_ends_with(text, SLICE(".yml")) || slice_ends_with(text, SLICE(".json"));
}

static bool read_shipped(const char *id, struct buffer *text, struct error *err)
{
	const struct shipped_file *file = shipped_find("profiles", id);
	if (file)
		return registry_expand(file->text, text, err);
	for (file = shipped_files; file->name; file++)
		if (strcmp(file->folder, "profiles") == 0)
			buffer_printf(text, " %s", file->name);
	return error_invalid(err, "there is no profile `%s`; name a file or one of:%.*s", id,
			     SLICE_ARGS(buffer_slice(text)));
}

const struct profile *profile_load(const char *name, struct arena *arena, struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(CONF_MAX_TEXT);
	bool is_read =
		profile_names_file(name) ? file_read(name, &text, err) : read_shipped(name, &text, err);
	return is_read ? profile_parse(buffer_slice(&text), name, arena, err) : NULL;
}

const struct profile *profile_of_entry(const json_t *entry, struct arena *arena, struct error *err)
{
	const char *id = json_string_value(json_object_get(entry, "profile"));
	struct slice text = json_member(entry, "profile_text");
	if (!id)
		return profile_parse(
			SLICE("{id: plain, credentials: [{name: " PROFILE_PLAIN_FIELD ", required: true}]}"),
			"plain", arena, err);
	return text.len ? profile_parse(text, id, arena, err) : profile_load(id, arena, err);
}

bool profile_has_field(const struct profile *profile, const char *field)
{
	CONF_EACH (const struct profile_credential, credential, profile->credentials)
		CONF_EACH (const struct profile_material, material, credential->refresh.material)
			if (slice_equal(material->name, slice_of_string(field)))
				return true;
	return find_credential(profile, slice_of_string(field));
}
