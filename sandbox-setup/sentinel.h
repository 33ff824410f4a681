/* The supervisor's part of the sentinel: it notices what the workload attempts, and tells the proxy, which
 * keeps the score (proxy/sentry.h). It only observes: whatever it sees has been refused already. */
#pragma once

#include "dnspin/names.h"
#include "sandbox-setup/outbox.h"
#include "sandbox-setup/process.h"
#include "sandbox-setup/sentinel_event.h"

#include <linux/seccomp.h>

struct sentinel_options {
	bool is_required; /* the sandbox does not run unwatched */
	bool uses_ebpf;
	pid_t init;
};

struct sentinel;

/* Borrows its arguments. NULL on failure. */
struct sentinel *sentinel_new(struct event_base *loop, struct names *names, struct outbox *outbox);
void sentinel_free(struct sentinel *sentinel);

/* Borrows a CAPTURE_ICMP socket. */
MUST_CHECK bool sentinel_watch_datagrams(struct sentinel *sentinel, int socket);

/* Adds what the kernel's tracepoints see in init's pid namespace. */
MUST_CHECK bool sentinel_watch_kernel(struct sentinel *sentinel, pid_t init, struct error *err);

/* In these, the caller is stopped in its system call. */
void sentinel_note_start(struct sentinel *sentinel, const struct process *process);
/* Returns the errno that the call must fail with. */
int sentinel_note_refusal(struct sentinel *sentinel, const struct seccomp_notif *request);

/* For a workload that has no init of ours to make the heartbeat's call. */
void sentinel_note_heartbeat(struct sentinel *sentinel);

/* The sandbox's last process has ended. Sends what is still unread, once. */
void sentinel_note_end(struct sentinel *sentinel);

/* For init: makes the heartbeat's refused call for ever, on a thread, as the call waits for the supervisor.
 */
void sentinel_start_heartbeat(void);
