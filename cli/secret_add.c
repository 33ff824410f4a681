#include "cli/commands.h"
#include "cli/secret.h"
#include "common/file.h"
#include "conf/json.h"
#include "conf/shipped.h"
#include "credstore/binding.h"
#include "credstore/profile.h"
#include "credstore/prompt.h"
#include "credstore/secret.h"
#include "credstore/source.h"
#include "credstore/store.h"

#include <ctype.h>
#include <getopt.h>

struct addition {
	const char *name, *profile_name, *field;
	bool wants_passphrase;
	json_t *settings; /* those that were given */
	json_t *source;   /* empty for a value that is to be kept */
	json_t *fields;
	const struct profile *profile;
	struct arena arena;
};

static void addition_free(struct addition *addition)
{
	secret_json_free(addition->settings);
	secret_json_free(addition->source);
	secret_json_free(addition->fields);
	arena_free(&addition->arena);
}

static bool set_text(json_t *object, const char *key, const char *text, struct error *err)
{
	return json_object_set_new(object, key, json_string(text)) == 0 ||
	       error_invalid(err, "the %s is not UTF-8", key);
}

static bool add_to_list(json_t *object, const char *key, const char *text, struct error *err)
{
	if (!json_object_get(object, key))
		json_object_set_new(object, key, json_array());
	return json_array_append_new(json_object_get(object, key), json_string(text)) == 0 ||
	       error_invalid(err, "one of the %s is not UTF-8", key);
}

static bool add_host(struct addition *addition, const char *host, struct error *err)
{
	AUTO(secret_json_freep) json_t *checked = json_array();
	return binding_parse(slice_of_string(host), checked, err) &&
	       add_to_list(addition->settings, "hosts", host, err);
}

static bool set_source(struct addition *addition, const char *kind, const char *text, struct error *err)
{
	if (source_kind(addition->source))
		return error_invalid(err, "give only one --from option");
	return *text ? set_text(addition->source, kind, text, err)
		     : error_invalid(err, "--from-%s is empty", kind);
}

/* Symbolic links stay, since Kubernetes rotates a file by changing one. */
static bool set_file(struct addition *addition, const char *path, struct error *err)
{
	AUTO(freep) char *directory = get_current_dir_name();
	if (*path && *path != '/')
		path = directory ? arena_printf(&addition->arena, "%s/%s", directory, path) : NULL;
	return path ? set_source(addition, "file", path, err)
		    : error_errno(err, "cannot find the working directory");
}

static bool set_vault(struct addition *addition, const char *place, struct error *err)
{
	const char *address = getenv("VAULT_ADDR"), *space = getenv("VAULT_NAMESPACE");
	if (*place == '/' || !strchr(place, '/'))
		return error_invalid(err, "--from-vault takes MOUNT/PATH[#FIELD]");
	if (!address || !*address)
		return error_invalid(err, "--from-vault needs the variable VAULT_ADDR");
	return set_source(addition, "vault", place, err) &&
	       set_text(addition->source, "vault_address", address, err) &&
	       (!space || set_text(addition->source, "vault_namespace", space, err));
}

static bool set_ttl(struct addition *addition, const char *text, struct error *err)
{
	int64_t seconds;
	if (!profile_parse_duration(slice_of_string(text), &seconds))
		return error_invalid(err, "--ttl takes a duration such as 30s or 5m");
	return json_object_set_new(addition->source, "ttl", json_integer(seconds)) == 0 || error_memory(err);
}

