/* Beside an entry's sources, the store keeps what every sandbox of this user shares:
 *   "minted":  {CREDENTIAL: {"tokens": {...}, "renew_at": MS, "expires_at": MS}}, in wall-clock time
 *   "rotated": {FIELD: {"origin": HASH, "value": SECRET}}, which stands in for the source's value of that
 * hash */
#include "credstore/supply.h"

#include "credstore/channel.h"
#include "credstore/grant.h"
#include "credstore/sigv4.h"
#include "credstore/source.h"

#include <pthread.h>

enum {
	STORE_LIFETIME_MS = 1000, /* how soon a change to the store is seen */
	FAILURE_LIFETIME_MS = 1000,
	REWRITE_PAUSE_US = 20000,
	FIRST_RETRY_MS = 5000,
	LAST_RETRY_MS = 60000,
};

/* How the last grant for one credential went. */
struct attempt {
	json_t *material; /* with which it failed; NULL if it did not */
	struct error failure;
	int64_t retry_at, pause;
	json_t *unsaved; /* its result, if the store could not be written */
};

struct supply {
	struct store *store;
	const char *name;
	const json_t *settings; /* as they were when the sandbox started */
	struct arena arena;
	const struct profile *profile;
	struct attempt *attempts; /* one for each credential */
	json_t *readings;         /* {FIELD: {"source", "until", and "value" or "error"}} */

	/* Of the request in hand */
	json_t *entries;
	const json_t *entry;
	int64_t lifetime_ms;
};

static pthread_rwlock_t grants_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void supply_halt_grants(void)
{
	pthread_rwlock_wrlock(&grants_lock);
}

json_t *supply_settings_of(const json_t *entry)
{
	json_t *settings = json_copy((json_t *)entry);
	json_object_del(settings, "fields");
	json_object_del(settings, "minted");
	json_object_del(settings, "rotated");
	return settings;
}

struct supply *supply_new(struct store *store, const char *name, const json_t *entry, struct error *err)
{
	struct arena arena = arena_with_limit(64 * MIB);
	const struct profile *profile = profile_of_entry(entry, &arena, err);
	struct supply *supply = profile ? arena_alloc(&arena, sizeof *supply) : NULL;
	struct attempt *attempts =
		supply ? arena_array(&arena, profile->credentials.count, sizeof *attempts) : NULL;
	json_t *readings = attempts ? json_object() : NULL;
	if (readings) {
		*supply = (struct supply){ store,   name,     supply_settings_of(entry), arena,
					   profile, attempts, .readings = readings };
		return supply;
	}
	if (profile)
		error_memory(err);
	arena_free(&arena);
	return NULL;
}

static int64_t wall_clock_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static json_t *part_of_entry(const struct supply *supply, const char *group, const char *name)
{
	return json_object_get(json_object_get(supply->entry, group), name);
}

static void limit_lifetime(struct supply *supply, int64_t left_ms)
{
	if (left_ms < supply->lifetime_ms)
		supply->lifetime_ms = left_ms < 0 ? 0 : left_ms;
}

/* An entry that was bound anew may hold a key for somewhere else. */
static bool load_entry(struct supply *supply, struct error *err)
{
	secret_json_free(supply->entries);
	supply->entries = store_read(supply->store, err);
	supply->entry = json_object_get(supply->entries, supply->name);
	if (!supply->entry)
		return supply->entries && error_invalid(err, "it was removed from the store");
	AUTO(secret_json_freep) json_t *settings = supply_settings_of(supply->entry);
	return json_equal(settings, supply->settings) ||
	       error_invalid(err, "its profile or binding has changed since this sandbox started");
}

static json_t *take_reading(json_t *source)
{
	AUTO(buffer_free) struct buffer memory = { 0 };
	struct slice secret;
	struct error err;
	bool is_read = source_read(source, &memory, &secret, &err);
	/* A file that is rewritten in place is empty for a moment. */
	if (!is_read && json_object_get(source, "file") && usleep(REWRITE_PAUSE_US) == 0) {
		buffer_free(&memory);
		is_read = source_read(source, &memory, &secret, &err);
	}
	json_int_t until = channel_now_ms() + (is_read ? source_lifetime_ms(source) : FAILURE_LIFETIME_MS);
	return json_pack("{sO sI so}", "source", source, "until", until, is_read ? "value" : "error",
			 is_read ? json_of_slice(secret) : json_of_error(&err));
}

/* The source's own value, borrowed. */
static json_t *read_source(struct supply *supply, const char *field, struct error *err)
{
	json_t *source = part_of_entry(supply, "fields", field),
	       *reading = json_object_get(supply->readings, field);
	if (!reading || !json_equal(json_object_get(reading, "source"), source) ||
	    channel_now_ms() >= json_number_at(reading, "until")) {
		reading = take_reading(source);
		if (json_object_set_new(supply->readings, field, reading) != 0) {
			error_memory(err);
			return NULL;
		}
	}
	limit_lifetime(supply, json_number_at(reading, "until") - channel_now_ms());
	if (json_object_get(reading, "error"))
		error_invalid(err, "%.*s", SLICE_ARGS(json_member(reading, "error")));
	return json_object_get(reading, "value");
}

