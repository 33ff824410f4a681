/* order.h describes what a keyring is made from. */
#include "credstore/channel.h"
#include "credstore/keyring_private.h"
#include "policy/glob.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>

#define MAX_KEYRING_SIZE (16 * MIB)

enum { MAX_CREDENTIALS = 256, MAX_PLACEHOLDER = 16384 };

struct keyring {
	struct arena arena;
	uint8_t key[KEYRING_KEY_SIZE];
	struct keyring_provider providers[KEYRING_MAX_PROVIDERS];
	size_t provider_count;
	bool is_fixed; /* `values` never changes */
	int broker;
	struct keyring_grants grants;
	_Atomic uint64_t withdrawn;
	json_t *plain_variables;

	pthread_mutex_t lock; /* for what follows */
	struct keyring_values *values;
	int64_t fresh_until[KEYRING_MAX_PROVIDERS];
	uint64_t asked;
	bool broker_is_gone;
	struct list waiters;
};

static bool read_strings(const json_t *object, const char *key, struct arena *arena, struct conf_list *list)
{
	const json_t *array = json_object_get(object, key);
	struct slice *items = arena_array(arena, json_array_size(array), sizeof *items);
	*list = (struct conf_list){ items, json_array_size(array) };
	for (size_t i = 0; items && i < list->count; i++)
		if (!arena_copy(arena, json_slice(json_array_get(array, i)), &items[i]))
			return false;
	return items;
}

static bool read_provider(const json_t *from, struct arena *arena, struct keyring_provider *provider,
			  struct error *err)
{
	struct conf_list programs;
	provider->name = arena_string(arena, json_member(from, "name"));
	provider->is_brokered = json_is_true(json_object_get(from, "brokered"));
	provider->has_credentials = json_array_size(json_object_get(from, "credentials"));
	if (!provider->name || !read_strings(from, "programs", arena, &programs) ||
	    (programs.count &&
	     !(provider->programs = glob_compile_any(programs.items, programs.count, GLOB_BINARY, arena))) ||
	    !read_strings(from, "headers", arena, &provider->headers) ||
	    !read_strings(from, "query_params", arena, &provider->query_params) ||
	    !read_strings(from, "form_fields", arena, &provider->form_fields) ||
	    !read_strings(from, "path_prefixes", arena, &provider->path_prefixes))
		return error_memory(err);
	return binding_list_read(json_object_get(from, "bindings"), arena, &provider->bindings, err) &&
	       binding_list_read(json_object_get(from, "token_urls"), arena, &provider->token_urls, err);
}

static bool read_credential(struct keyring *keyring, const json_t *from, struct keyring_entry *entry)
{
	struct arena *arena = &keyring->arena;
	struct placeholder_shape shape = { json_member(from, "prefix"),
					   size_min(json_integer_value(json_object_get(from, "length")),
						    MAX_PLACEHOLDER) };
	entry->secret = json_member(from, "value");
	entry->field = arena_string(arena, json_member(from, "field"));
	if (!entry->field || !read_strings(from, "variables", arena, &entry->variables))
		return false;
	const struct slice *variables = entry->variables.items;
	entry->name = entry->variables.count ? (const char *)variables[0].at : entry->field;
	/* AWS never takes this key itself, and a stranger's bucket would log it. */
	for (size_t i = 0; i < entry->variables.count; i++)
		entry->only_signs |= slice_equal(variables[i], SLICE("AWS_SECRET_ACCESS_KEY"));
	const char *label = arena_printf(arena, "declared %s %s", entry->provider->name, entry->field);
	return label &&
	       placeholder_derive(keyring->key, slice_of_string(label), shape, arena, &entry->placeholder);
}

static bool read_order(struct keyring *keyring, const json_t *order, struct error *err)
{
	AUTO(freep) struct keyring_entry *entries = calloc(MAX_CREDENTIALS, sizeof *entries);
	size_t count = 0, i, j;
	const json_t *from, *credential;
	json_array_foreach (json_object_get(order, "providers"), i, from) {
		if (i == KEYRING_MAX_PROVIDERS)
			return error_limit(err, "more than %d secrets and providers", KEYRING_MAX_PROVIDERS);
		struct keyring_provider *provider = &keyring->providers[keyring->provider_count++];
		provider->bit = UINT64_C(1) << i;
		provider->is_granted =
			i + keyring->grants.count >= json_array_size(json_object_get(order, "providers"));
		if (!read_provider(from, &keyring->arena, provider, err))
			return false;
		keyring->is_fixed &= !provider->is_brokered && !provider->token_urls.count;
		json_array_foreach (json_object_get(from, "credentials"), j, credential) {
			if (count == MAX_CREDENTIALS)
				return error_limit(err, "more than %d credentials", MAX_CREDENTIALS);
			if (!entries)
				return error_memory(err);
			entries[count].provider = provider;
			if (!read_credential(keyring, credential, &entries[count++]))
				return error_memory(err);
		}
	}
	keyring->values = keyring_values_new(entries, count);
	keyring->plain_variables = json_deep_copy(json_object_get(order, "environment"));
	return (keyring->values && keyring->plain_variables) || error_memory(err);
}

