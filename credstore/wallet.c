#include "credstore/wallet.h"

#include "conf/json.h"
#include "conf/shipped.h"
#include "credstore/binding.h"
#include "credstore/broker.h"
#include "credstore/order.h"
#include "credstore/secret.h"
#include "credstore/store.h"

#include <sys/mman.h>

#define PRIVATE_SIZE (4 * MIB)
#define MAX_PROFILES_SIZE (64 * MIB)

/* A shorter value turns up in other text by chance. */
enum { SHORTEST_SOUGHT_SECRET = 8 };

/* A value from the environment. */
struct held_value {
	struct held_value *next;
	json_t *credential; /* in the order */
	struct slice secret;
};

struct wallet {
	json_t *secrets;   /* {NAME: [BINDING...]} */
	json_t *providers; /* {ARGUMENT: null} */
	json_t *order;
	json_t *granted;
	json_t *profiles; /* {NAME: TEXT} */
	const json_t *offers;
	json_t *entries; /* in place of the store; may be NULL */
	struct arena arena;
	struct held_value *held;
	void *private_pages; /* a forked process finds them zeroed */
	struct arena private_arena;
	struct broker broker;
	struct policy_strings files, variables; /* that stored entries are read from */
};

struct wallet *wallet_new(void)
{
	AUTO(wallet_freep) struct wallet *wallet = calloc(1, sizeof *wallet);
	if (!wallet)
		return NULL;
	*wallet =
		(struct wallet){ json_object(), json_object(), order_new(),
				 json_object(), json_object(), .arena = arena_with_limit(MAX_PROFILES_SIZE) };
	return wallet->secrets && wallet->providers && wallet->order && wallet->granted && wallet->profiles
		       ? MOVE(wallet)
		       : NULL;
}

void wallet_free(struct wallet *wallet)
{
	if (!wallet)
		return;
	broker_stop(&wallet->broker);
	if (wallet->private_pages)
		munmap(wallet->private_pages, PRIVATE_SIZE);
	json_decref(wallet->secrets);
	json_decref(wallet->providers);
	json_decref(wallet->order);
	json_decref(wallet->granted);
	json_decref(wallet->profiles);
	arena_free(&wallet->arena);
	free(wallet);
}

bool wallet_add_secret(struct wallet *wallet, const char *argument, struct error *err)
{
	struct slice place = slice_of_string(argument), name;
	/* The argument is not repeated, as NAME=VALUE is a likely mistake. */
	if (!slice_cut(&place, '@', &name) || !secret_is_variable_name(name))
		return error_invalid(
			err, "--secret takes NAME@HOST[:PORT][/PATH], where NAME is a variable's name");
	const char *key = arena_string(&wallet->arena, name);
	if (!key || (!json_object_get(wallet->secrets, key) &&
		     json_object_set_new(wallet->secrets, key, json_array()) != 0))
		return error_memory(err);
	return binding_parse(place, json_object_get(wallet->secrets, key), err) ||
	       error_prefix(err, "--secret %s", key);
}

bool wallet_add_provider(struct wallet *wallet, const char *argument, struct error *err)
{
	return json_object_set_new_nocheck(wallet->providers, argument, json_null()) == 0 ||
	       error_memory(err);
}

void wallet_replace_store(struct wallet *wallet, json_t *entries)
{
	wallet->entries = entries;
}

void wallet_consider_offers(struct wallet *wallet, const json_t *offers)
{
	wallet->offers = offers;
}

json_t *wallet_granted(const struct wallet *wallet)
{
	return wallet->granted;
}

const char *wallet_profile(const struct wallet *wallet, const char *name)
{
	const char *text = json_string_value(json_object_get(wallet->profiles, name));
	return text ? text : "";
}

