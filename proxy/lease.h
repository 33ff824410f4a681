/* A sandbox on the control loop: whose it is, what it has been told, and who waits to hear that it holds.
 * The launcher is told of every change, and brings it back if the proxy restarts. */
#pragma once

#include "common/packet.h"
#include "proxy/desk.h"
#include "proxy/peer.h"
#include "proxy/tenant.h"

enum frozen { NOT_FROZEN, FROZEN_BY_OWNER, FROZEN_BY_ADMIN };

struct lease {
	struct server *server;
	struct list node;
	struct peer *launcher;        /* NULL once it has left */
	struct remote_client *remote; /* NULL unless it is remote; then `uid` is the proxy's own */
	struct tenant *tenant;
	uid_t uid;
	char id[13];
	json_t *details; /* what the launcher said of it, for lists */
	json_t *policy;  /* as exported */
	json_t *granted; /* for grants.h */
	uint64_t loaded_us, load_duration_us;

	struct desk desk;

	enum frozen frozen;
	bool is_stopping, is_draining, is_closing;
	bool is_ready, is_adopted;
	bool has_news, awaits_note;
	struct list waiters;
	struct task adopted, closed;
	struct task alarm;
	struct deadline retelling;
	json_t *untold_finding; /* for the launcher; may be NULL */
};

/* Answers `ready` once traffic can be served. */
MUST_CHECK bool lease_open(struct peer *launcher, json_t *order, struct packet_fds *fds, struct error *err);

/* Answers `closed`, if the launcher is still there, and frees the lease once its log is complete. */
void lease_close(struct lease *lease);

/* Call it until the lease is gone: it closes once nothing is under way, and its launcher then finds the next
 * proxy. */
void lease_drain(struct lease *lease, bool is_overdue);

/* `policy` replaces the policy files among the sandbox's sources. After a failure the old rules stay. */
MUST_CHECK bool lease_set_policy(struct lease *lease, const json_t *policy, struct error *err);
/* The same with a whole exported policy. */
MUST_CHECK bool lease_reload(struct lease *lease, json_t *policy, struct error *err);
void lease_adopt_settings(struct lease *lease);
void lease_freeze(struct lease *lease, enum frozen frozen);
void lease_stop(struct lease *lease);

/* Sends the launcher a `state`, in its turn. */
void lease_announce(struct lease *lease);

/* Answers `done` once every change so far holds for the traffic and, if needed, the launcher has noted it. */
void lease_await(struct lease *lease, struct peer *peer, bool needs_launcher);

/* The launcher has taken in the last `state`. */
void lease_noted(struct lease *lease);

json_t *lease_describe(struct lease *lease);