static int broker_of(const struct keyring *keyring, const struct keyring_provider *provider)
{
	return provider->is_granted ? keyring->grants.socket : keyring->broker;
}

static bool ask_broker(const struct keyring *keyring, const struct keyring_provider *provider,
		       const char *want)
{
	return channel_send(broker_of(keyring, provider),
			    json_pack("{ss ss}", "provider", provider->name, "want", want), MSG_DONTWAIT);
}

struct keyring *keyring_new(const json_t *order, const uint8_t key[KEYRING_KEY_SIZE], int broker_socket,
			    struct keyring_grants grants, struct error *err)
{
	AUTO(fd_closep) int broker = broker_socket;
	AUTO(keyring_freep) struct keyring *keyring = calloc(1, sizeof *keyring);
	if (!keyring) {
		error_memory(err);
		return NULL;
	}
	keyring->arena = arena_with_limit(MAX_KEYRING_SIZE);
	memcpy(keyring->key, key, sizeof keyring->key);
	keyring->is_fixed = true;
	keyring->grants = grants;
	keyring->broker = fd_move(&broker);
	pthread_mutex_init(&keyring->lock, NULL);
	list_init(&keyring->waiters);
	if (!read_order(keyring, order, err))
		return NULL;
	/* So that a secret is scrubbed even before this sandbox first uses it. */
	for (size_t i = 0; i < keyring->provider_count; i++)
		if (keyring->providers[i].is_brokered)
			ask_broker(keyring, &keyring->providers[i], "known");
	return MOVE(keyring);
}

struct keyring *keyring_empty(void)
{
	static struct keyring_values none;
	static struct keyring empty = { .is_fixed = true, .values = &none };
	return &empty;
}

void keyring_free(struct keyring *keyring)
{
	if (!keyring)
		return;
	keyring_values_drop(keyring->values);
	json_decref(keyring->plain_variables);
	arena_free(&keyring->arena);
	fd_closep(&keyring->broker);
	pthread_mutex_destroy(&keyring->lock);
	explicit_bzero(keyring->key, sizeof keyring->key);
	free(keyring);
}

const struct keyring_provider *keyring_providers(const struct keyring *keyring, size_t *count)
{
	*count = keyring->provider_count;
	return keyring->providers;
}

struct keyring_values *keyring_hold(struct keyring *keyring, uint64_t *stale)
{
	*stale = 0;
	if (keyring->is_fixed)
		return keyring->values;
	int64_t now = channel_now_ms();
	pthread_mutex_lock(&keyring->lock);
	struct keyring_values *values = keyring->values;
	atomic_fetch_add(&values->holders, 1);
	for (size_t i = 0; i < keyring->provider_count; i++)
		if (keyring->providers[i].is_brokered && now >= keyring->fresh_until[i])
			*stale |= keyring->providers[i].bit;
	pthread_mutex_unlock(&keyring->lock);
	return values;
}

void keyring_release(struct keyring *keyring, struct keyring_values *values)
{
	if (values && !keyring->is_fixed)
		keyring_values_drop(values);
}

json_t *keyring_environment(struct keyring *keyring)
{
	uint64_t stale;
	struct keyring_values *values = keyring_hold(keyring, &stale);
	json_t *environment = json_deep_copy(keyring->plain_variables);
	bool is_whole = environment;
	for (const struct keyring_entry *entry = values->entries; entry < values->entries + values->count;
	     entry++)
		CONF_EACH (struct slice, variable, entry->variables)
			is_whole &= json_object_set_new(environment, (const char *)variable->at,
							json_of_slice(entry->placeholder.text)) == 0;
	keyring_release(keyring, values);
	if (is_whole)
		return environment;
	json_decref(environment);
	return NULL;
}

