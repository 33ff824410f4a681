#include "proxy/desk.h"

#include "common/clock.h"
#include "policy/boundary.h"
#include "policy/export.h"
#include "proxy/control.h"
#include "proxy/lease.h"
#include "proxy/standing.h"

#include <errno.h>
#include <inttypes.h>

enum {
	DEFAULT_HOLD_SECONDS = 120,
	DEFAULT_HOLDS = 16,
	MOST_HOLDS = 1024,
	MOST_EVENTS = 256,
	LONGEST_REASON = 250,
	TICK_MS = 500,
};

static void add_event(struct lease *lease, const char *event, json_t *item)
{
	json_t *events = lease->desk.events;
	if (json_array_size(events) < MOST_EVENTS || strcmp(event, "decision") == 0)
		json_array_append_new(events, json_pack("{ss sO}", "event", event, "item", item));
}

static json_t *name_run(const struct lease *lease)
{
	return json_sprintf("%s-%" PRIx64, lease->id, lease->desk.opened_us);
}

void desk_tell_porter(const struct lease *lease, json_t *news)
{
	json_auto_t *owned = news;
	struct error err;
	if (server_is_shared(lease->server) &&
	    !control_send(lease->server->config->news, MOVE(owned), NULL, &err) && err.number != EAGAIN)
		report("cannot pass on what %s has for review: %s", lease->tenant->name, err.cause);
}

json_t *desk_take_news(struct lease *lease)
{
	struct desk *desk = &lease->desk;
	if (!json_array_size(desk->events) && !docket_has_changes(&desk->docket) &&
	    !(lease->is_closing && desk->docket.dropped))
		return NULL;
	json_t *news = json_pack("{so s{ss ss} so so sI}", "run", name_run(lease), "sandbox", "name",
				 lease->tenant->name, "id", lease->id, "suggestions",
				 docket_take_changes(&desk->docket), "events", json_copy(desk->events),
				 "dropped", (json_int_t)(lease->is_closing ? desk->docket.dropped : 0));
	json_array_clear(desk->events);
	desk_tell_porter(lease, json_incref(news));
	return news;
}

/* Boundaries */

static bool has_boundary(const struct lease *lease)
{
	return lease->desk.boundary || lease->server->settings->boundary;
}

static bool check_boundaries(const struct lease *lease, const struct policy *policy, struct error *err)
{
	return boundary_check(policy, lease->server->settings->boundary, err) &&
	       boundary_check(policy, lease->desk.boundary, err);
}

bool desk_check_policy(const struct lease *lease, const json_t *exported, struct error *err)
{
	AUTO(policy_freep) struct policy *policy = policy_import(exported, err);
	return policy && check_boundaries(lease, policy, err);
}

json_t *desk_policy_with(const json_t *exported, const json_t *approval, const json_t *entry)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(CONF_MAX_TEXT);
	json_auto_t *named =
		draft_named(entry, json_text_at(approval, "suggestion"), json_number_at(approval, "expires"));
	draft_write_policy(&text, named);
	return text.failed ? NULL
			   : policy_export_set_approval(exported, json_text_at(approval, "id"),
							buffer_slice(&text));
}

/* Even a request that goes through once must be one that a rule could have allowed. */
static bool check_item(const struct lease *lease, const json_t *item, struct error *err)
{
	if (!has_boundary(lease) || json_is_false(json_object_get(item, "unlisted")))
		return true;
	json_auto_t *once = json_pack("{ss ss}", "id", "once", "suggestion", "once");
	json_auto_t *exported = desk_policy_with(lease->policy, once, json_object_get(item, "entry"));
	return desk_check_policy(lease, exported, err);
}

json_t *desk_describe(struct lease *lease, const char *subject)
{
	json_auto_t *items = docket_holds(&lease->desk.docket);
	json_auto_t *suggestions = docket_suggestions(&lease->desk.docket, NULL);
	struct error err;
	json_array_extend(items, suggestions);
	JSON_EACH (item, items)
		if (json_says(item, "id", subject) && !check_item(lease, item, &err))
			json_object_set_new(item, "obstacle", json_printable(slice_of_string(err.cause)));
	return json_pack("{ss ss* so sO ss}", "type", "docket", "workload", lease->desk.docket.terms.workload,
			 "run", name_run(lease), "items", items, "file", lease->desk.docket.terms.file);
}