static bool map_private_pages(struct wallet *wallet, struct error *err)
{
	if (wallet->private_pages)
		return true;
	void *pages = mmap(NULL, PRIVATE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	wallet->private_pages = pages == MAP_FAILED ? NULL : pages;
	if (pages == MAP_FAILED || madvise(pages, PRIVATE_SIZE, MADV_WIPEONFORK) != 0 ||
	    madvise(pages, PRIVATE_SIZE, MADV_DONTDUMP) != 0)
		return error_errno(err, "cannot set memory aside for secrets");
	madvise(pages, PRIVATE_SIZE, MADV_NOHUGEPAGE);
	wallet->private_arena = arena_on(pages, PRIVATE_SIZE, PRIVATE_SIZE);
	return true;
}

static const char *first_set_variable(struct conf_list variables)
{
	CONF_EACH (const struct slice, variable, variables)
		if (slice_of_string(getenv((const char *)variable->at)).len)
			return (const char *)variable->at;
	return NULL;
}

static bool take_variable(struct wallet *wallet, json_t *provider,
			  const struct profile_credential *credential, struct error *err)
{
	const char *variable = first_set_variable(credential->env_vars);
	struct slice secret = slice_of_string(getenv(variable));
	struct held_value *held = arena_alloc(&wallet->arena, sizeof *held);
	if (!secret_settle(&secret, variable, err) || !map_private_pages(wallet, err))
		return false;
	if (!held || !arena_copy(&wallet->private_arena, secret, &secret))
		return error_memory(err);
	json_t *added =
		order_add_credential(wallet->order, provider, credential, placeholder_shape_of(secret), err);
	if (!added)
		return false;
	*held = (struct held_value){ wallet->held, added, secret };
	wallet->held = held;
	return true;
}

static bool is_discoverable(const struct profile *profile, const struct profile_credential *credential)
{
	CONF_EACH (const struct slice, name, profile->discovery.credentials)
		if (slice_equal(*name, credential->name))
			return true;
	return !profile->discovery.node;
}

static bool discover(struct wallet *wallet, json_t *provider, const struct profile *profile,
		     struct error *err)
{
	const struct profile_credential *missing = NULL;
	CONF_EACH (const struct profile_credential, credential, profile->credentials) {
		bool is_sought = is_discoverable(profile, credential) && credential->env_vars.count;
		if (is_sought && first_set_variable(credential->env_vars)) {
			if (!take_variable(wallet, provider, credential, err))
				return false;
		} else if (credential->required ? !missing || !missing->required : is_sought && !missing) {
			missing = credential;
		}
	}
	if (!missing || (!missing->required && json_array_size(json_object_get(provider, "credentials"))))
		return true;
	if (!is_discoverable(profile, missing) || !missing->env_vars.count)
		return error_invalid(err, "%s is missing: store it with `postern secret add`",
				     missing->name.at);
	return error_invalid(err, "%s is missing: set %s, or store it with `postern secret add`",
			     missing->name.at, ((const struct slice *)missing->env_vars.items)->at);
}

static bool allow_and_bind(struct wallet *wallet, json_t *provider, const struct profile *profile,
			   struct policy_bundle *bundle, struct error *err)
{
	CONF_EACH (const struct profile_credential, credential, profile->credentials)
		if (credential->token_grant)
			return conf_error(err, credential->token_grant, "token_grant is not supported");
	const char *name = json_string_value(json_object_get(provider, "name"));
	if (profile->endpoints &&
	    json_object_set_new(wallet->profiles, name, json_of_slice(profile->text)) != 0)
		return error_memory(err);
	return (!profile->endpoints || policy_bundle_add_provider(bundle, name, profile->text, err)) &&
	       order_bind_to_profile(wallet->order, provider, profile, err);
}

/* A program is known by where its symbolic links lead. */
static bool bind_to_programs(json_t *provider, const json_t *programs, struct error *err)
{
	size_t i;
	json_t *program;
	json_array_foreach (programs, i, program) {
		AUTO(freep) char *resolved = realpath(json_string_value(program), NULL);
		if (json_array_append_new(json_object_get(provider, "programs"),
					  resolved ? json_string(resolved) : json_incref(program)) != 0)
			return error_memory(err);
	}
	return true;
}

static bool take_stored_credentials(struct wallet *wallet, json_t *provider, const struct profile *profile,
				    struct slice variable, struct error *err)
{
	const char *name = json_string_value(json_object_get(provider, "name"));
	AUTO(secret_json_freep) json_t *shapes = broker_ask_for_shapes(&wallet->broker, name, err);
	if (!shapes)
		return false;
	CONF_EACH (const struct profile_credential, declared, profile->credentials) {
		const json_t *answer = json_object_get(shapes, (const char *)declared->name.at);
		if (json_object_get(answer, "error"))
			return error_invalid(err, "%s is unavailable: %.*s",
					     variable.len ? variable.at : declared->name.at,
					     SLICE_ARGS(json_member(answer, "error")));
		struct profile_credential credential = *declared;
		if (variable.len)
			credential.env_vars = (struct conf_list){ &variable, 1 };
		struct placeholder_shape shape = { json_member(answer, "prefix"),
						   (size_t)json_integer_value(
							   json_object_get(answer, "length")) };
		if (answer && !order_add_credential(wallet->order, provider, &credential, shape, err))
			return false;
	}
	return json_object_size(shapes) || !profile->credentials.count ||
	       error_invalid(err, "the stored fields make up no whole credential; see `postern secret list`");
}

static bool add_strings(struct policy_strings *list, const json_t *more, struct arena *arena,
			struct error *err)
{
	const char **items = arena_array(arena, list->count + json_array_size(more), sizeof *items);
	size_t i;
	const json_t *text;
	if (!items)
		return error_memory(err);
	if (list->count)
		memcpy(items, list->items, list->count * sizeof *items);
	list->items = items;
	json_array_foreach (more, i, text)
		if (!(items[list->count++] = arena_string(arena, json_slice(text))))
			return error_memory(err);
	return true;
}

/* An entry with hosts of its own, as for a self-hosted GitLab, keeps its credentials from the profile's. */
static bool attach_stored(struct wallet *wallet, const char *name, const json_t *entry,
			  json_t *secret_bindings, struct policy_bundle *bundle, struct error *err)
{
	const struct profile *profile = profile_of_entry(entry, &wallet->arena, err);
	json_t *provider = profile ? order_add_provider(wallet->order, name, err) : NULL;
	if (!provider)
		return false;
	json_t *bindings = json_object_get(provider, "bindings");
	struct slice variable = json_member(entry, "variable");
	if (secret_bindings && profile->credentials.count != 1)
		return error_invalid(err,
				     "the stored credential has several parts: attach it with --provider");
	if (secret_bindings)
		variable = slice_of_string(name);
	if (json_object_set_new(provider, "brokered", json_true()) != 0 ||
	    (secret_bindings && json_array_extend(bindings, secret_bindings) != 0))
		return error_memory(err);
	size_t i;
	const json_t *host;
	json_array_foreach (secret_bindings ? NULL : json_object_get(entry, "hosts"), i, host)
		if (!binding_parse(json_slice(host), bindings, err))
			return false;
	return (json_array_size(bindings) || allow_and_bind(wallet, provider, profile, bundle, err)) &&
	       bind_to_programs(provider, json_object_get(entry, "programs"), err) &&
	       add_strings(&wallet->files, json_object_get(entry, "files"), &wallet->arena, err) &&
	       add_strings(&wallet->variables, json_object_get(entry, "variables"), &wallet->arena, err) &&
	       take_stored_credentials(wallet, provider, profile, variable, err);
}

/* The settings of the stored entry, or JSON's null. NULL on failure. */
static json_t *look_in_store(struct wallet *wallet, const char *name, struct error *err)
{
	if (!store_is_name(name) || (!wallet->entries && !store_exists()))
		return json_null();
	return wallet->broker.pid || broker_start(&wallet->broker, wallet->entries, err)
		       ? broker_attach(&wallet->broker, name, err)
		       : NULL;
}

static bool take_offer(struct wallet *wallet, const char *name, struct policy_bundle *bundle,
		       struct error *err)
{
	struct slice profile = json_member(wallet->offers, name);
	return (json_object_set_new(wallet->granted, name, json_null()) == 0 || error_memory(err)) &&
	       (!profile.len || policy_bundle_add_provider(bundle, name, profile, err));
}

static bool attach_provider(struct wallet *wallet, const char *argument, struct policy_bundle *bundle,
			    struct error *err)
{
	AUTO(secret_json_freep) json_t *entry = look_in_store(wallet, argument, err);
	if (!json_is_null(entry))
		return entry && attach_stored(wallet, argument, entry, NULL, bundle, err);
	if (json_object_get(wallet->offers, argument))
		return take_offer(wallet, argument, bundle, err);
	const struct profile *profile = profile_load(argument, &wallet->arena, err);
	if (!profile && !profile_names_file(argument) && !shipped_find("profiles", argument))
		return error_prefix(err, "nothing is stored%s under this name",
				    wallet->offers ? " or granted to you" : "");
	json_t *provider =
		profile ? order_add_provider(wallet->order, (const char *)profile->id.at, err) : NULL;
	return provider && allow_and_bind(wallet, provider, profile, bundle, err) &&
	       discover(wallet, provider, profile, err);
}

static bool attach_secret(struct wallet *wallet, const char *name, json_t *bindings, struct error *err)
{
	if (!slice_of_string(getenv(name)).len) {
		AUTO(secret_json_freep) json_t *entry = look_in_store(wallet, name, err);
		return json_is_null(entry)
			       ? error_invalid(
					 err,
					 "the variable is not set, and nothing is stored under this name")
			       : entry && attach_stored(wallet, name, entry, bindings, NULL, err);
	}
	struct slice variable = slice_of_string(name);
	json_t *provider = order_add_provider(wallet->order, name, err);
	if (!provider)
		return false;
	if (json_object_set(provider, "bindings", bindings) != 0)
		return error_memory(err);
	return take_variable(wallet, provider,
			     &(struct profile_credential){ .name = SLICE_INIT(PROFILE_PLAIN_FIELD),
							   .env_vars = { &variable, 1 } },
			     err);
}

/* The broker has its own copy of the environment. */
static void wipe_environment(const struct wallet *wallet)
{
	size_t i, j, k;
	const json_t *provider, *credential, *variable;
	json_array_foreach (json_object_get(wallet->order, "providers"), i, provider)
		json_array_foreach (json_object_get(provider, "credentials"), j, credential)
			json_array_foreach (json_object_get(credential, "variables"), k, variable)
				secret_wipe_variable(json_string_value(variable));
	for (i = 0; i < wallet->variables.count; i++)
		secret_wipe_variable(wallet->variables.items[i]);
	secret_wipe_variable(STORE_PASSPHRASE_VARIABLE);
}

static bool needs_broker(const struct wallet *wallet)
{
	size_t i;
	const json_t *provider;
	json_array_foreach (json_object_get(wallet->order, "providers"), i, provider)
		if (json_object_get(provider, "brokered"))
			return true;
	return false;
}

bool wallet_gather(struct wallet *wallet, struct policy_bundle *bundle, struct error *err)
{
	const char *name;
	json_t *value;
	json_object_foreach (wallet->providers, name, value)
		if (!attach_provider(wallet, name, bundle, err))
			return error_prefix(err, "--provider %s", name);
	json_object_foreach (wallet->secrets, name, value)
		if (!attach_secret(wallet, name, value, err))
			return error_prefix(err, "--secret %s", name);
	wipe_environment(wallet);
	if (needs_broker(wallet))
		return broker_seal(&wallet->broker, err);
	broker_stop(&wallet->broker);
	return true;
}

static bool is_listed(struct policy_strings list, const char *name)
{
	for (size_t i = 0; i < list.count; i++)
		if (strcmp(list.items[i], name) == 0)
			return true;
	return false;
}

bool wallet_check(const struct wallet *wallet, const struct policy_bundle *bundle, struct error *err)
{
	struct policy_strings named = policy_bundle_sandbox(bundle)->providers;
	size_t i;
	const json_t *provider;
	for (i = 0; i < named.count; i++) {
		provider = order_find_provider(wallet->order, named.items[i]);
		if (json_object_get(wallet->granted, named.items[i]))
			return error_invalid(
				err, "credential_binding names %s, which only the proxy's own store can bind",
				named.items[i]);
		if (!provider)
			return error_invalid(err, "credential_binding names %s, which no --provider attaches",
					     named.items[i]);
		if (json_array_size(json_object_get(provider, "bindings")))
			return error_invalid(err,
					     "credential_binding names %s, which has endpoints of its own",
					     named.items[i]);
	}
	json_array_foreach (json_object_get(wallet->order, "providers"), i, provider) {
		const char *name = json_string_value(json_object_get(provider, "name"));
		if (json_array_size(json_object_get(provider, "credentials")) &&
		    !json_array_size(json_object_get(provider, "bindings")) && !is_listed(named, name))
			report("warning: %s is bound to no host; name it in an endpoint's credential_binding",
			       name);
	}
	return true;
}

bool wallet_export(const struct wallet *wallet, json_t **order, struct error *err)
{
	*order = NULL;
	if (!json_array_size(json_object_get(wallet->order, "providers")))
		return true;
	bool is_whole = true;
	for (const struct held_value *held = wallet->held; held; held = held->next)
		is_whole &= json_object_set_new(held->credential, "value", json_of_slice(held->secret)) == 0;
	*order = is_whole ? json_deep_copy(wallet->order) : NULL;
	for (const struct held_value *held = wallet->held; held; held = held->next) {
		json_t *value = json_incref(json_object_get(held->credential, "value"));
		json_object_del(held->credential, "value");
		secret_json_free(value);
	}
	return *order || error_memory(err);
}

void wallet_order_free(json_t *order)
{
	secret_json_free(order);
}

bool wallet_is_exposed_by(const struct wallet *wallet, struct slice text)
{
	size_t at;
	for (const struct held_value *held = wallet->held; held; held = held->next)
		if (held->secret.len >= SHORTEST_SOUGHT_SECRET && slice_find(text, held->secret, &at))
			return true;
	return false;
}

struct policy_strings wallet_files(const struct wallet *wallet)
{
	return wallet->files;
}

bool wallet_drop_from_path(const struct wallet *wallet, size_t index, struct error *err)
{
	return broker_drop_from_path(&wallet->broker, index, err);
}

int wallet_broker_socket(const struct wallet *wallet)
{
	return wallet->broker.pid ? wallet->broker.socket : -1;
}
