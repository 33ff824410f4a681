#include "policy/scope.h"

static enum protocol protocol_of(const struct policy_endpoint *endpoint)
{
	return endpoint_is_blanket(endpoint) ? PROTOCOL_REST : endpoint->inspected;
}

static enum glob_result match_path(const struct glob *glob, const struct policy_scope *scope)
{
	return glob ? glob_match(glob, scope->target.path) : GLOB_HIT;
}

/* Ranks tie with different settings only between sources, or where `protocol` was left out. The protocol
 * that reads more of a request then wins. */
static bool outranks(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
	if (!b || a->rank != b->rank)
		return !b || a->rank > b->rank;
	return protocol_of(a) != PROTOCOL_REST && protocol_of(b) == PROTOCOL_REST;
}

/* Lists the inspected endpoints whose route fits or whose rules apply. Returns one whose glob failed. */
static const struct policy_endpoint *gather(struct policy_scope *scope)
{
	const struct policy_connection *connection = scope->connection;
	const struct policy_endpoint *only = NULL;
	size_t inspected = 0;
	for (size_t i = 0; i < connection->endpoint_count; i++) {
		const struct policy_endpoint *e = connection->endpoints[i];
		if (!protocol_of(e))
			continue;
		enum glob_result fits = match_path(e->route, scope),
				 applies = match_path(e->rule_scope, scope);
		if (fits == GLOB_FAILED || applies == GLOB_FAILED)
			return e;
		if (fits == GLOB_HIT || applies == GLOB_HIT)
			scope->endpoints[scope->count++] =
				(struct scoped_endpoint){ e, fits == GLOB_HIT, applies == GLOB_HIT };
		if (fits == GLOB_HIT && outranks(e, scope->chosen))
			scope->chosen = e;
		only = inspected++ ? NULL : e;
	}
	scope->is_routed = scope->chosen;
	if (!scope->is_routed)
		scope->chosen = only;
	return NULL;
}

static void settle(struct policy_scope *scope)
{
	scope->protocol = protocol_of(scope->chosen);
	scope->audits = scope->chosen->enforcement == ENFORCEMENT_AUDIT;
	for (struct scoped_endpoint *s = scope->endpoints; s < scope->endpoints + scope->count; s++) {
		s->allows &= scope->is_routed && protocol_of(s->endpoint) == scope->protocol;
		if (s->fits && s->endpoint->rank == scope->chosen->rank &&
		    s->endpoint->enforcement != ENFORCEMENT_AUDIT)
			scope->audits = false;
	}
}

/* Another source may accept %2F where the chosen endpoint does not, unless that could hide a path from a
 * deny rule or a route. Only the allow rules of endpoints that accept it then count. */
static bool accept_encoded_slash(struct policy_scope *scope)
{
	bool accepted = false;
	if (scope->chosen->allow_encoded_slash && !endpoint_is_blanket(scope->chosen))
		return true;
	for (size_t i = 0; i < scope->connection->endpoint_count; i++) {
		const struct policy_endpoint *e = scope->connection->endpoints[i];
		if (e->inspected && !e->allow_encoded_slash &&
		    (e->deny_rules.count || e->has_ask_rule || e->inspected != PROTOCOL_REST))
			return false;
	}
	for (struct scoped_endpoint *s = scope->endpoints; s < scope->endpoints + scope->count; s++) {
		s->allows &= s->endpoint->allow_encoded_slash;
		accepted |= s->allows && (endpoint_is_blanket(s->endpoint) ||
					  !endpoints_share_source(s->endpoint, scope->chosen));
	}
	return accepted;
}