/* Decisions */

/* Only these members are taken from `given`: the launcher keeps the result in its owner's history. */
static json_t *make_decision(const struct lease *lease, const json_t *given, const json_t *item)
{
	const char *reason = json_text_at(given, "reason"), *scope = json_text_at(given, "scope");
	const char *suggestion = json_text_at(item, json_says(item, "kind", "hold") ? "suggestion" : "id");
	struct audit_id fresh = audit_id_new(clock_us(CLOCK_REALTIME));
	struct slice id = slice_of_string(json_text_at(given, "id"));
	json_int_t expires = json_number_at(given, "expires");
	return json_pack("{so ss so ss sO* sO* sO* sI so* so* so* s[{ss ss}]}", "id",
			 json_printable(id.len == sizeof fresh.text ? id : audit_id_slice(&fresh)), "action",
			 json_text_at(given, "action"), "subject",
			 json_printable(slice_first(slice_of_string(json_text_at(given, "subject")),
						    sizeof fresh.text)),
			 "suggestion", suggestion, "summary", json_object_get(item, "summary"), "host",
			 json_object_get(item, "host"), "binary", json_object_get(item, "binary"), "time",
			 (json_int_t)time(NULL), "scope",
			 *scope ? json_printable(slice_first(slice_of_string(scope), LONGEST_REASON)) : NULL,
			 "expires", expires ? json_integer(expires) : NULL, "reason",
			 *reason ? json_printable(slice_first(slice_of_string(reason), LONGEST_REASON))
				 : NULL,
			 "sandboxes", "name", lease->tenant->name, "id", lease->id);
}

static void word_decision(const json_t *decision, const char *verb, char *text, size_t size)
{
	const char *reason = json_text_at(decision, "reason");
	if (json_object_get(decision, "automatic"))
		snprintf(text, size, "it was %s automatically: %s", verb,
			 json_text_at(decision, "automatic"));
	else
		snprintf(text, size, "a reviewer (user %u) %s it%s%s",
			 (unsigned)json_number_at(decision, "uid"), verb, *reason ? ": " : "", reason);
}

static void set_status(struct lease *lease, const json_t *decision, const char *status)
{
	const char *id = json_text_at(decision, "suggestion");
	docket_update(&lease->desk.docket, id,
		      json_pack("{ss ss}", "status", status, "answer", json_text_at(decision, "reason")));
	docket_wake_proposers(&lease->desk.docket, id);
}

/* The times at which people approved the very same request, within the window. Borrowed. */
static json_t *precedents_of(struct desk *desk, const json_t *hold)
{
	json_t *times = json_object_get(desk->precedents, json_text_at(hold, "fingerprint"));
	while (json_array_size(times) &&
	       json_integer_value(json_array_get(times, 0)) + desk->docket.terms.auto_seconds < time(NULL))
		json_array_remove(times, 0);
	return times;
}

static bool approve_once(struct lease *lease, const json_t *decision, const json_t *hold, struct error *err)
{
	struct desk *desk = &lease->desk;
	char text[sizeof((struct hold){ 0 }.reason)];
	word_decision(decision, "approved", text, sizeof text);
	if (!json_says(hold, "kind", "hold"))
		return error_invalid(err, "only a held request can be approved once");
	if (!check_item(lease, hold, err))
		return false;
	if (!docket_release(&desk->docket, json_text_at(hold, "id"), NULL, text))
		return error_invalid(err, "the request is no longer held");
	if (json_object_get(decision, "automatic") || !desk->docket.terms.auto_after)
		return true;
	if (!precedents_of(desk, hold))
		json_object_set_new(desk->precedents, json_text_at(hold, "fingerprint"), json_array());
	json_array_append_new(precedents_of(desk, hold), json_integer(time(NULL)));
	return true;
}

/* Held requests are judged again under the new rules. */
static bool approve_rule(struct lease *lease, json_t *decision, json_t *entry, struct error *err)
{
	const char *workload = lease->desk.docket.terms.workload;
	json_auto_t *policy = desk_policy_with(lease->policy, decision, entry);
	if (!lease_reload(lease, policy, err))
		return false;
	/* These make it a standing approval. */
	if (workload)
		json_object_set(decision, "entry", entry);
	if (workload && json_says(decision, "scope", "policy"))
		json_object_set_new(decision, "workload", json_string(workload));
	set_status(lease, decision, "approved");
	return true;
}

