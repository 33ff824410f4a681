/* The ways to approve an item, and decisions carried to the proxies, the policy's file and the database. */
#include "audit/record.h"
#include "common/clock.h"
#include "conf/emit.h"
#include "policy/draft.h"
#include "review/edit.h"
#include "review/queue.h"
#include "review/settings.h"
#include "review/why.h"

#define LONGEST_EXPIRY_SECONDS (UINT64_C(3650) * 86400)

/* One way to approve. */
struct plan {
	const char *scope;
	json_t *sandboxes;    /* the running ones that it changes, as the queue has them */
	const char *file;     /* empty unless the scope is the policy */
	const char *workload; /* in its place, for a remote sandbox */
	struct buffer before, after;
	json_t *change; /* from edit_compare */
	char token[DRAFT_ID_SIZE];
};

static void plan_free(struct plan *plan)
{
	json_decref(plan->sandboxes);
	json_decref(plan->change);
	buffer_free(&plan->before);
	buffer_free(&plan->after);
}

static bool is_hold(const json_t *item)
{
	return json_says(item, "kind", "hold");
}

static const char *suggestion_of(const json_t *item)
{
	return json_text_at(item, is_hold(item) ? "suggestion" : "id");
}

/* Those that are named, and the caller's own that were started with `file` or are of `workload`. */
static json_t *running_sandboxes(const struct queue *queue, const json_t *named, const char *file,
				 const char *workload)
{
	json_t *found = json_array();
	JSON_EACH (sandbox, queue->proxies.sandboxes) {
		bool is_wanted = ((*file && json_says(sandbox, "file", file)) ||
				  (*workload && json_says(sandbox, "workload", workload))) &&
				 json_number_at(sandbox, "uid") == geteuid();
		JSON_EACH (name, named)
			is_wanted |= json_says(sandbox, "id", json_text_at(name, "id")) &&
				     !json_is_false(json_object_get(name, "running"));
		if (is_wanted)
			json_array_append(found, sandbox);
	}
	return found;
}

static json_t *names_of(const json_t *sandboxes)
{
	json_t *names = json_array();
	JSON_EACH (sandbox, sandboxes)
		json_array_append_new(names, json_pack("{ss ss}", "name", json_text_at(sandbox, "name"), "id",
						       json_text_at(sandbox, "id")));
	return names;
}

/* For a rule that goes into no file. */
static bool plan_rule(struct plan *plan, json_t *named, struct error *err)
{
	AUTO(buffer_free) struct buffer label = buffer_with_limit(MIB);
	if (*plan->workload) {
		buffer_printf(&label, "workload %s", plan->workload);
	} else if (json_array_size(plan->sandboxes)) {
		buffer_add_string(&label, "sandbox");
		JSON_EACH (sandbox, plan->sandboxes)
			buffer_printf(&label, " %s", json_text_at(sandbox, "name"));
	} else {
		return error_invalid(err, "its sandbox has ended");
	}
	conf_emit_block(&plan->after, named, CONF_USUAL_LAYOUT);
	plan->change = edit_compare(buffer_string(&label), SLICE_EMPTY, buffer_slice(&plan->after));
	return true;
}

static bool plan_for_policy(struct plan *plan, const json_t *item, json_t *named, struct error *err)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(64 * MIB);
	struct review_settings settings;
	struct edit_addition addition = { .path = plan->file, .named = named };
	/* Another user's launcher could name any file of the caller's. */
	if (json_number_at(item, "uid") != geteuid())
		return error_invalid(err, "only the sandbox's owner may change its policy file");
	if (!*plan->file)
		return error_invalid(err, "its sandbox was started without a --policy file");
	JSON_EACH (sample, json_object_get(item, "samples"))
		addition.is_listed |= json_says(sample, "code", "no_matching_rule");
	if (!review_settings_load(&settings, NULL, &arena, err) || !edit_read(plan->file, &plan->before, err))
		return false;
	const char *boundary = json_text_at(item, "boundary");
	buffer_add(&plan->after, buffer_slice(&plan->before));
	if (!edit_add(&plan->after, addition, err) ||
	    !edit_check(plan->file, buffer_slice(&plan->after),
			*boundary || !settings.boundary.len ? boundary : (const char *)settings.boundary.at,
			err))
		return false;
	plan->change = edit_compare(plan->file, buffer_slice(&plan->before), buffer_slice(&plan->after));
	return true;
}

