/* Two policies at once: a sandbox's own, and the organisation's ceiling, which may be absent. Traffic must
 * pass both, so each answer here is the sandbox's own, narrowed by the ceiling's. */
#pragma once

#include "policy/policy.h"

struct access {
	struct policy_connection own; /* narrowed */
	const struct policy_connection *ceiling;
};

void access_judge(const struct policy *own, const struct policy *ceiling, const struct program *program,
		  struct slice host, uint16_t port, struct arena *arena, struct access *out);

/* As address_check. */
const struct address_refusal *access_check_address(const struct access *access, const struct ip *address);

struct judgement {
	struct policy_request own; /* narrowed, once nothing is left to decide */
	struct policy_request *ceiling;
	size_t body_limit; /* not zero: call judgement_add_body */
	/* As they were before narrowing */
	enum policy_stream own_stream;
	bool own_filters_tools;
};

/* These follow their counterparts in policy.h. */
void judgement_begin(struct judgement *judgement, const struct access *access,
		     const struct http_message *request, struct arena *arena);
void judgement_add_body(struct judgement *judgement, struct slice body, struct arena *arena);
bool judgement_lists_tool(const struct judgement *judgement, struct slice name);
void judgement_on_message(const struct judgement *judgement, bool is_text, struct slice payload,
			  struct arena *scratch, struct policy_message *out);
void judgement_on_stream(const struct judgement *judgement, struct arena *scratch,
			 struct policy_decision *out);