static bool refuse(struct lease *lease, const json_t *decision, const json_t *item)
{
	bool mutes = json_says(decision, "action", "mute");
	char text[sizeof((struct hold){ 0 }.reason)];
	word_decision(decision, "rejected", text, sizeof text);
	if (mutes || !json_says(item, "kind", "hold"))
		set_status(lease, decision, mutes ? "muted" : "rejected");
	docket_release(&lease->desk.docket, json_text_at(item, "id"), "hold_rejected", text);
	return true;
}

static bool undo(struct lease *lease, const json_t *decision, struct error *err)
{
	json_auto_t *policy =
		policy_export_set_approval(lease->policy, json_text_at(decision, "subject"), SLICE_EMPTY);
	if (lease->desk.docket.terms.workload)
		standing_undo(lease->server, json_text_at(decision, "subject"));
	if (!json_equal(policy, lease->policy) && !lease_reload(lease, policy, err))
		return false;
	set_status(lease, decision, "pending");
	return true;
}

static bool carry_out(struct lease *lease, json_t *decision, const json_t *item, struct error *err)
{
	bool is_done;
	if (json_says(decision, "action", "approve"))
		is_done = json_says(decision, "scope", "once")
				  ? approve_once(lease, decision, item, err)
				  : approve_rule(lease, decision, json_object_get(item, "entry"), err);
	else if (json_says(decision, "action", "undo"))
		is_done = undo(lease, decision, err);
	else
		is_done = json_says(decision, "action", "reject") || json_says(decision, "action", "mute")
				  ? refuse(lease, decision, item)
				  : error_invalid(err, "the decision is malformed");
	if (is_done)
		add_event(lease, "decision", decision);
	return is_done;
}

/* An owner may replace the whole policy, and so may bring a rule from an earlier run. Others decide only on
 * what the sandbox itself has asked for. */
static json_t *find_subject(struct lease *lease, const struct peer *peer, const json_t *message,
			    struct error *err)
{
	const json_t *given = json_object_get(message, "decision");
	json_t *entry = json_object_get(message, "entry");
	json_auto_t *item = docket_find(&lease->desk.docket, json_text_at(given, "subject"));
	bool is_owner = peer->credentials.uid == lease->uid, is_remote = lease->desk.docket.terms.workload;
	/* A remote sandbox may have been denied this on another replica. */
	bool is_from_earlier = (entry && json_says(given, "scope", "policy")) ||
			       (is_remote && json_says(given, "subject", json_text_at(given, "suggestion")));
	if (json_says(given, "action", "undo") || (!item && is_owner && is_from_earlier))
		return json_pack("{ss sO*}", "id", json_text_at(given, "suggestion"), "entry", entry);
	if (!item)
		error_invalid(err, "%s is no longer waiting", json_text_at(given, "subject"));
	else if (entry && !json_equal(entry, json_object_get(item, "entry")))
		error_invalid(err, "the rule is not the one that was shown");
	else if (is_remote && !is_owner && json_says(given, "scope", "policy"))
		error_invalid(err, "only the proxy's own user may approve for a whole workload");
	else if (json_says(item, "cause", "ceiling") && json_says(given, "action", "approve") &&
		 !peer_is_reviewer(peer))
		error_invalid(
			err,
			"the organisation's ceiling holds this request, so only a reviewer may approve it");
	else
		return MOVE(item);
	return NULL;
}

bool desk_decide(struct lease *lease, const struct peer *peer, json_t *message, struct error *err)
{
	json_auto_t *item = find_subject(lease, peer, message, err);
	if (!item)
		return false;
	json_auto_t *decision = make_decision(lease, json_object_get(message, "decision"), item);
	if (json_object_set_new(decision, "uid", json_integer(peer->credentials.uid)) != 0)
		return error_memory(err);
	if (!carry_out(lease, decision, item, err))
		return false;
	if (server_is_shared(lease->server))
		report("user %u: %s %s in %s of user %u: %s %s", peer->credentials.uid,
		       json_text_at(decision, "action"), json_text_at(decision, "subject"),
		       lease->tenant->name, lease->uid, json_text_at(decision, "host"),
		       json_text_at(decision, "summary"));
	return true;
}