bool keyring_is_bound(const struct keyring *keyring, struct slice host, uint16_t port)
{
	for (size_t i = 0; i < keyring->provider_count; i++)
		if (binding_list_match(&keyring->providers[i].bindings, host, port, SLICE("/")) ||
		    binding_list_match(&keyring->providers[i].token_urls, host, port, SLICE("/")))
			return true;
	return false;
}

bool keyring_refresh(struct keyring *keyring, uint64_t providers, struct credential_use *waiter)
{
	pthread_mutex_lock(&keyring->lock);
	for (size_t i = 0; i < keyring->provider_count; i++) {
		const struct keyring_provider *provider = &keyring->providers[i];
		if (provider->is_granted ? keyring->withdrawn & provider->bit : keyring->broker_is_gone)
			continue;
		if ((providers & ~keyring->asked & provider->bit) && ask_broker(keyring, provider, "fresh"))
			keyring->asked |= provider->bit;
	}
	bool is_coming = (keyring->asked & providers) == providers;
	if (is_coming && waiter) {
		waiter->may_be_waiting = true;
		waiter->providers_awaited |= providers;
		list_remove(&waiter->waiting);
		list_append(&keyring->waiters, &waiter->waiting);
	}
	pthread_mutex_unlock(&keyring->lock);
	return is_coming;
}

void keyring_cancel(struct keyring *keyring, struct credential_use *waiter)
{
	pthread_mutex_lock(&keyring->lock);
	list_remove(&waiter->waiting);
	pthread_mutex_unlock(&keyring->lock);
}

/* The caller has the lock, here and down to keyring_read_broker. */
static bool publish(struct keyring *keyring, const struct keyring_draft *draft)
{
	if (!draft->changed)
		return true;
	struct keyring_values *values = keyring_values_new(draft->entries, draft->count);
	if (!values)
		return false;
	keyring_values_drop(keyring->values);
	keyring->values = values;
	return true;
}

static bool take_values(struct keyring *keyring, const struct keyring_provider *provider, json_t *fields)
{
	AUTO(keyring_draft_close) struct keyring_draft draft;
	const char *field;
	const json_t *answer;
	if (!keyring_draft_open(&draft, keyring->values))
		return false;
	json_object_foreach (fields, field, answer) {
		struct keyring_entry *entry = keyring_draft_find(&draft, provider, field);
		if (!entry)
			continue;
		struct slice failure = json_member(answer, "error");
		draft.changed |= !slice_equal(entry->failure, failure);
		entry->failure = failure;
		if (!failure.len)
			keyring_draft_rotate(&draft, entry, json_member(answer, "value"));
	}
	return publish(keyring, &draft);
}

/* False if the answer could not be kept. */
static bool take_answer(struct keyring *keyring, json_t *answer, bool is_granted)
{
	bool is_fresh = slice_equal(json_member(answer, "want"), SLICE("fresh"));
	json_int_t lifetime = json_integer_value(json_object_get(answer, "lifetime_ms"));
	for (size_t i = 0; i < keyring->provider_count; i++) {
		const struct keyring_provider *provider = &keyring->providers[i];
		if (!provider->is_brokered || provider->is_granted != is_granted ||
		    (keyring->withdrawn & provider->bit) ||
		    !slice_equal(json_member(answer, "provider"), slice_of_string(provider->name)))
			continue;
		if (!take_values(keyring, provider, json_object_get(answer, "fields")))
			return false;
		if (is_fresh) {
			keyring->fresh_until[i] = channel_now_ms() + (int64_t)size_min(lifetime, INT32_MAX);
			keyring->asked &= ~provider->bit;
		}
	}
	return true;
}

/* No answer will come for the providers that are `lost`. */
static void wake_waiters(struct keyring *keyring, uint64_t lost)
{
	keyring->asked &= ~lost;
	LIST_EACH (node, &keyring->waiters) {
		struct credential_use *waiter = CONTAINER_OF(node, struct credential_use, waiting);
		waiter->providers_awaited &= ~lost;
		if (waiter->providers_awaited & keyring->asked)
			continue;
		list_remove(node);
		waiter->wake(waiter);
	}
}

static uint64_t set_of(const struct keyring *keyring, bool is_granted, const char *name)
{
	uint64_t set = 0;
	for (size_t i = 0; i < keyring->provider_count; i++) {
		const struct keyring_provider *provider = &keyring->providers[i];
		if (provider->is_granted == is_granted && (!name || strcmp(provider->name, name) == 0))
			set |= provider->bit;
	}
	return set;
}

