/* The proxy process: workers, and a control loop on which launchers open and close their sandboxes. */
#pragma once

#include "audit/log.h"

#include <jansson.h>

struct server_config {
	struct audit_log *log;
	const json_t *settings; /* for settings_import */
	size_t worker_count;
};

/* Serves the launcher at `control_socket`, which it takes, until that leaves. A failure to start is told to
 * the launcher. Returns whether it started. */
bool server_run(const struct server_config *config, int control_socket);
