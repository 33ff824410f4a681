/* What the sentinel notices, what each thing weighs, and how a supervisor tells its proxy. */
#pragma once

#include "common/buffer.h"

enum { SENTINEL_HEARTBEAT_SECONDS = 2, SENTINEL_MOST_COUNTED = 4, SENTINEL_MAX_TEXT = 256 };

/* What was done. Events are listed and counted by this. */
enum sentinel_kind {
	SENTINEL_START,
	SENTINEL_SYSCALL,
	SENTINEL_CREDENTIAL,
	SENTINEL_DENIAL,
	SENTINEL_UDP,
	SENTINEL_ICMP,
	SENTINEL_FILE,
	SENTINEL_PRIVILEGE,
	SENTINEL_TAMPERING,
	SENTINEL_HEARTBEAT,
	SENTINEL_KINDS,
};

extern const char *const sentinel_kind_names[SENTINEL_KINDS];

/* What it means. Events are weighed and rate-limited by this. */
enum sign {
	SIGN_START,
	SIGN_PROBE,
	SIGN_NESTING,
	SIGN_DEBUGGING,
	SIGN_MOUNT,
	SIGN_INTRUSION,
	SIGN_ESCAPE,
	SIGN_STRAY_CREDENTIAL,
	SIGN_DIVERTED_CREDENTIAL,
	SIGN_DENIAL,
	SIGN_EVASION,
	SIGN_UDP,
	SIGN_ICMP,
	SIGN_FILE,
	SIGN_PRIVILEGE,
	SIGN_TAMPERING,
	SIGN_HEARTBEAT,
	SIGN_FAREWELL, /* the sandbox has ended, and so have its heartbeats */
	SIGNS,
};

extern const struct sign_meaning {
	const char *name;
	enum sentinel_kind kind;
	unsigned weight;
	unsigned most_counted; /* different events at one time; at most SENTINEL_MOST_COUNTED */
} sign_meanings[SIGNS];

struct sentinel_event {
	uint64_t time_us; /* since 1970 */
	enum sign sign;
	bool is_from_ebpf;
	uint32_t pid;               /* as the sandbox numbers it; 0 if unknown */
	struct slice program, what; /* the workload's text; cut to SENTINEL_MAX_TEXT */
};

/* Start with a zeroed one. */
struct sentinel_limiter {
	uint64_t period;
	struct {
		uint64_t varieties;
		unsigned count;
	} signs[SIGNS];
	uint32_t dropped[SENTINEL_KINDS];
};

/* Admits or counts as dropped. The first of each `variety`, from 0 to 63, is admitted in every period, so
 * that a flood of one call cannot hide another. */
MUST_CHECK bool sentinel_limiter_admits(struct sentinel_limiter *limiter, enum sign sign, unsigned variety,
					uint64_t now_ms);

struct sentinel_dispatch {
	uint32_t sequence;
	uint32_t dropped[SENTINEL_KINDS]; /* since the start */
	struct sentinel_event event;
};

void sentinel_dispatch_encode(const struct sentinel_dispatch *dispatch, struct buffer *out);

/* The result borrows from `bytes`. */
MUST_CHECK bool sentinel_dispatch_decode(struct slice bytes, struct sentinel_dispatch *dispatch);