static bool make_plan(struct plan *plan, const struct queue *queue, const json_t *item, const char *scope,
		      json_int_t expires, struct error *err)
{
	bool is_for_policy = strcmp(scope, "policy") == 0;
	bool is_own = json_number_at(item, "uid") == geteuid();
	*plan = (struct plan){ .scope = scope,
			       .file = is_for_policy && is_own ? json_text_at(item, "file") : "",
			       .workload = is_for_policy && is_own ? json_text_at(item, "workload") : "",
			       .before = buffer_with_limit(CONF_MAX_TEXT),
			       .after = buffer_with_limit(CONF_MAX_TEXT) };
	plan->sandboxes =
		running_sandboxes(queue, json_object_get(item, "sandboxes"), plan->file, plan->workload);
	json_auto_t *named = draft_named(json_object_get(item, "entry"), suggestion_of(item), expires);
	if (json_object_get(item, "obstacle"))
		return error_invalid(err, "%s", json_text_at(item, "obstacle"));
	if (strcmp(scope, "once") == 0) {
		if (!is_hold(item) || expires)
			return error_invalid(err, "`once` is for a request that is waiting, and makes no "
						  "rule that could expire");
		plan->change = json_pack("{ss}", "diff", "");
	} else if (!is_for_policy && strcmp(scope, "sandbox") != 0) {
		return error_invalid(err, "the scope is once, sandbox or policy, not `%s`", scope);
	} else if (is_hold(item) && !json_says(item, "cause", "unlisted")) {
		return error_invalid(err, "an `ask` rule holds it, which no other rule overrides");
	} else if (!(is_for_policy && !*plan->workload ? plan_for_policy(plan, item, named, err)
						       : plan_rule(plan, named, err))) {
		return false;
	}
	json_auto_t *shown = json_pack("[s s O o]", json_text_at(item, "id"), scope, plan->change,
				       is_for_policy ? json_null() : names_of(plan->sandboxes));
	return *draft_id(shown, "", plan->token) || error_memory(err);
}

static json_t *list_choices(const struct queue *queue, const json_t *item)
{
	static const char *const scopes[] = { "once", "sandbox", "policy" };
	json_t *choices = json_array();
	for (size_t i = !is_hold(item); i < COUNT_OF(scopes); i++) {
		AUTO(plan_free) struct plan plan;
		struct error err;
		json_array_append_new(
			choices, make_plan(&plan, queue, item, scopes[i], 0, &err)
					 ? json_pack("{ss ss ss}", "scope", scopes[i], "diff",
						     json_text_at(plan.change, "diff"), "token", plan.token)
					 : json_pack("{ss so}", "scope", scopes[i], "obstacle",
						     json_printable(slice_of_string(err.cause))));
	}
	return choices;
}

/* That of the latest sample, if it is still kept. */
static void add_lineage(const struct review *review, json_t *item)
{
	const json_t *samples = json_object_get(item, "samples");
	const json_t *latest = json_array_get(samples, json_array_size(samples) - 1);
	struct error ignored;
	if (json_object_get(latest, "lineage"))
		json_object_set_new(item, "why",
				    why_find(review->daemon, json_text_at(latest, "log"),
					     json_text_at(latest, "lineage"), &ignored));
}

json_t *review_show(struct review *review, const char *id, struct error *err)
{
	AUTO(queue_free) struct queue queue;
	json_t *item = queue_load(&queue, review, id, err) ? queue_find(&queue, id, err) : NULL;
	add_lineage(review, item);
	return item && (json_object_set_new(item, "choices", list_choices(&queue, item)) == 0 ||
			error_memory(err))
		       ? json_incref(item)
		       : NULL;
}

/* `about` is an item, or for an undo, a decision. */
static json_t *new_decision(const char *action, const json_t *about, const char *suggestion,
			    const json_t *sandboxes, const char *reason)
{
	struct audit_id id = audit_id_new(clock_us(CLOCK_REALTIME));
	json_t *decision =
		json_pack("{so ss ss ss ss ss ss sI sI so so*}", "id", json_printable(audit_id_slice(&id)),
			  "action", action, "subject", json_text_at(about, "id"), "suggestion", suggestion,
			  "summary", json_text_at(about, "summary"), "host", json_text_at(about, "host"),
			  "binary", json_text_at(about, "binary"), "time", (json_int_t)time(NULL), "uid",
			  (json_int_t)geteuid(), "sandboxes", names_of(sandboxes), "reason",
			  reason ? json_printable(slice_of_string(reason)) : NULL);
	queue_name_user(decision);
	return decision;
}

/* Its proxy follows the history, so a sandbox that leaves at the right moment cannot keep an undo out of
 * that. */
