/* One sandbox, as the proxy knows it. Nothing in it is shared with another. */
#pragma once

#include "audit/summary.h"
#include "credstore/keyring.h"
#include "policy/policy.h"
#include "proxy/authority.h"
#include "proxy/pool.h"
#include "proxy/redirects.h"
#include "proxy/worker.h"

enum { TENANT_MAX_CONNECTIONS = 8192, TENANT_MAX_REQUESTS = 8192 };

struct tenant;

/* A tenant's share of one worker, used only on that thread. */
struct tenancy {
	struct tenant *tenant;
	struct worker *worker;
	struct link_group links;
	struct pool pool;
	size_t connection_count;

	bool is_closing;
	struct task close, settle;
	struct event *grace_timer;
	unsigned grace_ticks;
	uint64_t bytes_sent_at_tick;
};

struct tenant {
	const struct workforce *workforce;
	char *name;
	struct policy *policy;
	struct keyring *keyring; /* NULL without credentials */
	struct authority *authority;
	struct summary summary;
	struct redirects redirects;
	_Atomic size_t connection_count, request_count;

	/* The supervisor's packets are read on one worker, which keeps the connections while it can. */
	struct tenancy *home;
	int handoff_socket;
	struct event *handoff_event;
	struct task open, close;

	struct loop *control_loop;
	struct event *broker_event;
	struct task *closed;
	_Atomic size_t open_tenancies;
	struct tenancy tenancies[];
};

struct tenant_terms {
	const char *name;
	const json_t *policy, *credentials;
	struct slice key;                  /* from which the CA and the placeholders derive */
	int handoff_socket, broker_socket; /* taken, even on failure; the second may be -1 */
};

/* These three are called on `control_loop`. */
struct tenant *tenant_open(const struct workforce *workforce, struct loop *control_loop,
			   struct tenant_terms *terms, struct error *err);

/* Lets what the sandbox had already sent go through. Posts `closed` once its last record is in the log. */
void tenant_close(struct tenant *tenant, struct task *closed);

/* After `closed`. */
void tenant_free(struct tenant *tenant);

/* For connections, when the last one of a tenancy has gone. */
void tenancy_emptied(struct tenancy *tenancy);
