#include "proxy/docket.h"

#include "credstore/keyring.h"

#include <time.h>

enum {
	MOST_SUGGESTIONS = 200,
	MOST_FOR_ONE_HOST = 50,
	MOST_LEARNED = 20000,
	MOST_PROPOSALS = 50,
	MOST_SAMPLES = 5,
	MOST_DENIALS = 100,
	LONGEST_TEXT = 1000,
};

static struct docket *lock(struct docket *docket)
{
	pthread_mutex_lock(&docket->lock);
	return docket;
}

static void unlock(struct docket **docket)
{
	pthread_mutex_unlock(&(*docket)->lock);
}

#define LOCKED(docket) AUTO(unlock) struct docket *locked = lock(docket)

bool docket_init(struct docket *docket)
{
	pthread_mutex_init(&docket->lock, NULL);
	list_init(&docket->holds);
	return (docket->suggestions = json_object()) && (docket->changed = json_object()) &&
	       (docket->crowding = json_object()) && (docket->denials = json_array());
}

void docket_free(struct docket *docket)
{
	loop_unpost(docket->control_loop, &docket->attention);
	json_decref(docket->suggestions);
	json_decref(docket->changed);
	json_decref(docket->crowding);
	json_decref(docket->denials);
}

static bool has_credential(const void *keyring, struct slice host, uint16_t port)
{
	return keyring && (slice_has_byte(host, '*') || keyring_is_bound(keyring, host, port));
}

/* One user's runs under one policy file, or a workload's, share their suggestions. */
static const char *identify(const struct docket *docket, json_t *entry, char id[DRAFT_ID_SIZE])
{
	json_auto_t *whose = json_pack("[IO]", (json_int_t)docket->uid, entry);
	return draft_id(whose, docket->terms.workload ? docket->terms.workload : docket->terms.file, id);
}

json_t *docket_item(const struct docket *docket, const char *kind, json_t *entry, const char *code,
		    const struct keyring *keyring)
{
	const json_t *endpoint = draft_endpoint(entry);
	json_t *port = json_array_get(json_object_get(endpoint, "ports"), 0);
	json_int_t now = time(NULL);
	bool is_listed = strcmp(code, "no_matching_rule") == 0 || strcmp(code, "allowed") == 0;
	char id[DRAFT_ID_SIZE];
	return json_pack(
		"{ss ss ss so ss ss sI si sI sI sI ss* ss* ss* s[] so so*}", "id",
		identify(docket, entry, id), "kind", kind, "status", "pending", "summary",
		draft_summary(entry), "binary", draft_binary(entry), "host", json_text_at(endpoint, "host"),
		"port", port ? json_integer_value(port) : json_number_at(endpoint, "port"), "count", 0,
		"first", now, "last", now, "uid", (json_int_t)docket->uid, "file",
		*docket->terms.file ? docket->terms.file : NULL, "boundary", docket->terms.boundary_file,
		"workload", docket->terms.workload, "samples", "risks",
		draft_risks(entry, is_listed, has_credential, keyring), "entry", json_deep_copy(entry));
}

static json_t *excerpt(struct slice text)
{
	return text.len ? json_printable(slice_first(text, LONGEST_TEXT)) : NULL;
}

json_t *docket_sample(const struct audit_record *record, struct slice arguments)
{
	char request[LONGEST_TEXT] = "a connection that is not HTTP";
	if (record->method.len)
		snprintf(request, sizeof request, "%.*s %.*s", SLICE_ARGS(record->method),
			 SLICE_ARGS(record->path));
	return json_pack("{ss so sI so so* so* so* so*}", "code", record->code, "id",
			 json_printable(audit_id_slice(&record->id)), "time",
			 (json_int_t)(record->time_us / 1000000), "request",
			 excerpt(slice_of_string(request)), "reason", excerpt(record->reason), "arguments",
			 excerpt(arguments), "lineage", excerpt(record->subject->lineage), "log",
			 excerpt(slice_of_string(record->subject->log)));
}