static json_t *read_field(struct supply *supply, const char *field, struct error *err)
{
	json_t *value = read_source(supply, field, err);
	const json_t *rotated = part_of_entry(supply, "rotated", field);
	char hash[SIGV4_HEX_SIZE];
	bool is_superseded = value && rotated && sigv4_hash(json_slice(value), hash) &&
			     slice_equal(json_member(rotated, "origin"), slice_of_string(hash));
	return is_superseded ? json_object_get(rotated, "value") : value;
}

/* {"rotated": {FIELD: ...}}, for the value that the source last gave. */
static json_t *rotation_of(const struct supply *supply, const char *field, json_t *successor)
{
	char hash[SIGV4_HEX_SIZE];
	return sigv4_hash(json_member(json_object_get(supply->readings, field), "value"), hash)
		       ? json_pack("{s{s{ss sO}}}", "rotated", field, "origin", hash, "value", successor)
		       : NULL;
}

struct update {
	const struct supply *supply;
	json_t *changes;
};

/* Tokens that were minted from other material than the entry has by now are dropped. */
static bool merge_changes(json_t *entries, void *context, struct error *err)
{
	const struct update *update = context;
	json_t *entry = json_object_get(entries, update->supply->name), *group;
	const char *name;
	if (!entry)
		return error_invalid(err, "it was removed from the store");
	bool is_same = json_equal(json_object_get(entry, "fields"),
				  json_object_get(update->supply->entry, "fields"));
	json_object_foreach (update->changes, name, group) {
		json_t *kept = json_object_get(entry, name);
		if ((is_same || strcmp(name, "minted") != 0) &&
		    (kept ? json_object_update(kept, group)
			  : json_object_set_new(entry, name, json_copy(group))) != 0)
			return error_memory(err);
	}
	return true;
}

static bool save(const struct supply *supply, json_t *changes, struct error *err)
{
	return changes ? store_edit(supply->store, merge_changes, &(struct update){ supply, changes }, err)
		       : error_memory(err);
}

void supply_save(struct supply *supply, const char *field, json_t *value)
{
	struct error ignored;
	AUTO(secret_json_freep) json_t *changes = rotation_of(supply, field, value);
	if (load_entry(supply, &ignored))
		save(supply, changes, &ignored);
}

static bool can_mint(const struct supply *supply, const struct profile_credential *credential)
{
	bool has_some = false;
	CONF_EACH (const struct profile_material, material, credential->refresh.material) {
		bool is_there = part_of_entry(supply, "fields", (const char *)material->name.at);
		if (material->required && !is_there)
			return false;
		has_some |= is_there;
	}
	return has_some && profile_mints(credential);
}

static json_t *read_material(struct supply *supply, const struct profile_refresh *refresh, struct error *err)
{
	AUTO(secret_json_freep) json_t *all = json_object();
	CONF_EACH (const struct profile_material, material, refresh->material) {
		const char *field = (const char *)material->name.at;
		if (!part_of_entry(supply, "fields", field))
			continue;
		json_t *value = read_field(supply, field, err);
		if (value && json_object_set(all, field, value) == 0)
			continue;
		if (value)
			error_memory(err);
		error_prefix(err, "%s", field);
		return NULL;
	}
	return MOVE(all);
}

static json_t *changes_after_grant(const struct supply *supply, const struct profile_credential *credential,
				   json_t *tokens, int64_t asked_at, int64_t lifetime)
{
	json_t *successor = json_object_get(tokens, "refresh_token");
	json_t *changes = json_slice(successor).len && part_of_entry(supply, "fields", "refresh_token")
				  ? rotation_of(supply, "refresh_token", successor)
				  : json_object();
	json_int_t expires_at = asked_at + 1000 * lifetime;
	json_int_t margin =
		(json_int_t)size_min(1000 * credential->refresh.refresh_before_seconds, 500 * lifetime);
	if (json_object_set_new(changes, "minted",
				json_pack("{s{sO sI sI}}", credential->name.at, "tokens", tokens, "renew_at",
					  expires_at - margin, "expires_at", expires_at)) == 0)
		return changes;
	secret_json_free(changes);
	return NULL;
}

