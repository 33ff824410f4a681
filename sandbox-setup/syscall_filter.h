/* The workload's seccomp filter. */
#pragma once

#include "common/error.h"

/* Loads it into the calling thread, which has no_new_privs. *notifier is the listener for the supervisor's
 * calls, or -1 if an outer sandbox holds the only one that the kernel allows.
 * `for_root` also refuses set-id modes, since files left on the host would be root's. */
MUST_CHECK bool syscall_filter_load(bool for_root, int *notifier, struct error *err);
