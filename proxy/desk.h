/* Where a sandbox's docket is decided, on the control loop: by a reviewer, by a timeout, or automatically.
 * An approved rule is one more source of the lease's policy, and no change may take that past a boundary.
 *
 * An order may have "review": the members of struct docket_terms, and "boundary", an exported policy. */
#pragma once

#include "proxy/docket.h"

struct lease;
struct peer;

struct desk {
	struct docket docket;
	json_t *order;           /* which the terms borrow from */
	struct policy *boundary; /* the launcher's; may be NULL */
	json_t *events;          /* that the launcher has yet to hear of */
	json_t *precedents;      /* when people approved each request, for automatic approval */
	uint64_t opened_us;
	int64_t next_expiry;
	struct event *tick;
};

/* Call desk_free even after a failure. */
MUST_CHECK bool desk_open(struct lease *lease, const json_t *order, struct error *err);
void desk_free(struct lease *lease);

/* The last word on a policy that is about to be in force, and that no other thread has seen. */
MUST_CHECK bool desk_admit(struct lease *lease, struct policy *policy, struct error *err);

/* Whether an exported policy loads, and keeps within the boundaries. */
MUST_CHECK bool desk_check_policy(const struct lease *lease, const json_t *exported, struct error *err);

/* A new export, with `entry` as the rule of that approval. NULL on failure. */
json_t *desk_policy_with(const json_t *exported, const json_t *approval, const json_t *entry);

/* For the launcher, with a copy to a shared proxy's porter: {"run", "sandbox", "suggestions" (those that have
 * changed), "events", "dropped"}, or NULL if there is nothing. An event is {"event": "hold" | "escalation" |
 * "proposal" | "decision", "item"}. */
json_t *desk_take_news(struct lease *lease);

/* Takes `news`, which may also be {"finding"}. Does nothing unless the proxy is shared. */
void desk_tell_porter(const struct lease *lease, json_t *news);

/* For a command: {"run", "file", "workload", "items"}. The item `subject` has the "obstacle" that a boundary
 * puts in the way of its approval. */
json_t *desk_describe(struct lease *lease, const char *subject);

/* `message` has a "decision", as review/review.h describes it, and for an approval the "entry" that was
 * shown. The peer is the sandbox's owner, a reviewer or an administrator. */
MUST_CHECK bool desk_decide(struct lease *lease, const struct peer *peer, json_t *message, struct error *err);