static bool learns_anyway(const json_t *sandbox, const json_t *decision)
{
	return json_says(decision, "action", "undo") && json_object_get(sandbox, "workload") &&
	       json_number_at(sandbox, "uid") == geteuid();
}

/* One that fails does not spare the others. */
static bool tell(const json_t *sandboxes, json_t *decision, json_t *entry, struct error *err)
{
	bool ok = decision || error_memory(err);
	JSON_EACH (sandbox, sandboxes) {
		struct error cause;
		json_auto_t *answer = proxies_ask(
			sandbox,
			json_pack("{ss sO sO*}", "type", "decide", "decision", decision, "entry", entry),
			&cause);
		if (!answer && learns_anyway(sandbox, decision))
			report("%s has not confirmed it: %s", json_text_at(sandbox, "name"), cause.cause);
		else if (!answer)
			ok = error_invalid(err, "%s: %s", json_text_at(sandbox, "name"), cause.cause);
	}
	return ok;
}

#define NOT_IN_HISTORY "the decision holds, but is not in the history"

static json_t *record(struct review *review, json_t *decision, const char *status, struct error *err)
{
	if (!review_store_decision(&review->store, decision, status, err)) {
		error_prefix(err, NOT_IN_HISTORY);
		return NULL;
	}
	return json_incref(decision);
}

/* All or nothing: what was done is taken back. An approval that the history lacks could never be undone. */
static json_t *carry_out(struct review *review, const struct plan *plan, json_t *decision, json_t *entry,
			 struct error *err)
{
	struct error ignored;
	struct slice before = buffer_slice(&plan->before), after = buffer_slice(&plan->after);
	bool is_lasting = strcmp(plan->scope, "once") != 0;
	if (tell(plan->sandboxes, decision, entry, err) &&
	    (!*plan->file || edit_write(plan->file, before, after, err))) {
		if (review_store_decision(&review->store, decision, "approved", err)) {
			json_object_del(decision, "change");
			return json_incref(decision);
		}
		bool holds = !is_lasting || (*plan->file && !edit_write(plan->file, after, before, &ignored));
		error_prefix(err, holds ? NOT_IN_HISTORY : "nothing is approved");
	}
	json_auto_t *undo = new_decision("undo", decision, json_text_at(decision, "suggestion"),
					 plan->sandboxes, "it could not be completed");
	if (is_lasting)
		tell(plan->sandboxes, undo, NULL, &ignored);
	return NULL;
}

static const char *usual_scope(const struct queue *queue, const json_t *item, struct review_approval approval)
{
	if (approval.scope)
		return approval.scope;
	if (is_hold(item))
		return approval.seconds ? "sandbox" : "once";
	json_auto_t *running = running_sandboxes(queue, json_object_get(item, "sandboxes"), "", "");
	return json_array_size(running) ? "sandbox" : "policy";
}

/* The token is of the diff as it is shown, which has no expiry. */
static bool check_token(const struct queue *queue, const json_t *item, const char *scope, const char *token,
			struct error *err)
{
	AUTO(plan_free) struct plan shown;
	return make_plan(&shown, queue, item, scope, 0, err) &&
	       (strcmp(shown.token, token) == 0 ||
		error_invalid(err, "this is no longer the change that was shown; look at it again"));
}

json_t *review_approve(struct review *review, const char *id, struct review_approval approval,
		       struct error *err)
{
	AUTO(queue_free) struct queue queue;
	AUTO(plan_free) struct plan plan = { 0 };
	const json_t *item = queue_load(&queue, review, id, err) ? queue_find(&queue, id, err) : NULL;
	if (!item || (approval.seconds > LONGEST_EXPIRY_SECONDS &&
		      !error_limit(err, "an expiry is at most ten years away")))
		return NULL;
	const char *scope = usual_scope(&queue, item, approval);
	json_int_t expires = approval.seconds ? time(NULL) + (json_int_t)approval.seconds : 0;
	if (!make_plan(&plan, &queue, item, scope, expires, err) ||
	    (approval.token && !check_token(&queue, item, scope, approval.token, err)))
		return NULL;
	json_auto_t *decision = new_decision("approve", item, suggestion_of(item), plan.sandboxes, NULL);
	if (json_object_update_new(decision, json_pack("{ss so* ss ss* sO*}", "scope", scope, "expires",
						       expires ? json_integer(expires) : NULL, "diff",
						       json_text_at(plan.change, "diff"), "file",
						       *plan.file ? plan.file : NULL, "change",
						       *plan.file ? plan.change : NULL)) != 0)
		json_decref(MOVE(decision));
	/* These make it a standing approval (proxy/standing.h). */
	if (json_object_get(item, "workload") && strcmp(scope, "once") != 0)
		json_object_set(decision, "entry", json_object_get(item, "entry"));
	if (*plan.workload)
		json_object_set_new(decision, "workload", json_string(plan.workload));
	return carry_out(review, &plan, decision, json_object_get(item, "entry"), err);
}

