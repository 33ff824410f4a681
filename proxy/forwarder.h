/* The process that holds a sandbox's end of the remote channel. To its launcher it is a shared proxy
 * (control.h), which first says `connected` or `error`, and says `moving` when its replica is draining. It
 * serves one channel, and ends when that and its connections have. */
#pragma once

#include "policy/bundle.h"
#include "proxy/remote_tls.h"

struct remote_options {
	struct policy_strings targets; /* as for remote_target_parse */
	struct remote_tls_files files;
	const char *server_name; /* NULL for each target's host */
};

/* After `delay_ms`, it reads the files and tries each address of each target, from `first_target` on and
 * round. Call it before any thread starts. Returns -1 on failure. */
pid_t forwarder_start(const struct remote_options *options, size_t first_target, unsigned delay_ms,
		      int *control_socket, struct error *err);