static bool take_option(struct addition *addition, int option, const char *value, struct error *err)
{
	switch (option) {
	case 'p':
		addition->profile_name = value;
		return true;
	case 'f':
		addition->field = value;
		return true;
	case 'P':
		addition->wants_passphrase = true;
		return true;
	case 'h':
		return add_host(addition, value, err);
	case 'x':
		return *value == '/' ? add_to_list(addition->settings, "programs", value, err)
				     : error_invalid(err, "--program takes an absolute path");
	case 'v':
		return secret_is_variable_name(slice_of_string(value))
			       ? set_text(addition->settings, "variable", value, err)
			       : error_invalid(err, "--variable takes a variable's name");
	case 'E':
		return set_source(addition, "env", value, err);
	case 'F':
		return set_file(addition, value, err);
	case 'C':
		return set_source(addition, "command", value, err);
	case 'V':
		return set_vault(addition, value, err);
	case 'r':
		return set_text(addition->source, "vault_role", value, err);
	case 't':
		return set_ttl(addition, value, err);
	default:
		return error_invalid(
			err, "an option is unknown or lacks its argument; see `postern secret --help`");
	}
}

/* No message repeats an argument that might be a value given by mistake. */
static bool read_arguments(struct addition *addition, int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "profile", required_argument, NULL, 'p' },
		{ "field", required_argument, NULL, 'f' },
		{ "host", required_argument, NULL, 'h' },
		{ "program", required_argument, NULL, 'x' },
		{ "variable", required_argument, NULL, 'v' },
		{ "from-env", required_argument, NULL, 'E' },
		{ "from-file", required_argument, NULL, 'F' },
		{ "from-command", required_argument, NULL, 'C' },
		{ "from-vault", required_argument, NULL, 'V' },
		{ "vault-role", required_argument, NULL, 'r' },
		{ "ttl", required_argument, NULL, 't' },
		{ "passphrase", no_argument, NULL, 'P' },
		{ 0 },
	};
	opterr = 0;
	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
		if (!take_option(addition, option, optarg, err))
			return false;
	addition->name = argv[optind];
	if (argc != optind + 1 || !store_is_name(addition->name))
		return error_invalid(
			err,
			"`secret add` takes one NAME of letters, digits, _ and -; the value comes from the "
			"terminal or standard input, never from an argument");
	if (json_object_size(addition->source) && !source_kind(addition->source))
		return error_invalid(err, "--ttl and --vault-role go with a --from option");
	return true;
}

const char *secret_default_variable(const char *name, struct arena *arena)
{
	char *variable = arena_string(arena, slice_of_string(name));
	for (char *letter = variable; letter && *letter; letter++)
		*letter = *letter == '-' ? '_' : (char)toupper((unsigned char)*letter);
	return variable;
}

static bool set_default_variable(struct addition *addition, struct error *err)
{
	const char *variable = secret_default_variable(addition->name, &addition->arena);
	return variable ? set_text(addition->settings, "variable", variable, err) : error_memory(err);
}

/* A profile's file is saved with the entry: a sandbox that can write the file must not steer the secret. */
static bool choose_profile(struct addition *addition, const json_t *old, struct error *err)
{
	const char *name = addition->profile_name;
	bool has_variable = json_object_get(addition->settings, "variable");
	if (!name && !old && !has_variable && shipped_find("profiles", addition->name))
		name = addition->name;
	if (has_variable && (name || json_object_get(old, "profile")))
		return error_invalid(err, "--variable does not go with a profile, which names its own");
	addition->profile = name ? profile_load(name, &addition->arena, err)
				 : profile_of_entry(old, &addition->arena, err);
	if (!addition->profile)
		return false;
	if (!addition->profile->credentials.count)
		return error_invalid(err, "this profile has no credentials; give it to --provider as it is");
	if (!name)
		return old || has_variable || set_default_variable(addition, err);
	return set_text(addition->settings, "profile", (const char *)addition->profile->id.at, err) &&
	       set_text(addition->settings, "profile_text",
			profile_names_file(name) ? (const char *)addition->profile->text.at : "", err);
}

static bool keep_value(struct addition *addition, const char *field, struct slice value, struct error *err)
{
	return secret_settle(&value, "the value", err) &&
	       (json_object_set_new(addition->fields, field,
				    json_pack("{so}", "value", json_of_slice(value))) == 0 ||
		error_memory(err));
}

static bool ask_for_value(struct addition *addition, const char *field, struct error *err)
{
	AUTO(buffer_free) struct buffer value = buffer_for_secrets(SECRET_MAX_SIZE);
	const char *question = arena_printf(&addition->arena, "%s (%s): ", addition->name, field);
	return (question || error_memory(err)) && prompt_for_secret(question, &value, err) &&
	       keep_value(addition, field, buffer_slice(&value), err);
}