/* What needs nobody */

static bool approve_automatically(struct lease *lease, const json_t *item, const char *why, struct error *err)
{
	json_auto_t *given = json_pack("{ss ss ss}", "action", "approve", "subject", json_text_at(item, "id"),
				       "scope", json_says(item, "kind", "hold") ? "once" : "sandbox");
	json_auto_t *decision = make_decision(lease, given, item);
	return !json_says(item, "cause", "ceiling") &&
	       json_object_set_new(decision, "automatic", json_string(why)) == 0 &&
	       carry_out(lease, decision, item, err);
}

static void greet_hold(struct lease *lease, json_t *hold)
{
	struct docket *docket = &lease->desk.docket;
	json_auto_t *suggestion = docket_find(docket, json_text_at(hold, "suggestion"));
	size_t approvals = json_array_size(precedents_of(&lease->desk, hold));
	struct error err;
	docket_update(docket, json_text_at(hold, "id"), json_pack("{sb}", "announced", true));
	if (json_says(suggestion, "status", "muted"))
		docket_release(docket, json_text_at(hold, "id"), "hold_rejected",
			       "a reviewer has muted such requests");
	else if (!approvals || approvals < (size_t)docket->terms.auto_after ||
		 !approve_automatically(lease, hold, "people have approved the same request often enough",
					&err))
		add_event(lease, "hold", hold);
}

static void time_out(struct lease *lease, json_t *hold)
{
	struct docket *docket = &lease->desk.docket;
	const char *id = json_text_at(hold, "id");
	struct error err;
	if (docket->terms.on_timeout == TIMEOUT_ESCALATE &&
	    !json_is_true(json_object_get(hold, "escalated"))) {
		docket_update(docket, id,
			      json_pack("{sb sI}", "escalated", true, "deadline",
					(json_int_t)time(NULL) + docket->terms.hold_seconds));
		add_event(lease, "escalation", hold);
	} else if (docket->terms.on_timeout != TIMEOUT_ALLOW ||
		   !approve_automatically(lease, hold, "nobody objected in time", &err)) {
		docket_release(docket, id, "hold_timeout", "no reviewer answered in time");
	}
}

static bool is_new_proposal(const json_t *item)
{
	return json_says(item, "kind", "proposal") && !json_object_get(item, "announced");
}

static bool needs_a_person(const json_t *proposal)
{
	JSON_EACH (risk, json_object_get(proposal, "risks"))
		if (http_list_has(SLICE("credential,private_address,wildcard_host,sensitive_port"),
				  slice_of_string(json_text_at(risk, "code"))))
			return true;
	return false;
}

static void greet_proposal(struct lease *lease, json_t *proposal)
{
	struct docket *docket = &lease->desk.docket;
	struct error err = { .cause = "it waits for a reviewer" };
	bool is_approved = docket->terms.proposals == PROPOSALS_AUTO && has_boundary(lease) &&
			   !needs_a_person(proposal) &&
			   approve_automatically(lease, proposal, "it is within the boundary", &err);
	docket_update(docket, json_text_at(proposal, "id"),
		      json_pack("{sb so}", "announced", true, "validation",
				json_printable(slice_of_string(is_approved ? "it is within the boundary"
									   : err.cause))));
	if (!is_approved)
		add_event(lease, "proposal", proposal);
}

static void set_tick(struct desk *desk)
{
	struct timeval wait = milliseconds(TICK_MS);
	if (!evtimer_pending(desk->tick, NULL))
		event_add(desk->tick, &wait);
}

