#include "policy/scope.h"

/* The operation as this endpoint knows it: NULL for a persisted one that it does not take. */
static const struct graphql_operation *resolve(const struct policy_endpoint *e,
					       const struct graphql_operation *operation)
{
	const struct conf_map *queries = &e->graphql_persisted_queries;
	if (!operation->persisted_key.len)
		return operation;
	size_t low = 0, high = e->persisted_queries == PERSISTED_ALLOW_REGISTERED ? queries->count : 0;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		int order = slice_compare(operation->persisted_key, queries->keys[e->registry[middle]]->text);
		if (!order)
			return &((const struct policy_persisted *)queries->items)[e->registry[middle]]
					.operation;
		*(order < 0 ? &high : &low) = middle + (order > 0);
	}
	return NULL;
}

/* Each endpoint of one source, from *next on, must allow it. Advances *next to the following source. */
static struct ruling ask_source(const struct policy_scope *scope, size_t *next,
				const struct graphql_operation *sent, struct arena *arena)
{
	const struct policy_source *source = scope->endpoints[*next].endpoint->entry->source;
	struct ruling worst = { OUTCOME_UNMATCHED, NULL, NULL };
	for (; *next < scope->count && scope->endpoints[*next].endpoint->entry->source == source; ++*next) {
		struct ruling ruling = { OUTCOME_UNMATCHED, scope->endpoints[*next].endpoint, NULL };
		struct question question = { RULE_OPERATION, arena,
					     .operation = resolve(ruling.endpoint, sent) };
		if (!scope->endpoints[*next].allows)
			continue;
		enum glob_result result = question.operation
						  ? rules_allow(ruling.endpoint, &question, &ruling.rule)
						  : GLOB_MISS;
		if (result != GLOB_MISS)
			ruling.outcome = result == GLOB_HIT ? OUTCOME_ALLOWED : OUTCOME_FAILED;
		if (!worst.endpoint || ruling.outcome < worst.outcome)
			worst = ruling;
	}
	return worst;
}

/* Sets the question's operation, which stays NULL if no endpoint knows what was sent. */
static struct ruling ask(const struct policy_scope *scope, const struct graphql_operation *sent,
			 struct question *question)
{
	struct ruling best = { OUTCOME_UNMATCHED, scope->chosen, NULL };
	question->operation = sent->persisted_key.len ? NULL : sent;
	for (size_t i = 0; i < scope->count && (!i || sent->persisted_key.len); i++) {
		const struct graphql_operation *known = resolve(scope->endpoints[i].endpoint, sent);
		if (!known)
			continue;
		question->operation = known;
		struct ruling denial = scope_ask_denials(scope, question);
		if (denial.outcome != OUTCOME_ALLOWED)
			return denial;
	}
	for (size_t next = 0; next < scope->count && best.outcome != OUTCOME_FAILED;) {
		struct ruling ruling = ask_source(scope, &next, sent, question->arena);
		if (ruling.endpoint && (best.outcome != OUTCOME_ALLOWED || ruling.outcome == OUTCOME_FAILED))
			best = ruling;
	}
	return best;
}

static void decide(const struct policy_scope *scope, const struct graphql_operation *sent, bool is_get,
		   struct question *question, struct policy_decision *decision)
{
	struct ruling ruling = ask(scope, sent, question);
	if (!question->operation) {
		decision_deny(decision, question->arena, "persisted_query",
			      "no rule allows the persisted query %.*s: it needs persisted_queries: "
			      "allow_registered, and a place in graphql_persisted_queries",
			      QUOTED(sent->persisted_key));
		scope_soften(scope, decision);
	} else if (is_get && question->operation->type == GRAPHQL_MUTATION) {
		decision_deny(decision, question->arena, "bad_graphql",
			      "a mutation may not be sent with GET");
	} else {
		scope_decide(scope, ruling, question, decision);
	}
}

void scope_judge_operations(const struct policy_scope *scope, const struct graphql_request *facts,
			    struct arena *arena, struct operation_verdict out)
{
	const struct policy_decision blank = *out.decision;
	decision_allow(out.decision, SLICE("it only manages the connection"));
	for (size_t i = 0; i < facts->count && out.decision->verdict; i++) {
		struct question question = { .kind = RULE_OPERATION, .arena = arena };
		struct policy_decision decision = blank;
		decide(scope, &facts->operations[i], facts->is_get, &question, &decision);
		if (!i)
			*out.decision = decision;
		else if (!decision_tighten(out.decision, &decision))
			continue;
		*out.type = question.operation ? graphql_type_name(question.operation->type) : SLICE_EMPTY;
		*out.name = question.operation ? question.operation->name : SLICE_EMPTY;
		if (out.unanswered && question.operation)
			*out.unanswered = question;
	}
}

void scope_judge_graphql(struct policy_request *request, struct slice body, struct arena *arena)
{
	struct policy_scope *scope = request->scope;
	struct graphql_request facts = { 0 };
	struct error err;
	if (!graphql_classify_http(scope->message, body, arena, &facts, &err))
		request_unreadable(request, arena, "bad_graphql", &err);
	else
		scope_judge_operations(
			scope, &facts, arena,
			(struct operation_verdict){ &request->decision, &request->operation_type,
						    &request->operation_name, &scope->unanswered });
}