static json_t *refuse(struct review *review, const char *action, const char *id, const char *reason,
		      struct error *err)
{
	AUTO(queue_free) struct queue queue;
	const json_t *item = queue_load(&queue, review, NULL, err) ? queue_find(&queue, id, err) : NULL;
	if (!item)
		return NULL;
	if (is_hold(item) && !json_says(item, "cause", "unlisted") && strcmp(action, "mute") == 0) {
		error_invalid(err,
			      "an `ask` rule holds it; reject it, and write a deny rule to hear no more");
		return NULL;
	}
	const json_t *verdict = review_store_verdict(queue.decisions, id);
	if (json_says(item, "status", "approved") && json_says(verdict, "action", "approve")) {
		error_invalid(err, "it has been approved; `postern review undo %s` takes that back", id);
		return NULL;
	}
	json_auto_t *sandboxes = running_sandboxes(&queue, json_object_get(item, "sandboxes"), "", "");
	json_auto_t *decision = new_decision(action, item, suggestion_of(item), sandboxes, reason);
	return tell(sandboxes, decision, NULL, err)
		       ? record(review, decision, strcmp(action, "mute") == 0 ? "muted" : "rejected", err)
		       : NULL;
}

json_t *review_reject(struct review *review, const char *id, const char *reason, struct error *err)
{
	return refuse(review, "reject", id, reason, err);
}

json_t *review_mute(struct review *review, const char *id, const char *reason, struct error *err)
{
	return refuse(review, "mute", id, reason, err);
}

static const json_t *find_to_undo(const struct queue *queue, const char *id, struct error *err)
{
	const json_t *found = review_store_verdict(queue->decisions, id);
	JSON_EACH (decision, queue->decisions)
		if (json_says(decision, "id", id))
			found = decision;
	if (!found)
		error_invalid(err, "there is no decision %s to undo; see `postern review history`", id);
	else if (json_object_get(found, "undone") || json_says(found, "action", "undo"))
		error_invalid(err, "that has already been undone");
	else if (json_says(found, "scope", "once"))
		error_invalid(err, "that request has already gone through, and left no rule");
	else
		return found;
	return NULL;
}

static bool revert_file(const json_t *earlier, json_t *decision, struct error *err)
{
	AUTO(buffer_free) struct buffer before = buffer_with_limit(CONF_MAX_TEXT);
	AUTO(buffer_free) struct buffer after = buffer_with_limit(CONF_MAX_TEXT);
	const char *file = json_text_at(earlier, "file");
	if (!edit_read(file, &before, err) ||
	    !edit_revert(file, buffer_slice(&before), json_object_get(earlier, "change"), &after, err) ||
	    !edit_write(file, buffer_slice(&before), buffer_slice(&after), err))
		return error_prefix(err, "the file keeps the rule");
	json_auto_t *change = edit_compare(file, buffer_slice(&before), buffer_slice(&after));
	json_object_update_new(decision,
			       json_pack("{ss ss}", "file", file, "diff", json_text_at(change, "diff")));
	return true;
}

json_t *review_undo(struct review *review, const char *id, struct error *err)
{
	AUTO(queue_free) struct queue queue;
	const json_t *earlier = queue_load(&queue, review, NULL, err) ? find_to_undo(&queue, id, err) : NULL;
	if (!earlier)
		return NULL;
	json_auto_t *sandboxes = running_sandboxes(&queue, json_object_get(earlier, "sandboxes"), "",
						   json_text_at(earlier, "workload"));
	json_auto_t *decision =
		new_decision("undo", earlier, json_text_at(earlier, "suggestion"), sandboxes, NULL);
	if (!tell(sandboxes, decision, NULL, err) ||
	    (json_object_get(earlier, "change") && !revert_file(earlier, decision, err)))
		return NULL;
	/* One that started after the approval has read the rule from the file. */
	json_auto_t *readers = running_sandboxes(&queue, NULL, json_text_at(earlier, "file"), "");
	if (json_array_size(readers) > json_array_size(sandboxes))
		json_object_set_new(decision, "reason",
				    json_string("sandboxes that started since the approval keep the rule "
						"until `postern policy set`"));
	return record(review, decision, "pending", err);
}
