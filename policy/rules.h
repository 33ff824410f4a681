/* Whether one endpoint's rules match one thing that a client asks for. */
#pragma once

#include "inspect/target.h"
#include "policy/model.h"

struct question {
	enum rule_kind kind;
	struct arena *arena;

	struct slice method; /* RULE_HTTP */
	const struct target *target;

	const struct graphql_operation *operation; /* RULE_OPERATION; not a persisted one */

	const struct jsonrpc_message *call; /* RULE_CALL */
	bool any_details; /* asks whether it could be allowed with some query or arguments */
};

/* *rule becomes the first that matched or failed. It is NULL where a preset allows. */
enum glob_result rules_allow(const struct policy_endpoint *endpoint, const struct question *question,
			     const struct policy_rule **rule);
enum glob_result rules_deny(const struct policy_endpoint *endpoint, const struct question *question,
			    const struct policy_rule **rule);

enum glob_result rules_ask(const struct policy_endpoint *endpoint, const struct question *question,
			   const struct policy_rule **rule);

/* An empty `wanted` is any method. */
bool rules_match_method(struct slice wanted, struct slice method);

/* `arguments`, with every value (allow) or some value (deny) of an array. */
enum glob_result rules_match_arguments(const struct policy_rule *rule, bool denies,
				       struct json_view arguments);

/* One argument, or one item of an array. */
enum glob_result rules_match_value(const struct policy_matcher *matcher, bool denies, struct json_view value);
