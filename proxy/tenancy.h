/* A tenant's share of one worker. All but tenancy_init is for that thread alone. */
#pragma once

#include "proxy/pool.h"
#include "proxy/worker.h"

struct tenant;

/* Something under way, to be judged again when the rules change. Remove its node to stop watching. */
struct watcher {
	struct list node;
	void (*reload)(struct watcher *watcher);
};

struct tenancy {
	struct tenant *tenant;
	struct worker *worker;
	struct rulebook *rulebook;
	struct list watchers;
	struct link_group links;
	struct pool pool;
	size_t connection_count;
	struct call *latest_call; /* while a connection holds it */

	/* The tenant posts these. */
	struct task adopt, close;
	_Atomic uint64_t adopted; /* the latest of the tenant's changes that holds here */

	bool is_draining, is_closing;
	struct task settle;
	struct event *grace_timer;
	unsigned grace_ticks;
	uint64_t bytes_sent_at_tick;
};

void tenancy_init(struct tenancy *tenancy, struct tenant *tenant, struct worker *worker);

void tenancy_watch(struct tenancy *tenancy, struct watcher *watcher, void (*reload)(struct watcher *watcher));

/* When its last connection has gone. */
void tenancy_emptied(struct tenancy *tenancy);

/* The sandbox's part of a record. */
struct audit_subject tenancy_subject(const struct tenancy *tenancy);

static inline const struct limits *tenancy_limits(const struct tenancy *tenancy)
{
	return &tenancy->rulebook->settings->limits;
}

static inline struct tls *tenancy_tls(const struct tenancy *tenancy)
{
	return tenancy->rulebook->settings->tls;
}
