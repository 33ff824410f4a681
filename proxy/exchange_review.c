/* A request that is not simply allowed: what it suggests, and its wait for a reviewer. */

#include "common/text.h"
#include "inspect/target.h"
#include "proxy/exchange.h"

#include <openssl/sha.h>

enum { LONGEST_PREVIEW = 2000 };

struct exchange_hold {
	struct hold hold;
	struct exchange *exchange;
	struct audit_id id;
	const char *cause;
	bool is_released;
};

static struct tenant *tenant_of(const struct exchange *exchange)
{
	return exchange->connection->tenancy->tenant;
}

/* From the request as it came: by now its head and body may hold real credentials. */
static json_t *draft(struct exchange *exchange, const struct report *report, struct arena *arena,
		     struct slice *arguments)
{
	struct http_message request = exchange->request.head;
	request.target = exchange->sent_target;
	const struct need need = {
		.program = report->record.subject->program,
		.host = report->ruling->access.own.host,
		.port = exchange->connection->port,
		.is_internal = strcmp(report->record.code, "address_internal") == 0,
		.request = &request,
		.body = exchange->has_judged_whole_body ? exchange->judged_body : SLICE_EMPTY,
		.judged = &exchange->judgement.own,
	};
	return draft_entry(&need, arena, arguments);
}

/* Returns whether there is a rule that would admit it. */
static bool suggest(struct exchange *exchange, const struct report *report, bool is_learned)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(exchange->arena.limit);
	struct slice arguments = SLICE_EMPTY;
	json_auto_t *entry =
		draft_could_lift(report->record.code) ? draft(exchange, report, &arena, &arguments) : NULL;
	if (entry)
		docket_suggest(tenant_of(exchange)->docket, entry, docket_sample(&report->record, arguments),
			       tenant_of(exchange)->keyring, is_learned);
	return entry;
}

void exchange_suggest(struct exchange *exchange, const struct report *report)
{
	suggest(exchange, report, false);
}

static void deny(struct exchange *exchange, unsigned status)
{
	exchange->report.verdict = POLICY_DENY;
	exchange_answer(exchange, DENIAL_POLICY, status);
}

static void let_through(struct exchange *exchange, const char *code, const char *reason)
{
	exchange->report.verdict = POLICY_ALLOW;
	exchange->report.record.code = code;
	exchange->report.record.reason = slice_of_string(reason);
}

/* Holds */

const char *exchange_hold_cause(const struct judgement *judgement, const struct access *access)
{
	const struct policy_request *own = &judgement->own;
	if (own->decision.verdict == POLICY_DENY)
		return NULL;
	if (own->is_asked)
		return judgement->ceiling && judgement->ceiling->is_asked ? "ceiling" : "rule";
	return own->is_unlisted && access->own.leniency == POLICY_ASKS ? "unlisted" : NULL;
}

bool exchange_is_held(const struct leg *client)
{
	return client->exchange->hold && client->exchange->hold->hold.item;
}

void exchange_drop_hold(struct exchange *exchange)
{
	struct exchange_hold *held = MOVE(exchange->hold);
	docket_remove_hold(tenant_of(exchange)->docket, &held->hold);
	json_decref(held->hold.item);
	free(held);
}

static bool set_hold(struct exchange *exchange, void (*wake)(struct task *))
{
	if ((exchange->hold = calloc(1, sizeof *exchange->hold)))
		*exchange->hold =
			(struct exchange_hold){ .hold = { .loop = connection_loop(exchange->connection),
							  .wake.run = wake },
						.exchange = exchange };
	return exchange->hold;
}

static void on_proposal_decided(struct task *task)
{
	exchange_answer_proposal(CONTAINER_OF(task, struct exchange_hold, hold.wake)->exchange);
}

bool exchange_await_proposal(struct exchange *exchange, const char *id)
{
	return set_hold(exchange, on_proposal_decided) &&
	       slice_to_string(slice_of_string(id), exchange->hold->hold.suggestion, DRAFT_ID_SIZE) &&
	       docket_add_hold(tenant_of(exchange)->docket, &exchange->hold->hold);
}

static void on_released(struct task *task)
{
	struct exchange_hold *held = CONTAINER_OF(task, struct exchange_hold, hold.wake);
	held->is_released = true;
	exchange_judge_again(held->exchange);
}

