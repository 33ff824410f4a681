/* Loads sentinel_tracepoint.bpf.c, which needs root, and turns what it sees into events. */
#pragma once

#include "common/error.h"
#include "sandbox-setup/sentinel_event.h"

#include <event2/event.h>

struct sentinel_ebpf;

/* `variety` is for sentinel_limiter_admits. */
typedef void sentinel_ebpf_listener(void *context, const struct sentinel_event *event, unsigned variety);

/* Watches the pid namespace of `init`, and nothing else. */
struct sentinel_ebpf *sentinel_ebpf_new(struct event_base *loop, pid_t init, sentinel_ebpf_listener *listener,
					void *context, struct error *err);
void sentinel_ebpf_free(struct sentinel_ebpf *ebpf);
DEFINE_CLEANUP(struct sentinel_ebpf *, sentinel_ebpf_free)

/* Reads what is waiting, as the loop does by itself. */
void sentinel_ebpf_read(struct sentinel_ebpf *ebpf);

/* How many events the kernel had no room for. */
uint32_t sentinel_ebpf_dropped(const struct sentinel_ebpf *ebpf);