/* After a failure the same material is tried ever more rarely, or never if it was revoked. */
static bool run_grant(struct supply *supply, const struct profile_credential *credential,
		      struct attempt *attempt, struct error *err)
{
	AUTO(secret_json_freep) json_t *material = read_material(supply, &credential->refresh, err);
	AUTO(secret_json_freep) json_t *tokens = NULL;
	if (!material)
		return false;
	bool is_repeat = json_equal(material, attempt->material);
	if (!is_repeat || channel_now_ms() >= attempt->retry_at) {
		int64_t lifetime, asked_at = wall_clock_ms();
		enum grant_result result =
			grant_run(&credential->refresh, material, &tokens, &lifetime, &attempt->failure);
		secret_json_free(MOVE(attempt->material));
		if (result == GRANT_DONE)
			return (attempt->unsaved = changes_after_grant(supply, credential, tokens, asked_at,
								       lifetime)) ||
			       error_memory(err);
		attempt->material = MOVE(material);
		attempt->pause =
			is_repeat ? (int64_t)size_min(2 * attempt->pause, LAST_RETRY_MS) : FIRST_RETRY_MS;
		attempt->retry_at = result == GRANT_REVOKED ? INT64_MAX : channel_now_ms() + attempt->pause;
	}
	*err = attempt->failure;
	return false;
}

static bool is_minted_until(const struct supply *supply, const struct profile_credential *credential,
			    const char *moment)
{
	return wall_clock_ms() <
	       json_number_at(part_of_entry(supply, "minted", (const char *)credential->name.at), moment);
}

/* Under a lock that other sandboxes share, as a refresh token may work only once. Tokens are then read back
 * from the store, so that none is used before it is saved. */
static bool renew(struct supply *supply, const struct profile_credential *credential, struct error *err)
{
	struct attempt *attempt =
		&supply->attempts[credential -
				  (struct profile_credential *)supply->profile->credentials.items];
	AUTO(fd_closep) int lock = store_lock("renew-", supply->name, err);
	if (lock < 0 || !load_entry(supply, err))
		return false;
	if (!attempt->unsaved && is_minted_until(supply, credential, "renew_at"))
		return true;
	pthread_rwlock_rdlock(&grants_lock);
	bool is_saved = (attempt->unsaved || run_grant(supply, credential, attempt, err)) &&
			save(supply, attempt->unsaved, err);
	pthread_rwlock_unlock(&grants_lock);
	if (is_saved)
		secret_json_free(MOVE(attempt->unsaved));
	return is_saved && load_entry(supply, err);
}

/* With neither a value nor an error, the answer says that there is such a credential, not yet minted. */
static void answer(json_t *fields, struct slice name, json_t *value, const struct error *err)
{
	json_object_set_new(fields, (const char *)name.at,
			    json_pack("{sO* so*}", "value", value, "error", err ? json_of_error(err) : NULL));
}

/* A token that could not be renewed serves until it expires. */
static void answer_minted(struct supply *supply, const struct profile_credential *credential, bool may_mint,
			  json_t *fields)
{
	struct error err;
	bool has_failed = may_mint && !is_minted_until(supply, credential, "renew_at") &&
			  !renew(supply, credential, &err) &&
			  !is_minted_until(supply, credential, "expires_at");
	const json_t *minted =
		has_failed ? NULL : part_of_entry(supply, "minted", (const char *)credential->name.at);
	const json_t *tokens = json_object_get(minted, "tokens");
	if (minted)
		limit_lifetime(supply, json_number_at(minted, is_minted_until(supply, credential, "renew_at")
								      ? "renew_at"
								      : "expires_at") -
					       wall_clock_ms());
	answer(fields, credential->name, json_object_get(tokens, "token"), has_failed ? &err : NULL);
	CONF_EACH (const struct profile_output, output, credential->refresh.additional_outputs)
		answer(fields, output->credential, json_object_get(tokens, (const char *)output->output.at),
		       has_failed ? &err : NULL);
}

json_t *supply_fields(struct supply *supply, bool may_mint, int64_t *lifetime_ms)
{
	struct error err;
	json_t *fields = json_object();
	supply->lifetime_ms = STORE_LIFETIME_MS;
	bool is_loaded = load_entry(supply, &err);
	CONF_EACH (const struct profile_credential, credential, supply->profile->credentials)
		if (is_loaded && can_mint(supply, credential))
			answer_minted(supply, credential, may_mint, fields);
	is_loaded = is_loaded && (!may_mint || load_entry(supply, &err));
	CONF_EACH (const struct profile_credential, credential, supply->profile->credentials) {
		const char *field = (const char *)credential->name.at;
		json_t *value = NULL;
		if (is_loaded && json_object_get(fields, field))
			continue;
		if (is_loaded && part_of_entry(supply, "fields", field))
			value = read_field(supply, field, &err);
		else if (is_loaded && (credential->required || may_mint))
			error_invalid(&err, "it is not stored: run `postern secret add %s --field %s`",
				      supply->name, field);
		else if (is_loaded)
			continue;
		answer(fields, credential->name, value, value ? NULL : &err);
	}
	*lifetime_ms = supply->lifetime_ms;
	return fields;
}
