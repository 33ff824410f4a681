/* What a reviewer sees and does. Each call asks the running proxies and the caller's database anew, and may
 * block for a moment. Use a review on one thread at a time. Results are new values, or NULL on failure.
 * Times are seconds since 1970. Any text may come from the workload: it holds no control character, but must
 * still be shown as text.
 *
 * A suggestion:
 *   {"id", "kind": "suggestion" | "proposal" (by the agent, with its "intent"),
 *    "status": "pending" | "approved" | "rejected" | "muted",
 *    "summary": "GET /repos/o/r/issues", "binary", "host", "port", "count", "first", "last", "uid",
 *    "sandboxes": [{"name", "id", "running"}], "file" (the policy's, if there is one),
 *    "workload" (of a remote sandbox),
 *    "samples": [{"id" (the decision's), "time", "request", "reason", "arguments" (of a tool)}],
 *    "risks": [{"code", "text"}], "entry" (the rule, as the policy language has it)}
 * A hold is the same, with a count of one and one sample, which may also have a "query" and a "body":
 *   {"id", "kind": "hold", "status": "pending", "cause": "rule" | "unlisted" | "ceiling", "deadline",
 *    "on_timeout": "deny" | "allow" | "escalate", "escalated", ...}
 * A decision:
 *   {"id", "action": "approve" | "reject" | "mute" | "undo", "subject" (the id that was decided), "summary",
 *    "host", "binary", "time", "uid", "user" (who decided), and where they apply "scope", "expires",
 * "reason", "diff", "file", "workload", "entry", "sandboxes", "automatic" (in place of a user: why),
 * "undone"} */
#pragma once

#include "common/error.h"

#include <jansson.h>

struct review;

/* `daemon` is as for proxies_list, and borrowed. Nothing is opened yet. NULL when out of memory. */
struct review *review_new(const char *daemon);
void review_free(struct review *review);
DEFINE_CLEANUP(struct review *, review_free)

/* An array: holds, oldest first, then suggestions, most recent first. Only pending ones unless `all`. */
json_t *review_list(struct review *review, bool all, struct error *err);

/* One item, with its latest sample's lineage under "why" (review/why.h), and the ways to approve it.
 *
 *   "choices": [{"scope": "once" | "sandbox" | "policy", "diff" (unified; empty for once), "token"},
 *               {"scope", "obstacle": why not}] */
json_t *review_show(struct review *review, const char *id, struct error *err);

struct review_approval {
	const char *scope; /* NULL: once for a hold; else the sandbox if it runs; else the policy */
	const char *token; /* if not NULL, it fails unless this choice is still exactly what was shown */
	uint64_t seconds;  /* until the rule expires; 0 for never */
};

/* These return the decision, once it holds for the sandboxes' traffic. `reason` may be NULL; the agent can
 * read it. What is rejected comes back when it is denied again, and what is muted does not. */
json_t *review_approve(struct review *review, const char *id, struct review_approval approval,
		       struct error *err);
json_t *review_reject(struct review *review, const char *id, const char *reason, struct error *err);
json_t *review_mute(struct review *review, const char *id, const char *reason, struct error *err);

/* `id` is a decision's, or a suggestion's for its latest decision. */
json_t *review_undo(struct review *review, const char *id, struct error *err);

/* An array of at most `count` decisions, newest first. */
json_t *review_history(struct review *review, size_t count, struct error *err);
