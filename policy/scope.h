/* The endpoints that have a say in one request, and their joint answer to a question. */
#pragma once

#include "policy/decision.h"
#include "policy/rules.h"

struct scoped_endpoint {
	const struct policy_endpoint *endpoint;
	bool fits;   /* its route does */
	bool allows; /* its allow rules count. Its deny rules always do. */
};

struct policy_scope {
	const struct policy_connection *connection;
	const struct http_message *message;
	struct target target;

	const struct policy_endpoint *chosen; /* NULL where nothing is inspected */
	enum protocol protocol;
	bool audits, is_routed;
	/* Set while a request is being judged. What follows an upgrade cannot wait for a reviewer. */
	struct policy_request *holdable;
	struct policy_decision unlisted; /* as in a connection */

	/* The last question that no rule allowed, for policy_nearest_rule. Its arena is NULL if there is
	 * none. */
	struct question unanswered;

	size_t count;
	struct scoped_endpoint endpoints[]; /* those of one source are adjacent */
};

/* Fills in the rest of a scope that has its connection, message and target, and room for the connection's
 * endpoints. False if it has denied the request. */
MUST_CHECK bool scope_choose(struct policy_scope *scope, struct policy_request *request, struct arena *arena);

/* From worst to best. */
enum outcome { OUTCOME_FAILED, OUTCOME_DENIED, OUTCOME_UNMATCHED, OUTCOME_ALLOWED };

struct ruling {
	enum outcome outcome;
	const struct policy_endpoint *endpoint;
	const struct policy_rule *rule;
};

/* FAILED, DENIED, or else ALLOWED. */
struct ruling scope_ask_denials(const struct policy_scope *scope, const struct question *question);

/* Deny rules first, then any one allow rule of the chosen protocol. */
struct ruling scope_ask(const struct policy_scope *scope, const struct question *question);

static inline struct question scope_http_question(const struct policy_scope *scope, struct slice method,
						  struct arena *arena)
{
	return (struct question){ RULE_HTTP, arena, .method = method, .target = &scope->target };
}

/* Turns a ruling into a decision, under the scope's enforcement. */
void scope_decide(const struct policy_scope *scope, struct ruling ruling, const struct question *question,
		  struct policy_decision *decision);

/* Denies, or under `enforcement: audit` only notes, the denial that *decision holds. */
static inline void scope_soften(const struct policy_scope *scope, struct policy_decision *decision)
{
	decision->verdict = scope->audits ? POLICY_AUDIT : POLICY_DENY;
}

/* Keeps the stricter of two decisions, and of equals the earlier. True if that is `next`. */
static inline bool decision_tighten(struct policy_decision *decision, const struct policy_decision *next)
{
	bool is_stricter =
		decision->verdict && next->verdict != POLICY_ALLOW && next->verdict != decision->verdict;
	if (is_stricter)
		*decision = *next;
	return is_stricter;
}

/* The protocols that have bodies to judge. */

struct operation_verdict {
	struct policy_decision *decision; /* its layer is kept */
	struct slice *type, *name;
	struct question *unanswered; /* may be NULL */
};

void scope_judge_operations(const struct policy_scope *scope, const struct graphql_request *facts,
			    struct arena *arena, struct operation_verdict out);
void scope_judge_graphql(struct policy_request *request, struct slice body, struct arena *arena);
void scope_judge_rpc(struct policy_request *request, struct slice body, struct arena *arena);

/* The same for a parser's failure, which may be for want of memory. */
bool request_unreadable(struct policy_request *request, struct arena *arena, const char *code,
			const struct error *err);

/* Runs the middlewares on *text, which they may replace. `unreadable` is NULL, or says why the text is not
 * what the server would read. False if one has denied. */
MUST_CHECK bool middleware_run(const struct policy_connection *connection, struct slice *text,
			       const char *unreadable, struct arena *arena, struct policy_decision *decision);

/* What may follow the upgrade that this request asks for. */
enum policy_stream upgrade_stream(const struct policy_scope *scope, struct arena *arena);