/* What makes it the same request as an earlier one. With a body that is not all here, it is like no other. */
static json_t *fingerprint(const struct exchange *exchange, struct slice arguments)
{
	const struct flow *request = &exchange->request;
	AUTO(buffer_free) struct buffer text = buffer_with_limit(request->held.limit);
	uint8_t digest[SHA256_SIZE];
	buffer_printf(&text, "%.*s %.*s\n", SLICE_ARGS(request->head.method),
		      SLICE_ARGS(exchange->sent_target));
	if (exchange->judgement.own.tool.len && !exchange->judgement.own.rpc->is_batch)
		buffer_add(&text, arguments); /* each call has an id of its own */
	else if (request->head.body != HTTP_BODY_NONE)
		buffer_add(&text, exchange->has_judged_whole_body
					  ? exchange->judged_body
					  : audit_id_slice(&exchange->report.record.id));
	if (text.failed || !SHA256(buffer_slice(&text).at, buffer_len(&text), digest))
		return NULL;
	buffer_clear(&text);
	buffer_printf(&text, "%s ", exchange->hold->hold.suggestion);
	text_add_hex(&text, slice_of(digest, sizeof digest));
	return json_string(buffer_string(&text));
}

static json_t *preview(struct slice text)
{
	json_auto_t *start = text.len ? json_printable(slice_first(text, LONGEST_PREVIEW)) : NULL;
	return start && text.len > LONGEST_PREVIEW
		       ? json_sprintf("%s... (%zu more bytes)", json_string_value(start),
				      text.len - LONGEST_PREVIEW)
		       : MOVE(start);
}

static json_t *sample_in_full(const struct exchange *exchange, struct slice arguments)
{
	json_t *sample = docket_sample(&exchange->report.record, SLICE_EMPTY);
	struct slice query = exchange->sent_target, path;
	bool is_unseen = exchange->request.head.body != HTTP_BODY_NONE && !exchange->has_judged_whole_body;
	slice_cut(&query, '?', &path);
	json_object_update_new(sample,
			       json_pack("{so* so* so*}", "arguments", preview(arguments), "query",
					 preview(query), "body",
					 preview(is_unseen ? SLICE("(too long to show, or not yet sent)")
							   : exchange->judged_body)));
	return sample;
}

/* NULL for an unlisted request that no rule should admit. */
static json_t *describe_hold(struct exchange *exchange, const char *cause)
{
	static const char *const actions[] = {
		[TIMEOUT_DENY] = "deny", [TIMEOUT_ALLOW] = "allow", [TIMEOUT_ESCALATE] = "escalate"
	};
	const struct docket *docket = tenant_of(exchange)->docket;
	const struct audit_record *record = &exchange->report.record;
	const struct program *program = record->subject->program;
	AUTO(arena_free) struct arena arena = arena_with_limit(exchange->arena.limit);
	struct slice arguments = SLICE_EMPTY;
	json_auto_t *entry = draft(exchange, &exchange->report, &arena, &arguments);
	json_auto_t *item = docket_item(docket, "hold", entry, record->code, tenant_of(exchange)->keyring);
	json_auto_t *sample = sample_in_full(exchange, arguments);
	bool is_unlisted = exchange->judgement.own.is_unlisted;
	if (!entry && is_unlisted)
		return NULL;
	snprintf(exchange->hold->hold.suggestion, DRAFT_ID_SIZE, "%s", json_text_at(item, "id"));
	if (!entry || (!record->rpc_method.len && !record->operation_type.len && !arguments.len))
		json_object_set(item, "summary", json_object_get(sample, "request"));
	json_t *more = json_pack(
		"{so ss ss sb si so si so sI ss sb s[O] so}", "id",
		json_printable(audit_id_slice(&record->id)), "suggestion", exchange->hold->hold.suggestion,
		"cause", cause, "unlisted", is_unlisted, "count", 1, "host",
		json_printable(exchange->connection->host), "port", exchange->connection->port, "binary",
		json_printable(program->image_count ? program->images[0].path : SLICE_EMPTY), "deadline",
		(json_int_t)time(NULL) + docket->terms.hold_seconds, "on_timeout",
		actions[docket->terms.on_timeout], "escalated", false, "samples", sample, "fingerprint",
		entry ? fingerprint(exchange, arguments) : json_printable(audit_id_slice(&record->id)));
	return json_object_update_new(item, more) == 0 ? MOVE(item) : NULL;
}