static bool ask_for_values(struct addition *addition, const char *default_field, struct error *err)
{
	CONF_EACH (const struct profile_credential, credential, addition->profile->credentials)
		if (!addition->field && credential->required &&
		    !ask_for_value(addition, (const char *)credential->name.at, err))
			return false;
	return json_object_size(addition->fields) || ask_for_value(addition, default_field, err);
}

/* A JSON object, such as a service account's key file, fills every field that it names. */
static bool read_values(struct addition *addition, const char *default_field, struct error *err)
{
	AUTO(buffer_free) struct buffer input = buffer_for_secrets(SECRET_MAX_SIZE + KIB);
	if (!file_read_fd(STDIN_FILENO, "standard input", &input, err))
		return false;
	struct slice text = buffer_slice(&input);
	if (!secret_settle(&text, "standard input", err))
		return false;
	bool may_be_object = !addition->field && strcmp(default_field, PROFILE_PLAIN_FIELD) != 0;
	AUTO(secret_json_freep)
	json_t *object = may_be_object ? json_loadb((const char *)text.at, text.len, 0, NULL) : NULL;
	const char *field;
	const json_t *value;
	if (!may_be_object || text.at[0] != '{')
		return keep_value(addition, default_field, text, err);
	json_object_foreach (object, field, value)
		if (profile_has_field(addition->profile, field) && json_slice(value).len &&
		    !keep_value(addition, field, json_slice(value), err))
			return false;
	return json_object_size(addition->fields) ||
	       error_invalid(err, "standard input is no JSON object with a field of the profile %s",
			     addition->profile->id.at);
}

static bool gather_fields(struct addition *addition, struct error *err)
{
	const struct profile_credential *first = addition->profile->credentials.items;
	const char *field = addition->field ? addition->field : (const char *)first->name.at;
	if (!profile_has_field(addition->profile, field))
		return error_invalid(err, "the profile %s has no field `%s`", addition->profile->id.at,
				     field);
	if (source_kind(addition->source))
		return json_object_set(addition->fields, field, addition->source) == 0 || error_memory(err);
	return isatty(STDIN_FILENO) ? ask_for_values(addition, field, err)
				    : read_values(addition, field, err);
}

static bool merge_entry(json_t *entries, void *context, struct error *err)
{
	const struct addition *addition = context;
	const json_t *profile = json_object_get(addition->settings, "profile");
	json_t *entry = json_object_get(entries, addition->name);
	if (!entry || (profile && !json_equal(profile, json_object_get(entry, "profile")))) {
		entry = json_pack("{s{}}", "fields");
		if (json_object_set_new(entries, addition->name, entry) != 0)
			return error_memory(err);
	}
	json_object_del(entry, "minted");
	return (json_object_update(entry, addition->settings) == 0 &&
		json_object_update(json_object_get(entry, "fields"), addition->fields) == 0) ||
	       error_memory(err);
}

static bool add(struct addition *addition, struct error *err)
{
	AUTO(store_freep) struct store *store = store_open(addition->wants_passphrase, err);
	AUTO(secret_json_freep) json_t *entries = store ? store_read(store, err) : NULL;
	return entries && choose_profile(addition, json_object_get(entries, addition->name), err) &&
	       gather_fields(addition, err) && store_edit(store, merge_entry, addition, err);
}

int secret_add(int argc, char **argv)
{
	AUTO(addition_free)
	struct addition addition = { .settings = json_object(),
				     .source = json_object(),
				     .fields = json_object(),
				     .arena = arena_with_limit(64 * MIB) };
	struct error err;
	bool is_understood = read_arguments(&addition, argc, argv, &err);
	if (is_understood && add(&addition, &err))
		return EXIT_SUCCESS;
	report("%s", err.cause);
	return is_understood ? EXIT_FAILURE : EXIT_USAGE;
}
