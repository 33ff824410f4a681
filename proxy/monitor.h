/* The listener for /metrics, /healthz and /readyz. It has no authentication, and shows no name of a sandbox,
 * host or user. */
#pragma once

#include "proxy/worker.h"

struct monitor;

struct monitor_status {
	const char *not_ready; /* NULL, or why no sandbox would be taken on; a failed log is noticed anyway */
	size_t sandboxes;
};

struct monitor_options {
	const char *address; /* PORT, which is on 127.0.0.1; IP:PORT; or [IPv6]:PORT */
	/* Its counters, connections and log are read at each request, so it need not have started yet. */
	const struct workforce *workforce;
	/* Called on the loop for each request. It may add to `more` with metrics_write_value. */
	void (*get_status)(void *context, struct monitor_status *status, struct buffer *more);
	void *context;
};

/* Binds at once, so call it before the process is confined. Stop it before the workforce. */
struct monitor *monitor_start(struct event_base *base, const struct monitor_options *options,
			      struct error *err);
void monitor_stop(struct monitor *monitor);
