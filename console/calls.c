#include "console/calls.h"

#include "common/text.h"
#include "console/feed.h"
#include "proxy/control.h"
#include "proxy/proxies.h"
#include "review/review.h"
#include "review/why.h"

enum { HISTORY_LENGTH = 300 };

static const char *optional_text(const json_t *request, const char *key)
{
	return *json_text_at(request, key) ? json_text_at(request, key) : NULL;
}

static json_t *list_sandboxes(struct calls *calls, struct error *err)
{
	AUTO(proxies_free) struct proxies proxies = { 0 };
	return proxies_list(&proxies, calls->daemon, err) ? MOVE(proxies.sandboxes) : NULL;
}

/* The list needs little of each item, and is asked for every second. */
static json_t *list_queue(struct calls *calls, struct error *err)
{
	json_t *queue = review_list(calls->review, false, err), *item;
	size_t index;
	json_array_foreach (queue, index, item) {
		json_t *decisions = json_array(), *sample;
		size_t place;
		json_array_foreach (json_object_get(item, "samples"), place, sample)
			json_array_append(decisions, json_object_get(sample, "id"));
		json_object_set_new(item, "decisions", decisions);
		json_object_del(item, "samples");
		json_object_del(item, "entry");
	}
	return queue;
}

/* What fails leaves the rest to be seen. */
static json_t *or_problem(json_t *list, const struct error *err, json_t *problems)
{
	if (list)
		return list;
	json_array_append_new(problems, control_printable(err->cause));
	return json_array();
}

static json_t *overview(struct calls *calls, UNUSED json_t *request, struct error *err)
{
	json_t *problems = json_array();
	json_t *sandboxes = or_problem(list_sandboxes(calls, err), err, problems);
	json_t *queue = or_problem(list_queue(calls, err), err, problems);
	json_t *result = json_pack("{so so so so}", "log", control_printable(calls->log), "sandboxes",
				   sandboxes, "queue", queue, "problems", problems);
	if (!result)
		error_memory(err);
	return result;
}

static json_t *show(struct calls *calls, json_t *request, struct error *err)
{
	return review_show(calls->review, json_text_at(request, "id"), err);
}

static json_t *why(struct calls *calls, json_t *request, struct error *err)
{
	return why_find(calls->daemon, calls->log, json_text_at(request, "id"), err);
}

static json_t *history(struct calls *calls, UNUSED json_t *request, struct error *err)
{
	return review_history(calls->review, HISTORY_LENGTH, err);
}

static json_t *approve(struct calls *calls, json_t *request, struct error *err)
{
	struct review_approval approval = { 0 };
	const char *id;
	json_int_t seconds = 0;
	if (json_unpack(request, "{ss ss ss s?I}", "id", &id, "scope", &approval.scope, "token",
			&approval.token, "seconds", &seconds) != 0 ||
	    seconds < 0) {
		error_invalid(err,
			      "an approval needs the id, scope and token that were shown, and whole seconds");
		return NULL;
	}
	approval.seconds = (uint64_t)seconds;
	return review_approve(calls->review, id, approval, err);
}

static json_t *reject(struct calls *calls, json_t *request, struct error *err)
{
	return review_reject(calls->review, json_text_at(request, "id"), optional_text(request, "reason"),
			     err);
}

static json_t *mute(struct calls *calls, json_t *request, struct error *err)
{
	return review_mute(calls->review, json_text_at(request, "id"), optional_text(request, "reason"), err);
}

static json_t *undo(struct calls *calls, json_t *request, struct error *err)
{
	return review_undo(calls->review, json_text_at(request, "id"), err);
}

static json_t *steer(struct calls *calls, json_t *request, struct error *err)
{
	AUTO(proxies_free) struct proxies proxies = { 0 };
	const json_t *sandbox = proxies_list(&proxies, calls->daemon, err)
					? proxies_find(&proxies, json_text_at(request, "id"), err)
					: NULL;
	return sandbox ? proxies_ask(sandbox, json_pack("{ss}", "type", json_text_at(request, "call")), err)
		       : NULL;
}

static const struct call {
	const char *name;
	json_t *(*run)(struct calls *calls, json_t *request, struct error *err);
} known_calls[] = {
	{ "overview", overview }, { "show", show },     { "why", why },    { "history", history },
	{ "approve", approve },   { "reject", reject }, { "mute", mute },  { "undo", undo },
	{ "freeze", steer },      { "resume", steer },  { "stop", steer }, { "events", steer },
};

static bool run_known(struct calls *calls, const struct call *call, json_t *request, struct buffer *answer,
		      struct error *err)
{
	if (!calls->review && !(calls->review = review_new(calls->daemon)))
		return error_memory(err);
	json_auto_t *result = call->run(calls, request, err);
	return result &&
	       (json_write(answer, result) || error_limit(err, "the answer is too large, or is not text"));
}

static bool add_result(struct calls *calls, json_t *request, struct buffer *answer, struct error *err)
{
	const char *name = json_text_at(request, "call");
	if (strcmp(name, "watch") == 0) {
		feed_free(calls->feed);
		calls->feed = feed_open(calls->log, request, err);
		return calls->feed && feed_read(calls->feed, answer, err);
	}
	if (strcmp(name, "more") == 0)
		return calls->feed ? feed_read(calls->feed, answer, err)
				   : error_invalid(err, "nothing is being watched");
	for (size_t i = 0; i < COUNT_OF(known_calls); i++)
		if (strcmp(name, known_calls[i].name) == 0)
			return run_known(calls, &known_calls[i], request, answer, err);
	return error_invalid(err, "there is no call `%s`", name);
}

void calls_answer(struct calls *calls, struct slice request, struct buffer *answer)
{
	struct error err;
	json_auto_t *parsed = json_loadb((const char *)request.at, request.len, JSON_REJECT_DUPLICATES, NULL);
	buffer_clear(answer);
	buffer_add_string(answer, "{\"result\":");
	if ((json_is_object(parsed) || error_invalid(&err, "a request is a JSON object")) &&
	    add_result(calls, parsed, answer, &err) && (buffer_add_byte(answer, '}') || error_memory(&err)))
		return;
	buffer_clear(answer);
	buffer_add_string(answer, "{\"error\":");
	text_add_json(answer, slice_of_string(err.cause));
	buffer_add_byte(answer, '}');
}

void calls_free(struct calls *calls)
{
	feed_free(MOVE(calls->feed));
	review_free(MOVE(calls->review));
}