static void attend(struct lease *lease, bool is_tick)
{
	struct desk *desk = &lease->desk;
	if (lease->is_closing)
		return;
	if (desk->next_expiry && desk->next_expiry <= time(NULL)) {
		desk->next_expiry = 0;
		lease_adopt_settings(lease);
	}
	if (lease->is_draining)
		docket_release(&desk->docket, NULL, "hold_interrupted",
			       "the proxy is restarting; send the request again");
	json_auto_t *holds = docket_holds(&desk->docket),
		    *proposals = docket_suggestions(&desk->docket, is_new_proposal);
	JSON_EACH (hold, holds)
		if (!json_object_get(hold, "announced"))
			greet_hold(lease, hold);
		else if (json_number_at(hold, "deadline") < time(NULL))
			time_out(lease, hold);
	JSON_EACH (proposal, proposals)
		greet_proposal(lease, proposal);
	/* Counts can wait for the tick, so a flood costs the launcher two messages a second. */
	bool has_changes = docket_has_changes(&desk->docket);
	if (json_array_size(desk->events) || (is_tick && has_changes))
		lease_announce(lease);
	if (has_changes || json_array_size(holds) || desk->next_expiry)
		set_tick(desk);
}

static void on_attention(struct task *task)
{
	attend(CONTAINER_OF(task, struct lease, desk.docket.attention), false);
}

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short events, void *lease)
{
	attend(lease, true);
}

bool desk_admit(struct lease *lease, struct policy *policy, struct error *err)
{
	struct desk *desk = &lease->desk;
	if (desk->docket.terms.leniency == POLICY_LEARNS && has_boundary(lease))
		return error_invalid(err,
				     "--learn reaches any public host, so it cannot keep within a boundary");
	if (!check_boundaries(lease, policy, err))
		return false;
	policy_set_leniency(policy, desk->docket.terms.leniency);
	if ((desk->next_expiry = policy_next_expiry(policy)))
		set_tick(desk);
	return true;
}

static json_int_t number_within(const json_t *terms, const char *key, json_int_t usual, json_int_t most)
{
	json_int_t number = json_number_at(terms, key);
	return number <= 0 || number > most ? usual : number;
}

bool desk_open(struct lease *lease, const json_t *order, struct error *err)
{
	struct desk *desk = &lease->desk;
	const json_t *terms = desk->order = json_deep_copy(json_object_get(order, "review"));
	const json_t *boundary = json_object_get(terms, "boundary");
	desk->docket = (struct docket){
		.terms = {
			.leniency = (enum policy_leniency)number_within(terms, "leniency", POLICY_STRICT, POLICY_LEARNS),
			.proposals = (enum proposal_mode)number_within(terms, "proposals", PROPOSALS_OFF, PROPOSALS_AUTO),
			.on_timeout = (enum timeout_action)number_within(terms, "on_timeout", TIMEOUT_DENY, TIMEOUT_ESCALATE),
			.hold_seconds = number_within(terms, "hold_seconds", DEFAULT_HOLD_SECONDS, INT32_MAX),
			.most_holds = number_within(terms, "most_holds", DEFAULT_HOLDS, MOST_HOLDS),
			.auto_after = number_within(terms, "auto_after", 0, INT32_MAX),
			.auto_seconds = number_within(terms, "auto_seconds", 0, INT32_MAX),
			.file = json_text_at(terms, "file"),
			.workload = lease->uid == geteuid() ? json_string_value(json_object_get(terms, "workload")) : NULL,
			.boundary_file = json_string_value(json_object_get(terms, "boundary_file")),
		},
		.uid = lease->uid,
		.control_loop = &lease->server->loop,
		.attention.run = on_attention,
	};
	desk->tick = evtimer_new(lease->server->loop.base, on_tick, lease);
	desk->opened_us = clock_us(CLOCK_REALTIME);
	if (!docket_init(&desk->docket) || !desk->tick || !(desk->events = json_array()) ||
	    !(desk->precedents = json_object()))
		return error_memory(err);
	if (strlen(desk->docket.terms.file) + strlen(json_text_at(terms, "boundary_file")) > 2 * PATH_MAX)
		return error_invalid(err, "the order for a sandbox is malformed");
	if (boundary && !(desk->boundary = policy_import(boundary, err)))
		return false;
	return desk->docket.terms.proposals != PROPOSALS_AUTO || has_boundary(lease) ||
	       error_invalid(err, "proposals are approved automatically only within a boundary; give one "
				  "with --boundary");
}

void desk_free(struct lease *lease)
{
	struct desk *desk = &lease->desk;
	if (desk->tick)
		event_free(desk->tick);
	docket_free(&desk->docket);
	policy_free(desk->boundary);
	json_decref(desk->order);
	json_decref(desk->events);
	json_decref(desk->precedents);
}
