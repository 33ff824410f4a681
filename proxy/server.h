/* The proxy process: workers for the traffic, and a control loop on which launchers open their sandboxes and
 * commands steer them. One launcher's own proxy and the shared one differ only in this configuration. */
#pragma once

#include "proxy/rulebook.h"
#include "proxy/worker.h"

enum { SERVER_KEY_SIZE = 32, SERVER_LISTENERS = 2 };

struct server_config {
	struct audit_log *log;
	size_t worker_count;
	/* What settings_import takes, and beside it, all optional: "admins", "reviewers" and "users" (lists
	 * of group ids), "sandboxes_per_user", "drain_seconds", "files" (which launchers are told
	 * of) and "credentials" (grants.h). */
	json_t *settings;
	json_t *approvals;            /* standing.h; may be NULL */
	uint8_t key[SERVER_KEY_SIZE]; /* every sandbox's CA and placeholders derive from it */

	const char *socket_path; /* a shared proxy's, to say where it is ready */
	const char *metrics;     /* the address of the monitor; may be NULL */
	bool metrics_is_optional;

	/* Descriptors, or -1; the server takes them all. */
	int listeners[SERVER_LISTENERS];
	int *remote_listener; /* may be NULL */
	int launcher;         /* the only one: the server ends when it leaves */
	int porter;           /* see control.h */
	int grants;           /* also to the porter, which answers for granted credentials */
	int news;             /* to the porter, for its clerk; what it has no room for is dropped */
	int notify;           /* systemd's */
};

struct server {
	struct server_config *config;
	struct loop loop;
	struct workforce workforce;
	struct settings *settings;
	struct monitor *monitor;
	struct remote *remote;    /* NULL without a listener */
	json_t *undone_approvals; /* standing.h */
	struct list peers, leases;
	uint64_t network; /* the cookie of its network namespace */

	struct event *listener_events[SERVER_LISTENERS], *daemon_events[4];
	bool is_draining, has_failed;
	uint64_t drain_ends_ms;
	struct event *drain_timer;
};

/* Until its launcher leaves, or SIGTERM has drained it. A launcher is also told of a failure to start. */
MUST_CHECK bool server_run(struct server_config *config, struct error *err);

static inline bool server_is_shared(const struct server *server)
{
	return server->config->launcher < 0;
}

/* When a peer or a lease has gone. */
void server_check_end(struct server *server);