/* The chosen endpoint's, unless it is silent and an endpoint that it was not weighed against is not. */
static const struct policy_credentials *choose_credentials(const struct policy_scope *scope)
{
	static const struct policy_credentials none;
	const struct policy_endpoint *chosen = scope->chosen, *best = NULL;
	if (chosen && chosen->has_credential_settings)
		return &chosen->credentials;
	for (size_t i = 0; i < scope->connection->endpoint_count; i++) {
		const struct policy_endpoint *e = scope->connection->endpoints[i];
		bool is_overruled = chosen && endpoints_share_source(e, chosen) && e->rank < chosen->rank;
		if (e->has_credential_settings && !is_overruled && (!best || e->rank > best->rank) &&
		    match_path(e->route, scope) == GLOB_HIT)
			best = e;
	}
	return best ? &best->credentials : &none;
}

static void deny_unrouted(const struct policy_scope *scope, struct arena *arena,
			  struct policy_decision *decision)
{
	decision_deny(decision, arena, "no_matching_route",
		      "no rule allows %.*s %.*s: it is outside the `path` of every endpoint",
		      QUOTED(scope->message->method), QUOTED(scope->target.path));
}

/* Leniency admits what no endpoint reads. Returns whether it does. */
static bool admit_unread(struct policy_scope *scope, struct policy_request *request)
{
	for (size_t i = 0; i < scope->count; i++)
		if (scope->endpoints[i].endpoint->deny_rules.count ||
		    scope->endpoints[i].endpoint->has_ask_rule)
			return false;
	if (!scope->connection->leniency)
		return false;
	scope->unlisted = request->decision;
	scope->chosen = NULL;
	scope->protocol = PROTOCOL_NONE;
	scope->is_routed = false;
	request->credentials = choose_credentials(scope);
	return true;
}

bool scope_choose(struct policy_scope *scope, struct policy_request *request, struct arena *arena)
{
	if (scope->connection->inspected) {
		const struct policy_endpoint *failed = gather(scope);
		if (failed) {
			struct question question = scope_http_question(scope, scope->message->method, arena);
			scope_decide(scope, (struct ruling){ OUTCOME_FAILED, failed, NULL }, &question,
				     &request->decision);
			return false;
		}
		if (!scope->chosen || (!scope->is_routed && scope->connection->leniency)) {
			deny_unrouted(scope, arena, &request->decision);
			return admit_unread(scope, request);
		}
		settle(scope);
		decision_credit(&request->decision, scope->chosen, NULL);
		if (scope->target.has_encoded_slash && !accept_encoded_slash(scope)) {
			decision_deny(&request->decision, arena, "encoded_slash",
				      "the path holds %%2F, which needs allow_encoded_slash on the endpoint");
			return scope->protocol == PROTOCOL_REST && admit_unread(scope, request);
		}
	}
	request->credentials = choose_credentials(scope);
	return true;
}

/* Whether one source's `audit` leaves this denial standing. */
static bool is_foreign_and_enforced(const struct policy_scope *scope, const struct policy_endpoint *endpoint)
{
	return !endpoints_share_source(endpoint, scope->chosen) && endpoint->enforcement != ENFORCEMENT_AUDIT;
}

struct ruling scope_ask_denials(const struct policy_scope *scope, const struct question *question)
{
	struct ruling ruling = { OUTCOME_ALLOWED, scope->chosen, NULL };
	for (size_t i = 0; i < scope->count; i++) {
		const struct policy_endpoint *e = scope->endpoints[i].endpoint;
		const struct policy_rule *rule;
		enum glob_result result = rules_deny(e, question, &rule);
		if (e->has_ask_rule && result == GLOB_MISS && !question->any_details) {
			result = rules_ask(e, question, &rule);
			if (result == GLOB_HIT && scope->holdable) {
				scope->holdable->is_asked = true;
				continue;
			}
		}
		if (result == GLOB_FAILED)
			return (struct ruling){ OUTCOME_FAILED, e, rule };
		if (result == GLOB_HIT && (!ruling.rule || is_foreign_and_enforced(scope, e)))
			ruling = (struct ruling){ OUTCOME_DENIED, e, rule };
	}
	return ruling;
}

