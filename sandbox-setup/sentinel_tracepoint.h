/* What the eBPF program and its loader share. */
#pragma once

#include <linux/types.h>

enum { TRACEPOINT_CALLS = 512, TRACEPOINT_ARGUMENTS = 3, TRACEPOINT_RING_SIZE = 256 * 1024 };

/* The only value of the map `state`. */
struct tracepoint_state {
	__u64 namespace_device, namespace_inode;
	__u32 dropped;
	struct tracepoint_watch {
		__u8 is_watched;
		__u8 path_argument; /* from 1; 0 for none */
	} calls[TRACEPOINT_CALLS];
};

struct tracepoint_record {
	__u64 arguments[TRACEPOINT_ARGUMENTS];
	__u32 call, error, pid;
	char command[16], path[200];
};
