/* An exchange under a new policy: it goes on if that allows it too, and is cut if not. */
#include "proxy/exchange.h"

void exchange_forget_reload(struct exchange *exchange)
{
	struct rejudgement *old = MOVE(exchange->rejudgement);
	if (!old)
		return;
	ruling_release(old->ruling);
	arena_free(&old->arena);
	free(old);
}

static struct policy_decision unknowable(const char *reason)
{
	return (struct policy_decision){ .layer = "http", .reason = slice_of_string(reason) };
}

static struct policy_decision rejudge(struct exchange *exchange, struct rejudgement *again)
{
	struct judgement *judgement = &again->judgement;
	if (credential_use_is_withdrawn(&exchange->credentials))
		return unknowable("it carries a credential that is no longer granted");
	again->head = exchange->request.head;
	again->head.target = exchange->sent_target;
	judgement_begin(judgement, &again->ruling->access, &again->head, &again->arena);
	if (judgement->body_limit) {
		bool is_whole = exchange->has_judged_whole_body || again->head.body == HTTP_BODY_NONE;
		if (!is_whole)
			return unknowable("its body has gone by, and the new rules would read it");
		judgement_add_body(judgement, exchange->judged_body, &again->arena);
	}
	const struct policy_request *now = &judgement->own, *before = &exchange->judgement.own;
	if (now->decision.verdict == POLICY_DENY)
		return now->decision;
	if (exchange_hold_cause(judgement, &again->ruling->access) && !exchange->is_approved)
		return unknowable("the new rules would hold it for a reviewer");
	if (http_message_upgrades(&again->head) && now->stream != POLICY_STREAM_FREE &&
	    now->stream != before->stream)
		return unknowable("it was relayed unread, and the new rules would read it");
	if (exchange->upgrade && now->stream == POLICY_STREAM_BYTES && exchange->request.bytes) {
		struct policy_decision on_bytes;
		judgement_on_stream(judgement, &again->arena, &on_bytes);
		return on_bytes;
	}
	return now->decision;
}

void exchange_reload(struct watcher *watcher)
{
	struct exchange *exchange = CONTAINER_OF(watcher, struct exchange, watcher);
	if (exchange->judgement.body_limit || exchange->awaits_review)
		return; /* it is judged once its body is here, by the rules of that moment */
	if (exchange->hold) {
		exchange_judge_again(exchange);
		return;
	}

	exchange_forget_reload(exchange);
	struct rejudgement *again = exchange->rejudgement = calloc(1, sizeof *again);
	struct policy_decision decision = unknowable("out of memory");
	if (again) {
		again->ruling = ruling_hold(connection_ruling(exchange->connection));
		again->arena = arena_with_limit(exchange->arena.limit);
		decision = rejudge(exchange, again);
	}
	if (!report_still_holds(&exchange->report, &decision))
		exchange_answer(exchange, DENIAL_POLICY, 403);
}
