/* The workload's seccomp filter. */
#pragma once

#include "common/error.h"
#include "sandbox-setup/sentinel_event.h"

#include <linux/seccomp.h>

/* As the first argument of syslog, which has no such action. */
enum { SYSCALL_FILTER_HEARTBEAT = 0x62656174 };

/* A call that the supervisor is told of and then fails with `error`; it never lets one through. Where there
 * is no notifier, the filter fails it. */
struct watched_call {
	const char *name;
	int number;
	enum sign sign;
	int error;
	struct watched_argument {
		uint32_t mask,
			value; /* the kernel reads 32 bits, so the upper half must not get a call past */
	} arguments[3];
};

/* Ends at one without a name. */
extern const struct watched_call watched_calls[];

/* NULL if it is not one of them. */
const struct watched_call *syscall_filter_match(const struct seccomp_data *data);

/* For sentinel_limiter_admits. */
static inline unsigned syscall_filter_variety(const struct watched_call *call)
{
	return (unsigned)(call - watched_calls);
}

/* Loads it into the calling thread, which has no_new_privs. *notifier is the listener for the supervisor's
 * calls, or -1 if an outer sandbox holds the only one that the kernel allows.
 * `for_root` also refuses set-id modes, since files left on the host would be root's. */
MUST_CHECK bool syscall_filter_load(bool for_root, int *notifier, struct error *err);
