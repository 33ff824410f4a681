/* Writing decisions. */
#pragma once

#include "policy/model.h"

/* Arguments for "%.*s" that keep a reason short whatever the workload sent. */
#define QUOTED(slice) SLICE_ARGS(slice_first(slice, 400))

/* `reason` is a constant. */
void decision_allow(struct policy_decision *decision, struct slice reason);

/* Denies. The layer, entry and origin stay as they are. */
PRINTF(4)
void decision_deny(struct policy_decision *decision, struct arena *arena, const char *code,
		   const char *format, ...);
void decision_out_of_memory(struct policy_decision *decision);
/* For a parser's failure: `code`, unless it was memory that failed. */
void decision_unreadable(struct policy_decision *decision, struct arena *arena, const char *code,
			 const struct error *err);

/* Names the endpoint's entry, and the rule or else the endpoint. Either may be NULL. */
void decision_credit(struct policy_decision *decision, const struct policy_endpoint *endpoint,
		     const struct policy_rule *rule);

/* Denies if a middleware or a credential needs the connection's traffic to be read. */
bool connection_may_go_unread(const struct policy_connection *connection, struct arena *arena,
			      struct policy_decision *decision);
