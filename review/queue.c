#include "review/queue.h"

#include "conf/json.h"

#include <pwd.h>

enum { MOST_SAMPLES = 5, MOST_ENDED_SANDBOXES = 5 };

struct review *review_new(const char *daemon)
{
	struct review *review = calloc(1, sizeof *review);
	if (review)
		review->daemon = daemon;
	return review;
}

void review_free(struct review *review)
{
	if (review)
		review_store_close(&review->store);
	free(review);
}

static bool contains(const json_t *list, const json_t *wanted)
{
	JSON_EACH (item, list)
		if (json_equal(item, wanted))
			return true;
	return false;
}

/* Adds what an earlier run has made of the same suggestion. */
static void absorb(json_t *item, const json_t *earlier)
{
	json_t *samples = json_object_get(item, "samples"),
	       *old_samples = json_object_get(earlier, "samples");
	json_t *risks = json_object_get(item, "risks"), *sandboxes = json_object_get(item, "sandboxes");
	/* A decision for a sandbox that still runs must not hide what another has been denied since. */
	if (json_says(earlier, "status", "pending") && !json_says(item, "status", "muted") &&
	    json_number_at(earlier, "last") >= json_number_at(item, "last"))
		json_object_set(item, "status", json_object_get(earlier, "status"));
	json_object_set_new(item, "count",
			    json_integer(json_number_at(item, "count") + json_number_at(earlier, "count")));
	if (json_number_at(earlier, "first") < json_number_at(item, "first"))
		json_object_set(item, "first", json_object_get(earlier, "first"));
	if (json_number_at(earlier, "last") > json_number_at(item, "last"))
		json_object_set(item, "last", json_object_get(earlier, "last"));
	for (size_t i = json_array_size(old_samples); i-- && json_array_size(samples) < MOST_SAMPLES;)
		json_array_insert(samples, 0, json_array_get(old_samples, i));
	JSON_EACH (risk, json_object_get(earlier, "risks"))
		if (!contains(risks, risk))
			json_array_append(risks, risk);
	JSON_EACH (sandbox, json_object_get(earlier, "sandboxes")) {
		bool is_running = json_is_true(json_object_get(sandbox, "running"));
		if (is_running && json_says(earlier, "status", "pending"))
			json_object_set(item, "status", json_object_get(earlier, "status"));
		if (!contains(sandboxes, sandbox) &&
		    (is_running || json_array_size(sandboxes) < MOST_ENDED_SANDBOXES))
			json_array_append(sandboxes, sandbox);
	}
	if (json_object_get(earlier, "obstacle"))
		json_object_set(item, "obstacle", json_object_get(earlier, "obstacle"));
}

static void add_item(struct queue *queue, json_t *item, const json_t *sandbox, bool is_running)
{
	static const char *const private[] = { "run", "sandbox", "announced", "fingerprint" };
	const json_t *earlier = json_object_get(queue->items, json_text_at(item, "id"));
	json_object_set_new(item, "sandboxes",
			    json_pack("[{ss ss sb}]", "name", json_text_at(sandbox, "name"), "id",
				      json_text_at(sandbox, "id"), "running", is_running));
	for (size_t i = 0; i < COUNT_OF(private); i++)
		json_object_del(item, private[i]);
	if (earlier && json_equal(json_object_get(earlier, "entry"), json_object_get(item, "entry")))
		absorb(item, earlier);
	else if (earlier)
		return;
	/* A later one of the same id moves to the end. */
	json_object_del(queue->items, json_text_at(item, "id"));
	json_object_set(queue->items, json_text_at(item, "id"), item);
}

/* By run. A sandbox that does not answer has just ended. */
static json_t *ask_sandboxes(struct queue *queue, const char *subject)
{
	json_t *dockets = json_object();
	JSON_EACH (sandbox, queue->proxies.sandboxes) {
		struct error err;
		json_auto_t *answer = proxies_ask(
			sandbox, json_pack("{ss ss*}", "type", "review", "subject", subject), &err);
		json_object_set(sandbox, "file", json_object_get(answer, "file"));
		json_object_set(sandbox, "workload", json_object_get(answer, "workload"));
		if (json_object_set(answer, "sandbox", sandbox) == 0)
			json_object_set(dockets, json_text_at(answer, "run"), answer);
	}
	return dockets;
}