void keyring_take_granted(struct keyring *keyring, json_t *answer)
{
	pthread_mutex_lock(&keyring->lock);
	wake_waiters(keyring, take_answer(keyring, answer, true) ? 0 : set_of(keyring, true, NULL));
	pthread_mutex_unlock(&keyring->lock);
}

void keyring_review_grant(struct keyring *keyring, const char *name, bool is_withdrawn)
{
	uint64_t bit = set_of(keyring, true, name);
	pthread_mutex_lock(&keyring->lock);
	keyring->withdrawn = (keyring->withdrawn & ~bit) | (is_withdrawn ? bit : 0);
	if (bit)
		keyring->fresh_until[__builtin_ctzll(bit)] = 0;
	wake_waiters(keyring, bit);
	pthread_mutex_unlock(&keyring->lock);
}

uint64_t keyring_withdrawn(const struct keyring *keyring)
{
	return keyring->withdrawn;
}

bool keyring_may_bind(const struct keyring *keyring, struct slice name)
{
	for (size_t i = 0; keyring && i < keyring->provider_count; i++)
		if (slice_equal(name, slice_of_string(keyring->providers[i].name)))
			return !keyring->providers[i].is_granted && !keyring->providers[i].bindings.count;
	return false;
}

bool keyring_read_broker(struct keyring *keyring)
{
	AUTO(secret_json_freep) json_t *answer = channel_receive(keyring->broker, MSG_DONTWAIT);
	if (!answer && errno == EAGAIN)
		return true;
	pthread_mutex_lock(&keyring->lock);
	bool is_alive = answer && take_answer(keyring, answer, false);
	keyring->broker_is_gone |= !is_alive;
	wake_waiters(keyring, is_alive ? 0 : set_of(keyring, false, NULL));
	pthread_mutex_unlock(&keyring->lock);
	return is_alive;
}

static const struct keyring_entry *entry_of_token(const struct keyring_draft *draft,
						  const struct keyring_provider *provider, struct slice token)
{
	for (const struct keyring_entry *entry = draft->entries; entry < draft->entries + draft->count;
	     entry++)
		if (entry->role != KEYRING_RETIRED && entry->provider == provider &&
		    slice_equal(entry->secret, token))
			return entry;
	return NULL;
}

static bool capture(struct keyring *keyring, struct keyring_entry *captured,
		    const struct keyring_entry *replaces, struct arena *arena)
{
	AUTO(keyring_draft_close) struct keyring_draft draft;
	const struct keyring_provider *provider = captured->provider;
	if (!keyring_draft_open(&draft, keyring->values))
		return false;
	const struct keyring_entry *entry = entry_of_token(&draft, provider, captured->secret);
	if (!entry && replaces) {
		entry = keyring_draft_find(&draft, provider, replaces->field);
		keyring_draft_rotate(&draft, entry, captured->secret);
		if (provider->is_brokered)
			channel_send(broker_of(keyring, provider),
				     json_pack("{ss ss ss so}", "provider", provider->name, "want", "save",
					       "field", entry->field, "value",
					       json_of_slice(captured->secret)),
				     MSG_DONTWAIT);
	} else if (!entry) {
		entry = captured;
		if (!placeholder_derive(keyring->key, captured->secret,
					placeholder_shape_of(captured->secret), arena,
					&captured->placeholder))
			return false;
		keyring_draft_add(&draft, *captured);
	}
	return arena_copy(arena, entry->placeholder.text, &captured->placeholder.text) &&
	       publish(keyring, &draft);
}

bool keyring_capture(const struct credential_use *use, const char *field, struct slice token,
		     struct slice *placeholder)
{
	bool is_strangers = use->logs_in_stranger && use->token_issuer->has_credentials;
	bool is_successor = !is_strangers && slice_starts_with(slice_of_string(field), SLICE("refresh"));
	struct keyring_entry captured = { KEYRING_CAPTURED, use->token_issuer, field, field,
					  is_strangers,     .secret = token };
	pthread_mutex_lock(&use->keyring->lock);
	bool is_kept = capture(use->keyring, &captured, is_successor ? use->refresh_token : NULL, use->arena);
	pthread_mutex_unlock(&use->keyring->lock);
	*placeholder = captured.placeholder.text;
	return is_kept;
}
