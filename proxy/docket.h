/* What one sandbox has for a reviewer: suggestions, and the requests that wait. Workers add to it, and the
 * control loop decides (desk.h). Any thread may call. Items are as review/review.h describes them. */
#pragma once

#include "audit/record.h"
#include "policy/draft.h"
#include "proxy/loop.h"

/* In these two, zero is "not written". */
enum proposal_mode { PROPOSALS_DEFAULT, PROPOSALS_OFF, PROPOSALS_MANUAL, PROPOSALS_AUTO };
enum timeout_action { TIMEOUT_DEFAULT, TIMEOUT_DENY, TIMEOUT_ALLOW, TIMEOUT_ESCALATE };

/* The launcher's wishes. They never change. */
struct docket_terms {
	enum policy_leniency leniency;
	enum proposal_mode proposals;
	enum timeout_action on_timeout;
	json_int_t hold_seconds, most_holds;
	json_int_t auto_after, auto_seconds;
	const char *file;          /* the policy's; may be empty */
	const char *workload;      /* NULL unless the sandbox is remote */
	const char *boundary_file; /* may be NULL */
};

/* A request that waits: for its own verdict, or without an `item`, for a proposal's. */
struct hold {
	struct list node;
	struct loop *loop;
	struct task wake; /* posted once, when it is released */
	json_t *item;
	char suggestion[DRAFT_ID_SIZE];

	/* Read these after `wake`. */
	const char *code; /* NULL if it is approved */
	char reason[400];
};

struct docket {
	struct docket_terms terms;
	uid_t uid;
	struct loop *control_loop;
	struct task attention; /* posted when there is news or something to decide */

	pthread_mutex_t lock;
	json_t *suggestions, *changed; /* by id */
	json_t *crowding;              /* how many each program has for each host and port */
	json_t *denials;
	size_t proposal_count, dropped;
	struct list holds;
};

/* Set the first four members beforehand. */
MUST_CHECK bool docket_init(struct docket *docket);
void docket_free(struct docket *docket);

static inline bool docket_takes_proposals(const struct docket *docket)
{
	return docket->terms.proposals >= PROPOSALS_MANUAL;
}

struct keyring;

/* A new pending item of no count. `entry` may be NULL; `code` is that of the decision behind it, or empty. */
json_t *docket_item(const struct docket *docket, const char *kind, json_t *entry, const char *code,
		    const struct keyring *keyring);

/* NULL when out of memory. */
json_t *docket_sample(const struct audit_record *record, struct slice arguments);

/* Counts one more need of `entry`. Takes `sample`. What is learned has gone through. */
void docket_suggest(struct docket *docket, json_t *entry, json_t *sample, const struct keyring *keyring,
		    bool is_learned);

/* Takes `item`, and writes its id. False at the limit. */
MUST_CHECK bool docket_propose(struct docket *docket, json_t *item, char id[DRAFT_ID_SIZE]);

/* A copy, or NULL. */
json_t *docket_find(struct docket *docket, const char *id);

/* False at the limit; and for one without an item, if its proposal is not pending. */
MUST_CHECK bool docket_add_hold(struct docket *docket, struct hold *hold);

/* On the hold's own loop. Afterwards it will not be woken. */
void docket_remove_hold(struct docket *docket, struct hold *hold);

/* The latest denials, for policy.local: lines, newest first. */
void docket_note_denial(struct docket *docket, const struct audit_record *record);
json_t *docket_denials(struct docket *docket, size_t count);

/* For the control loop */

/* Copies of the holds, or of the suggestions that pass `wanted`, which may be NULL. */
json_t *docket_holds(struct docket *docket);
json_t *docket_suggestions(struct docket *docket, bool (*wanted)(const json_t *item));

/* Copies of the suggestions that have changed since the last call. */
json_t *docket_take_changes(struct docket *docket);
bool docket_has_changes(struct docket *docket);

/* Sets members of a hold or suggestion. Takes `members`. */
void docket_update(struct docket *docket, const char *id, json_t *members);

/* Wakes the hold with this id, or all that wait on this suggestion; with NULL, all. Returns whether any was
 * there. `code` is a constant, or NULL to let them through. */
bool docket_release(struct docket *docket, const char *id, const char *code, const char *reason);

/* Wakes only those that wait for this proposal. */
void docket_wake_proposers(struct docket *docket, const char *id);