/* Whether a kept item's sandbox is remote, and still runs. */
static bool has_moved(const struct queue *queue, const json_t *item)
{
	JSON_EACH (sandbox, queue->proxies.sandboxes)
		if (json_object_get(sandbox, "workload") &&
		    json_says(sandbox, "id", json_text_at(json_object_get(item, "sandbox"), "id")))
			return true;
	return false;
}

bool queue_load(struct queue *queue, struct review *review, const char *subject, struct error *err)
{
	*queue = (struct queue){ .items = json_object() };
	if (!proxies_list(&queue->proxies, review->daemon, err))
		return false;
	json_auto_t *dockets = ask_sandboxes(queue, subject);
	json_auto_t *kept = review_store_suggestions(&review->store, err);
	if (!kept || !(queue->decisions = review_store_decisions(&review->store, err)))
		return false;
	JSON_EACH (item, kept)
		if (!json_object_get(dockets, json_text_at(item, "run")))
			add_item(queue, item, json_object_get(item, "sandbox"), has_moved(queue, item));
	const char *run;
	json_t *docket;
	json_object_foreach (dockets, run, docket)
		JSON_EACH (item, json_object_get(docket, "items"))
			add_item(queue, item, json_object_get(docket, "sandbox"), true);
	JSON_EACH (decision, queue->decisions) {
		const char *id = json_text_at(decision, "suggestion");
		if (json_says(decision, "action", "mute") &&
		    review_store_verdict(queue->decisions, id) == decision)
			json_object_set_new(json_object_get(queue->items, id), "status",
					    json_string("muted"));
	}
	return (queue->items && dockets) || error_memory(err);
}

void queue_free(struct queue *queue)
{
	proxies_free(&queue->proxies);
	json_decref(queue->items);
	json_decref(queue->decisions);
}

json_t *queue_find(const struct queue *queue, const char *id, struct error *err)
{
	json_t *item = json_object_get(queue->items, id);
	if (!item)
		error_invalid(err, "there is no suggestion or waiting request %s; see `postern review list`",
			      id);
	return item;
}

static int compare_items(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
	int holds = json_says(b, "kind", "hold") - json_says(a, "kind", "hold");
	json_int_t newer =
		json_says(a, "kind", "hold") ? 0 : json_number_at(b, "last") - json_number_at(a, "last");
	return holds   ? holds
	       : newer ? (newer > 0) - (newer < 0)
		       : strcmp(json_text_at(a, "id"), json_text_at(b, "id"));
}

/* A suggestion whose request is waiting is shown once, as that. */
static void hide_held(json_t *items)
{
	json_auto_t *held = json_array();
	const char *id;
	json_t *item;
	json_object_foreach (items, id, item)
		json_array_append(held, json_object_get(item, "suggestion"));
	JSON_EACH (suggestion, held)
		json_object_del(items, json_string_value(suggestion));
}

json_t *review_list(struct review *review, bool all, struct error *err)
{
	AUTO(queue_free) struct queue queue;
	if (!queue_load(&queue, review, NULL, err))
		return NULL;
	if (!all)
		hide_held(queue.items);
	AUTO(freep) json_t **order = calloc(json_object_size(queue.items) + 1, sizeof *order);
	json_t *list = order ? json_array() : NULL, *item;
	const char *id;
	size_t count = 0;
	if (!list) {
		error_memory(err);
		return NULL;
	}
	json_object_foreach (queue.items, id, item)
		if (all || json_says(item, "status", "pending"))
			order[count++] = item;
	qsort(order, count, sizeof *order, compare_items);
	for (size_t i = 0; i < count; i++)
		json_array_append(list, order[i]);
	return list;
}

void queue_name_user(json_t *decision)
{
	struct passwd entry, *found = NULL;
	char space[16 * KIB];
	uid_t uid = (uid_t)json_number_at(decision, "uid");
	if (!json_object_get(decision, "uid") || json_object_get(decision, "user"))
		return;
	getpwuid_r(uid, &entry, space, sizeof space, &found);
	json_object_set_new(decision, "user",
			    found ? json_printable(slice_of_string(found->pw_name))
				  : json_sprintf("%u", uid));
}

json_t *review_history(struct review *review, size_t count, struct error *err)
{
	json_t *decisions = review_store_decisions(&review->store, err);
	while (json_array_size(decisions) > count)
		json_array_remove(decisions, json_array_size(decisions) - 1);
	JSON_EACH (decision, decisions) {
		json_object_del(decision, "change");
		queue_name_user(decision);
	}
	return decisions;
}
