/* The private directory of one container, under Postern's state. The launcher, the runtime and the keeper
 * meet there, and it is the bundle that runc is given. It holds no secret. */
#pragma once

#include "common/error.h"

#include <limits.h>

/* Names it to the runtime, through the container's environment or the runtime's own. */
#define BERTH_VARIABLE "POSTERN_LAUNCHER"

/* A setting that no kernel has. An engine is given it and only Postern's runtime takes it out, so the
 * container starts under no other. */
#define BERTH_SYSCTL "net.needs_posterns_runtime"

/* Sockets */
#define BERTH_LAUNCHER "launcher"
#define BERTH_ROOT "root" /* the launcher lends the container's root to whoever connects */
#define BERTH_HOOK "hook"
#define BERTH_SECCOMP "seccomp"
/* What the launcher adds to the environment, for commands that are added later. */
#define BERTH_VARIABLES "variables.json"

/* Under this name, the executable is `postern runtime`. */
#define BERTH_RUNTIME_NAME "postern-runtime"

struct berth_path {
	char text[PATH_MAX];
};

struct berth {
	struct berth_path path;
	int fd; /* locked while the launcher lives */
};

/* Also removes those of launchers that were killed. Close it even after a failure. */
MUST_CHECK bool berth_open(struct berth *berth, struct error *err);
void berth_close(struct berth *berth);

void berth_remove(const char *berth);

/* Empty if it is too long. */
struct berth_path berth_file(const char *berth, const char *name);

/* Makes the link BERTH_RUNTIME_NAME, beside the berth, which outlasts it. */
MUST_CHECK bool berth_link_runtime(const struct berth *berth, struct berth_path *link, struct error *err);

/* Borrows the root of the container that this process launched. -1 if it launched none. */
int berth_borrow_root(pid_t launcher);