struct ruling scope_ask(const struct policy_scope *scope, const struct question *question)
{
	struct ruling ruling = scope_ask_denials(scope, question);
	if (ruling.outcome != OUTCOME_ALLOWED)
		return ruling;
	ruling.outcome = OUTCOME_UNMATCHED;
	for (size_t i = 0; i < scope->count; i++) {
		const struct policy_endpoint *e = scope->endpoints[i].endpoint;
		const struct policy_rule *rule;
		enum glob_result result =
			scope->endpoints[i].allows ? rules_allow(e, question, &rule) : GLOB_MISS;
		if (result == GLOB_FAILED)
			return (struct ruling){ OUTCOME_FAILED, e, rule };
		if (result == GLOB_HIT && ruling.outcome == OUTCOME_UNMATCHED)
			ruling = (struct ruling){ OUTCOME_ALLOWED, e, rule };
	}
	return ruling;
}

static void describe_operation(struct buffer *out, const struct graphql_operation *operation)
{
	enum { SHOWN_FIELDS = 8 };
	buffer_printf(out, "the %.*s %.*s%s{", SLICE_ARGS(graphql_type_name(operation->type)),
		      QUOTED(operation->name), operation->name.len ? " " : "");
	for (size_t i = 0; i < size_min(operation->field_count, SHOWN_FIELDS); i++)
		buffer_printf(out, " %.*s", SLICE_ARGS(slice_first(operation->fields[i], 100)));
	buffer_add_string(out, operation->field_count > SHOWN_FIELDS ? " ... }" : " }");
}

static void describe(struct buffer *out, const struct question *q)
{
	if (q->kind == RULE_HTTP)
		buffer_printf(out, "%.*s %.*s", QUOTED(q->method), QUOTED(q->target->path));
	else if (q->kind == RULE_OPERATION)
		describe_operation(out, q->operation);
	else if (q->call->is_tool_call)
		buffer_printf(out, "the tool %.*s", QUOTED(q->call->tool));
	else
		buffer_printf(out, "the method %.*s", QUOTED(q->call->method));
}

/* Says so where the name or path is fine, and only the details are not. */
static const char *missing_detail(const struct policy_scope *scope, const struct question *question)
{
	struct question loose = *question;
	loose.any_details = true;
	if (question->kind == RULE_OPERATION || scope_ask(scope, &loose).outcome != OUTCOME_ALLOWED)
		return "";
	return question->kind == RULE_HTTP ? " with this query" : " with these arguments";
}

void scope_decide(const struct policy_scope *scope, struct ruling ruling, const struct question *question,
		  struct policy_decision *decision)
{
	decision_credit(decision, ruling.endpoint, ruling.rule);
	if (ruling.outcome == OUTCOME_ALLOWED) {
		decision_allow(decision,
			       ruling.rule ? SLICE("a rule allows it") : SLICE("the endpoint allows it"));
		return;
	}
	AUTO(buffer_free) struct buffer subject = buffer_with_limit(4 * KIB);
	struct arena *arena = question->arena;
	describe(&subject, question);
	struct slice what = buffer_slice(&subject);
	if (ruling.outcome == OUTCOME_FAILED) {
		decision_deny(decision, arena, "cannot_match",
			      "%.*s cannot be judged: a value holds NUL, an argument's name differs only in "
			      "case, or a glob in the policy is malformed",
			      SLICE_ARGS(what));
		return;
	}
	if (ruling.outcome == OUTCOME_DENIED)
		decision_deny(decision, arena, "deny_rule", "a deny rule matches %.*s", SLICE_ARGS(what));
	else if (!scope->is_routed)
		deny_unrouted(scope, arena, decision);
	else
		decision_deny(decision, arena, "no_matching_rule", "no rule allows %.*s%s", SLICE_ARGS(what),
			      missing_detail(scope, question));
	if (ruling.outcome != OUTCOME_DENIED || !is_foreign_and_enforced(scope, ruling.endpoint))
		scope_soften(scope, decision);
	if (ruling.outcome == OUTCOME_UNMATCHED && !decision->verdict && scope->holdable &&
	    scope->connection->leniency) {
		decision->verdict = POLICY_AUDIT;
		scope->holdable->is_unlisted = true;
	}
}
