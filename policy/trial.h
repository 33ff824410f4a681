/* Traffic that is only imagined. It goes through the same parsers and evaluator as the real thing. */
#pragma once

#include "common/buffer.h"
#include "policy/policy.h"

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

	bool has_bytes; /* then bytes that are not HTTP; after a WebSocket upgrade, a binary message */
};

struct trial_result {
	struct policy_decision decision;
	const struct conf_node *nearest_rule;
	struct slice upstream_target; /* of a request that goes through */
	bool body_replaced;
	struct slice body;
	const struct policy_credentials *credentials; /* of a request that goes through; else NULL */
	bool is_asked;                                /* an `ask` rule holds it */
};

/* The result borrows from the arena and the policy. */
void trial_run(const struct policy *policy, const struct trial *trial, bool explains, struct arena *arena,
	       struct trial_result *result);

/* The same on a connection that is already judged. */
void trial_run_on(const struct policy_connection *connection, const struct trial *trial, bool explains,
		  struct arena *arena, struct trial_result *result);

/* The JSON object from which `policy check --batch` would read this trial. */
void trial_write_input(const struct trial *trial, struct buffer *out);

/* One line of JSON. */
void trial_write_json(const struct trial_result *result, struct buffer *out);

#define TRIAL_MEMORY (1024 * MIB)
