/* The proxy's part of the sentinel, for one sandbox: its latest events, its score, and the check that its
 * supervisor still sees. A finding is logged at once, and then passed to the control loop
 * (proxy/quarantine.h). Allowed traffic never comes here. */
#pragma once

#include "audit/record.h"
#include "proxy/loop.h"
#include "proxy/score.h"

#include <jansson.h>

enum { SENTRY_KEPT_EVENTS = 100 }; /* of each kind */

struct tenancy;

/* What a launcher or the proxy's configuration asks for. The stricter holds. */
struct sentry_terms {
	bool quarantines;
	bool is_required; /* tampering quarantines in any case */
};

/* From {"quarantine": BOOLEAN, "required": BOOLEAN}, or NULL. */
struct sentry_terms sentry_terms_import(const json_t *document);

struct finding {
	struct audit_id id;
	const char *code;
	char *reason; /* printable */
	unsigned score;
	bool quarantines, is_by_proxys_terms;
};

struct sentry {
	struct sentry_terms terms;
	struct task *alarm; /* posted to the control loop for each finding */

	pthread_mutex_t lock;
	struct score score;
	struct sentinel_limiter limiter; /* for the events that arise in the proxy */
	struct sentry_shelf {
		uint64_t count;
		uint32_t dropped_by_supervisor;
		struct list events;
	} shelves[SENTINEL_KINDS];
	uint64_t finding_count, pardoned_us;
	uint64_t quiet_until_ms; /* one finding a minute is enough */
	bool is_quarantined;
	struct finding untaken;

	/* On the home worker alone */
	struct tenancy *home;
	struct deadline pulse_check;
	unsigned missed_beats;
	bool has_sequence;
	uint32_t next_sequence;
};

void sentry_init(struct sentry *sentry, struct tenancy *home, struct sentry_terms terms, struct task *alarm);
void sentry_free(struct sentry *sentry);

/* On any worker. */
void sentry_note_denial(struct tenancy *tenancy, const struct audit_record *record);

/* On the home worker: a HANDOFF_EVENT, and the end of the supervisor's packets. */
void sentry_receive(struct sentry *sentry, struct slice dispatch);
void sentry_stop_listening(struct sentry *sentry);

/* The rest is for the control loop. */

/* The caller frees finding->reason. */
MUST_CHECK bool sentry_take_finding(struct sentry *sentry, struct finding *finding);

/* Ends a quarantine, if there is one: what happened until now no longer counts. */
void sentry_pardon(struct sentry *sentry);

/* {score, findings, quarantined}, and if asked {kinds: {KIND: {count, dropped}}, events}, the oldest first.
 */
json_t *sentry_describe(struct sentry *sentry, bool with_events);
