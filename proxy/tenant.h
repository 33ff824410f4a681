/* One sandbox, as the proxy knows it. Nothing in it is shared with another. It is opened, changed and closed
 * on the control loop; its traffic is on the workers. */
#pragma once

#include "audit/summary.h"
#include "credstore/keyring.h"
#include "proxy/authority.h"
#include "proxy/docket.h"
#include "proxy/redirects.h"
#include "proxy/tenancy.h"
#include "proxy/tracer.h"

enum tenant_mode {
	TENANT_RUNNING,
	TENANT_FROZEN,   /* nothing moves */
	TENANT_DRAINING, /* what is under way goes on; new connections wait for the next proxy */
};

/* Where a remote sandbox's connections come from, in place of a supervisor's socket. */
struct inlet {
	struct worker *worker; /* which becomes the tenant's home */
	/* On that worker: after each change, and with NULL when the tenant closes. */
	void (*attach)(struct inlet *inlet, struct tenancy *home);
	/* Whether the supervisor's packets may be held up on their way, or be going to another replica. */
	bool (*is_interrupted)(const struct inlet *inlet);
};

struct tenant {
	const struct workforce *workforce;
	char *name, *labels;
	struct keyring *keyring; /* NULL without credentials */
	struct authority *authority;
	struct docket *docket;
	struct summary summary;
	struct redirects redirects;
	struct usage usage;
	struct tracer tracer;
	struct sentry sentry;

	/* The control loop changes these under the lock, and each tenancy then adopts them. */
	pthread_mutex_t lock;
	struct rulebook *rulebook;
	enum tenant_mode mode;
	uint64_t changes;
	uint64_t changes_announced; /* on the control loop alone */

	/* The supervisor's packets are read on one worker, which keeps the connections while it can. */
	struct tenancy *home;
	struct inlet *inlet;
	int handoff_socket;
	struct event *handoff_event;
	struct task close;

	struct loop *control_loop;
	struct event *broker_event;
	struct task adoption, *adopted, *closed;
	_Atomic size_t open_tenancies;
	struct tenancy tenancies[];
};

struct tenant_terms {
	const char *name;
	uid_t owner;
	const json_t *labels, *credentials; /* may be NULL */
	struct keyring_grants grants;
	struct rulebook *rulebook;
	enum tenant_mode mode;
	struct docket *docket;             /* outlives the tenant */
	struct slice key;                  /* from which the CA and the placeholders derive */
	int handoff_socket, broker_socket; /* taken, even on failure; the second may be -1 */
	struct inlet *inlet;  /* may be NULL; if not, there is neither socket, and it outlives the tenant */
	struct task *adopted; /* runs whenever all changes so far hold on every worker */
	struct sentry_terms sentry;
	struct task *alarm; /* runs for each finding */
};

struct tenant *tenant_open(const struct workforce *workforce, struct loop *control_loop,
			   struct tenant_terms *terms, struct error *err);

/* Replaces the rules, which cuts what they deny, and the mode. */
void tenant_change(struct tenant *tenant, struct rulebook *rulebook, enum tenant_mode mode);

/* Lets what the sandbox had already sent go through. Posts `closed` once its last record is in the log.
 * Change nothing afterwards. */
void tenant_close(struct tenant *tenant, struct task *closed);

/* After `closed`. */
void tenant_free(struct tenant *tenant);

/* For the home tenancy, when it has adopted a change. */
void tenant_watch_supervisor(struct tenant *tenant);