static void mark_changed(struct docket *docket, const char *id)
{
	if (!json_object_size(docket->changed))
		loop_post(docket->control_loop, &docket->attention);
	json_object_set_new(docket->changed, id, json_true());
}

/* One host must not crowd out the others, and its whole is not suggested once a request has been seen. */
static bool make_room(struct docket *docket, const json_t *entry, bool is_learned)
{
	const json_t *endpoint = draft_endpoint(entry);
	json_auto_t *place = json_sprintf("%s %s %d", draft_binary(entry), json_text_at(endpoint, "host"),
					  (int)json_number_at(endpoint, "port"));
	json_int_t neighbours = place ? json_number_at(docket->crowding, json_string_value(place)) : 0;
	size_t count = json_object_size(docket->suggestions) - docket->proposal_count;
	if (is_learned ? count >= MOST_LEARNED
		       : count >= MOST_SUGGESTIONS || neighbours >= MOST_FOR_ONE_HOST) {
		docket->dropped += is_learned;
		return false;
	}
	return (is_learned || !neighbours || !draft_is_whole_host(entry)) &&
	       json_object_set_new(docket->crowding, json_string_value(place),
				   json_integer(neighbours + 1)) == 0;
}

void docket_suggest(struct docket *docket, json_t *entry, json_t *sample, const struct keyring *keyring,
		    bool is_learned)
{
	json_auto_t *owned = sample;
	char id[DRAFT_ID_SIZE];
	if (!*identify(docket, entry, id))
		return;
	LOCKED(docket);
	if (!json_object_get(docket->suggestions, id) && make_room(docket, entry, is_learned))
		json_object_set_new(
			docket->suggestions, id,
			is_learned ? json_pack("{ss so}", "kind", "learned", "entry", json_deep_copy(entry))
				   : docket_item(docket, "suggestion", entry, json_text_at(sample, "code"),
						 keyring));
	json_t *item = json_object_get(docket->suggestions, id), *samples = json_object_get(item, "samples");
	if (!item)
		return;
	json_object_set_new(item, "count", json_integer(json_number_at(item, "count") + 1));
	json_object_set_new(item, "last", json_integer(time(NULL)));
	if (json_says(item, "kind", "suggestion") && !json_says(item, "status", "muted"))
		json_object_set_new(item, "status", json_string("pending"));
	if (json_array_size(samples) == MOST_SAMPLES)
		json_array_remove(samples, 0);
	json_array_append_new(samples, MOVE(owned));
	mark_changed(docket, id);
}

bool docket_propose(struct docket *docket, json_t *item, char id[DRAFT_ID_SIZE])
{
	LOCKED(docket);
	json_auto_t *owned = item;
	snprintf(id, DRAFT_ID_SIZE, "%s", json_text_at(item, "id"));
	const json_t *earlier = json_object_get(docket->suggestions, id);
	if (json_says(earlier, "kind", "proposal") || json_says(earlier, "status", "muted"))
		return true;
	if (!*id || docket->proposal_count == MOST_PROPOSALS ||
	    json_object_set(docket->suggestions, id, item) != 0)
		return false;
	docket->proposal_count++;
	mark_changed(docket, id);
	loop_post(docket->control_loop, &docket->attention);
	return true;
}

static json_t *find(const struct docket *docket, const char *id)
{
	LIST_EACH (node, &docket->holds) {
		json_t *item = CONTAINER_OF(node, struct hold, node)->item;
		if (item && json_says(item, "id", id))
			return item;
	}
	return json_object_get(docket->suggestions, id);
}

json_t *docket_find(struct docket *docket, const char *id)
{
	LOCKED(docket);
	return json_deep_copy(find(docket, id));
}

bool docket_add_hold(struct docket *docket, struct hold *hold)
{
	LOCKED(docket);
	json_int_t count = 0;
	LIST_EACH (node, &docket->holds)
		count += CONTAINER_OF(node, struct hold, node)->item != NULL;
	if (hold->item
		    ? count >= docket->terms.most_holds
		    : !json_says(json_object_get(docket->suggestions, hold->suggestion), "status", "pending"))
		return false;
	list_append(&docket->holds, &hold->node);
	loop_post(docket->control_loop, &docket->attention);
	return true;
}

