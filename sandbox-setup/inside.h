/* Paths as the workload sees them, followed from outside. `root` is the sandbox's root directory. */
#pragma once

#include "common/slice.h"

#include <limits.h>

/* Like open. A path through any symbolic link fails. */
int inside_open(int root, const char *path, int flags);

/* Whether the file is on a mount that the workload may write. True when in doubt. */
bool inside_is_writable(int fd);

enum inside_path {
	INSIDE_CHANGEABLE, /* the workload can change what it leads to; also when in doubt */
	INSIDE_FIXED,      /* it will always lead to the same read-only file, or always to none */
};

/* Follows an absolute path. `resolved` gets it without symbolic links, or is empty if it leads nowhere. */
enum inside_path inside_resolve(int root, struct slice path, char resolved[PATH_MAX]);
