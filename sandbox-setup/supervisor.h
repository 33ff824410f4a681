/* The supervisor of one sandbox. It runs outside, on threads of its own: it answers DNS, learns which
 * program makes each connection, and hands the connection to the proxy (handoff.h).
 *
 * What it relies on inside the sandbox:
 * - The filter that sends supervisor_calls to the notifier is the last one installed, by the process that
 *   then execs the workload; that exec is the first notification. The filter is loaded with
 *   SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV where the kernel has it.
 * - ptrace, process_vm_writev, pidfd_getfd, PR_SET_MM, io_uring, mounts and new user namespaces are refused.
 * - /proc is the sandbox's own, and read-only.
 * - Whatever the workload cannot write is on a read-only mount, the root directory included. That is how
 *   the supervisor tells what is writable.
 * container/ makes the same hold in a container. */
#pragma once

#include "common/error.h"
#include "common/packet.h"
#include "sandbox-setup/publisher.h"
#include "sandbox-setup/sentinel.h"

#include <sys/syscall.h>

/* These go to the notifier. A program's environment is read at its loader's first such call, which comes
 * before any library is mapped: brk(0) with glibc, and set_tid_address with musl. */
UNUSED static const struct supervisor_call {
	int number;
	bool only_with_zero; /* as the first argument */
} supervisor_calls[] = {
	{ SYS_connect, false },         { SYS_execve, false }, { SYS_execveat, false },
	{ SYS_set_tid_address, false }, { SYS_brk, true },
};

struct supervisor;

struct supervisor_config {
	/* supervisor_start takes all these descriptors, even when it fails. */
	struct packet_fds capture; /* from capture_open */
	int notifier;              /* the filter's listener; -1 if the kernel gave none (EBUSY) */
	int root;                  /* the sandbox's final root directory; O_PATH will do */
	int handoff;               /* to the proxy */

	/* The rest is borrowed for the call. */

	/* Only for a container: a packet socket, borrowed until the end, on which the listeners of further
	 * copies of the filter arrive. As it has no init of ours, the supervisor also makes the heartbeat. */
	const int *further_notifiers;

	/* Each `binaries[].path` of the policy, globs included, but for those that match every program. If
	 * there is one and this machine cannot tell programs apart, supervisor_start fails. */
	const char *const *binaries;
	size_t binary_count;

	const char *hash_cache; /* a file that no sandbox can write, created if need be; NULL for none */

	/* Where the addresses that stand for names come from, as ADDRESS/BITS. NULL for the default. */
	const char *ipv4_range, *ipv6_range;

	struct published_port published[PUBLISHER_MAX_PORTS];
	size_t published_count;

	struct sentinel_options sentinel;
	struct error shortfall; /* set, if it starts with less than was asked for */
};

/* Why this machine cannot tell programs apart, with the fix; NULL if it can. */
const char *supervisor_identity_obstacle(bool has_notifier);

/* Call it before any thread starts, and fork nothing afterwards. Its threads block every signal. The
 * workload's first exec waits for the supervisor by itself, so the two can start in either order. */
struct supervisor *supervisor_start(struct supervisor_config *config, struct error *err);

/* Call it once the sandbox has ended. Hands over what is still queued, closes the handoff socket and frees
 * everything. */
void supervisor_stop(struct supervisor *supervisor);
DEFINE_CLEANUP(struct supervisor *, supervisor_stop)