void docket_remove_hold(struct docket *docket, struct hold *hold)
{
	LOCKED(docket);
	list_remove(&hold->node);
	loop_unpost(hold->loop, &hold->wake);
}

void docket_note_denial(struct docket *docket, const struct audit_record *record)
{
	if (!docket_takes_proposals(docket))
		return;
	const struct audit_subject *subject = record->subject;
	const struct program *program = subject->program;
	bool is_known = program && program->image_count;
	char line[4 * LONGEST_TEXT];
	snprintf(line, sizeof line,
		 "%.*s DENIED %.*s(%u) -> %.*s:%u %.*s %.*s [policy:%.*s] [code:%s] [reason:%.*s]",
		 SLICE_ARGS(audit_id_slice(&record->id)),
		 SLICE_ARGS(is_known ? program->images[0].path : SLICE("-")), is_known ? program->pid : 0,
		 SLICE_ARGS(subject->host), subject->port, SLICE_ARGS(record->method),
		 SLICE_ARGS(slice_first(record->path, LONGEST_TEXT)),
		 SLICE_ARGS(record->policy.len ? record->policy : SLICE("-")), record->code,
		 SLICE_ARGS(record->reason));
	LOCKED(docket);
	json_array_insert_new(docket->denials, 0, json_printable(slice_of_string(line)));
	json_array_remove(docket->denials, MOST_DENIALS);
}

json_t *docket_denials(struct docket *docket, size_t count)
{
	LOCKED(docket);
	json_t *lines = json_deep_copy(docket->denials);
	while (json_array_remove(lines, count) == 0)
		continue;
	return lines;
}

json_t *docket_holds(struct docket *docket)
{
	LOCKED(docket);
	json_t *items = json_array();
	LIST_EACH (node, &docket->holds)
		json_array_append_new(items, json_deep_copy(CONTAINER_OF(node, struct hold, node)->item));
	return items;
}

json_t *docket_suggestions(struct docket *docket, bool (*wanted)(const json_t *item))
{
	LOCKED(docket);
	json_t *items = json_array(), *item;
	const char *id;
	json_object_foreach (docket->suggestions, id, item)
		if (!json_says(item, "kind", "learned") && (!wanted || wanted(item)))
			json_array_append_new(items, json_deep_copy(item));
	return items;
}

json_t *docket_take_changes(struct docket *docket)
{
	LOCKED(docket);
	json_t *items = json_array(), *mark;
	const char *id;
	json_object_foreach (docket->changed, id, mark)
		json_array_append_new(items, json_deep_copy(json_object_get(docket->suggestions, id)));
	json_object_clear(docket->changed);
	return items;
}

bool docket_has_changes(struct docket *docket)
{
	LOCKED(docket);
	return json_object_size(docket->changed);
}

void docket_update(struct docket *docket, const char *id, json_t *members)
{
	LOCKED(docket);
	json_object_update_new(find(docket, id), members);
	if (json_object_get(docket->suggestions, id))
		mark_changed(docket, id);
}

static void wake(struct hold *hold, const char *code, const char *reason)
{
	hold->code = code;
	snprintf(hold->reason, sizeof hold->reason, "%s", reason);
	list_remove(&hold->node);
	loop_post(hold->loop, &hold->wake);
}

bool docket_release(struct docket *docket, const char *id, const char *code, const char *reason)
{
	LOCKED(docket);
	bool is_found = false;
	LIST_EACH (node, &docket->holds) {
		struct hold *hold = CONTAINER_OF(node, struct hold, node);
		if (id && !json_says(hold->item, "id", id) && strcmp(hold->suggestion, id) != 0)
			continue;
		wake(hold, code, reason);
		is_found = true;
	}
	return is_found;
}

void docket_wake_proposers(struct docket *docket, const char *id)
{
	LOCKED(docket);
	LIST_EACH (node, &docket->holds) {
		struct hold *hold = CONTAINER_OF(node, struct hold, node);
		if (!hold->item && strcmp(hold->suggestion, id) == 0)
			wake(hold, NULL, "");
	}
}
