/* The subcommands of `postern policy`, and what they share. */
#pragma once

#include "common/buffer.h"
#include "policy/bundle.h"

int command_policy_check(int argc, char **argv);
int command_policy_batch(void);
int command_policy_set(int argc, char **argv);
int command_policy_status(int argc, char **argv);

void command_policy_report_warnings(const struct policy_bundle *bundle);

/* Traffic that is only imagined. It goes through the same parsers and evaluator as the real thing. */
struct trial {
	struct program program;
	struct slice host;
	uint16_t port;

	bool has_addresses; /* as if the name had resolved to these */
	const struct slice *addresses;
	size_t address_count;

	bool has_request;
	struct slice method, target, body;
	struct http_fields headers; /* Content-Length, and Host if it is absent, are supplied */

	bool has_message; /* a text message after the request's upgrade */
	struct slice message;
};

struct trial_result {
	struct policy_decision decision;
	const struct conf_node *nearest_rule;
	struct slice upstream_target; /* of a request that goes through */
	bool body_replaced;
	struct slice body;
};

/* The result borrows from the arena and the policy. */
void trial_run(const struct policy *policy, const struct trial *trial, bool explains, struct arena *arena,
	       struct trial_result *result);

/* One line of JSON. */
void trial_write_json(const struct trial_result *result, struct buffer *out);

#define TRIAL_MEMORY (1024 * MIB)