/* However the exchange may end meanwhile, it was not allowed. */
static void keep_waiting(struct exchange *exchange)
{
	report_deny(&exchange->report, exchange->report.record.layer, "hold_abandoned",
		    "the request ended while it waited for a reviewer (hold %.*s)",
		    SLICE_ARGS(audit_id_slice(&exchange->hold->id)));
}

static void begin_hold(struct exchange *exchange, const char *cause)
{
	struct report *report = &exchange->report;
	struct docket *docket = tenant_of(exchange)->docket;
	report->record.reason = exchange->judgement.own.decision.reason;
	if (!set_hold(exchange, on_released) ||
	    !(exchange->hold->hold.item = describe_hold(exchange, cause))) {
		deny(exchange, 403);
		return;
	}
	if (exchange->judgement.own.is_unlisted)
		exchange_suggest(exchange, report);
	if (!docket_add_hold(docket, &exchange->hold->hold)) {
		report_deny(report, report->record.layer, "too_many_holds",
			    "it needs a reviewer, and %d requests are already waiting for one",
			    (int)docket->terms.most_holds);
		deny(exchange, 403);
		return;
	}
	exchange->hold->cause = cause;
	exchange->hold->id = report->record.id;
	report_hold(report);
	keep_waiting(exchange);
}

/* After it has been judged again. Returns whether it is dealt with. */
static bool review_held(struct exchange *exchange, const char *cause)
{
	struct exchange_hold *held = exchange->hold;
	struct slice id = audit_id_slice(&held->id);
	if (cause && cause != held->cause) {
		exchange_drop_hold(exchange);
		begin_hold(exchange, cause);
	} else if (cause && !held->is_released) {
		keep_waiting(exchange);
	} else if (held->is_released && held->hold.code) {
		report_deny(&exchange->report, exchange->report.record.layer, held->hold.code,
			    "it was held, and %s (hold %.*s)", held->hold.reason, SLICE_ARGS(id));
		deny(exchange, 403);
	} else {
		exchange->is_approved = cause;
		if (exchange->report.verdict != POLICY_DENY)
			let_through(exchange, "hold_approved",
				    arena_printf(&exchange->arena, "%s (hold %.*s)",
						 cause ? held->hold.reason : "the policy now allows it",
						 SLICE_ARGS(id)));
		exchange_drop_hold(exchange);
		return false;
	}
	return true;
}

/* The body, for a draft or a reviewer */

static void with_body(struct exchange *exchange)
{
	exchange->awaits_review = false;
	exchange->has_judged_whole_body =
		exchange->request.has_ended &&
		arena_copy(&exchange->arena, buffer_slice(&exchange->request.held), &exchange->judged_body);
	exchange_judge_again(exchange);
}

static bool wants_body(const struct exchange *exchange, bool will_wait)
{
	const struct http_message *head = &exchange->request.head;
	if (exchange->body_limit)
		return false;
	if (will_wait)
		return head->body == HTTP_BODY_SIZED && head->length <= DRAFT_MAX_BODY;
	return draft_could_lift(exchange->report.record.code) &&
	       draft_wants_body(head, &exchange->judgement.own);
}

bool exchange_review(struct exchange *exchange)
{
	const char *cause = exchange_hold_cause(&exchange->judgement, &exchange->report.ruling->access);
	bool is_learned =
		!cause && exchange->report.verdict != POLICY_DENY && exchange->judgement.own.is_unlisted;
	if (exchange->hold)
		return review_held(exchange, cause);
	if (!cause && !is_learned && exchange->report.verdict != POLICY_DENY)
		return false;
	if (slice_equal(exchange->report.ruling->access.own.host, POLICY_LOCAL)) {
		exchange_serve_locally(exchange);
	} else if (wants_body(exchange, cause)) {
		exchange->awaits_review = true;
		exchange_gather_body(exchange, DRAFT_MAX_BODY, with_body);
	} else if (cause) {
		begin_hold(exchange, cause);
	} else if (!suggest(exchange, &exchange->report, is_learned) && is_learned) {
		deny(exchange, 403);
	} else {
		if (is_learned)
			let_through(exchange, "learned", NULL);
		return false;
	}
	return true;
}
