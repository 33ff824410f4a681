/* Credentials that the configuration describes by itself, as the entries that `postern secret add
 * --from-file` would have stored. */
#include "cli/secret.h"
#include "cli/serve_grants.h"
#include "conf/json.h"
#include "credstore/profile.h"
#include "credstore/secret.h"
#include "credstore/store.h"

static json_t *list_of(struct conf_list strings)
{
	json_auto_t *list = json_array();
	CONF_EACH (const struct slice, string, strings)
		if (json_array_append_new(list, json_of_slice(*string)) != 0)
			return NULL;
	return MOVE(list);
}

static bool check_keys(const struct serve_grant *grant, const char *name, struct error *err)
{
	if (!store_is_name(name))
		return conf_error(err, grant->node,
				  "a credential's name has only letters, digits, `_` and `-`");
	if (!grant->hosts.count && !grant->profile.len)
		return conf_error(err, grant->node, "%s is bound to no host; give it `hosts` or a `profile`",
				  name);
	if (grant->variable.len && (grant->profile.len || !secret_is_variable_name(grant->variable)))
		return conf_error(err, conf_at(grant->node, "variable"),
				  "`variable` takes a variable's name, and does not go with a profile");
	CONF_EACH (const struct slice, program, grant->programs)
		if (!slice_starts_with(*program, SLICE("/")))
			return conf_error(err, conf_at(grant->node, "programs"),
					  "`programs` takes absolute paths");
	return true;
}

static const struct profile *choose_profile(struct serve_config *config, const struct serve_grant *grant,
					    const char *name, json_t *entry, struct error *err)
{
	const char *wanted = (const char *)grant->profile.at;
	if (!grant->profile.len) {
		json_object_set_new(entry, "variable",
				    grant->variable.len
					    ? json_of_slice(grant->variable)
					    : json_string(secret_default_variable(name, &config->arena)));
		return profile_of_entry(NULL, &config->arena, err);
	}
	const struct profile *profile =
		profile_load(profile_names_file(wanted) ? serve_config_path(config, grant->profile) : wanted,
			     &config->arena, err);
	if (profile &&
	    json_object_update_new(entry, json_pack("{so so}", "profile", json_of_slice(profile->id),
						    "profile_text", json_of_slice(profile->text))) != 0) {
		error_memory(err);
		return NULL;
	}
	return profile;
}

static bool add_field(struct serve_config *config, json_t *entry, const char *field, struct slice file,
		      struct error *err)
{
	return json_object_set_new(json_object_get(entry, "fields"), field,
				   json_pack("{ss}", "file", serve_config_path(config, file))) == 0 ||
	       error_invalid(err, "the field %s needs a file, whose path is UTF-8", field);
}

static bool add_fields(struct serve_config *config, const struct serve_grant *grant,
		       const struct profile *profile, json_t *entry, struct error *err)
{
	const struct profile_credential *first = profile->credentials.items;
	if (!profile->credentials.count)
		return conf_error(err, conf_at(grant->node, "profile"), "this profile has no credentials");
	if (grant->file.len && !add_field(config, entry, (const char *)first->name.at, grant->file, err))
		return false;
	for (size_t i = 0; i < grant->files.count; i++) {
		const struct conf_node *key = grant->files.keys[i];
		const char *field = key->text.len ? (const char *)key->text.at : "";
		if (!profile_has_field(profile, field))
			return conf_error(err, key, "the profile %s has no field `%s`", profile->id.at,
					  field);
		if (!add_field(config, entry, field, ((const struct slice *)grant->files.items)[i], err))
			return false;
	}
	return true;
}

static bool declare(struct serve_config *config, const struct serve_grant *grant, const char *name,
		    json_t *into, struct error *err)
{
	if (!grant->file.len && !grant->files.count)
		return !(grant->hosts.count || grant->programs.count || grant->profile.len ||
			 grant->variable.len) ||
		       conf_error(err, grant->node,
				  "%s needs a `file`; a stored credential is bound when it is stored", name);
	json_auto_t *entry = json_pack("{s{} so so}", "fields", "hosts", list_of(grant->hosts), "programs",
				       list_of(grant->programs));
	if (!entry)
		return error_memory(err);
	const struct profile *profile =
		check_keys(grant, name, err) ? choose_profile(config, grant, name, entry, err) : NULL;
	return profile && add_fields(config, grant, profile, entry, err) &&
	       (json_object_set_new(into, "entries", json_pack("{sO}", name, entry)) == 0 ||
		error_memory(err));
}

bool serve_grants_declare(struct serve_config *config, json_t *credentials, struct error *err)
{
	for (size_t i = 0; i < config->credentials.count; i++) {
		const char *name = (const char *)config->credentials.keys[i]->text.at;
		if (!declare(config, (const struct serve_grant *)config->credentials.items + i, name,
			     json_object_get(credentials, name), err))
			return false;
	}
	CONF_EACH (const struct serve_workload, workload, config->remote.workloads)
		CONF_EACH (const struct slice, provider, workload->providers) {
			const char *name = provider->len ? (const char *)provider->at : "";
			if (!store_is_name(name))
				return conf_error(err, conf_at(workload->node, "providers"),
						  "`providers` takes the names of credentials, not `%s`",
						  name);
			if (!json_object_get(credentials, name) &&
			    json_object_set_new(credentials, name, json_object()) != 0)
				return error_memory(err);
		}
	return true;
}
