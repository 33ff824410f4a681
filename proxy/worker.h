/* A thread that serves connections, and what it keeps for all sandboxes. */
#pragma once

#include "audit/log.h"
#include "audit/metrics.h"
#include "dnspin/resolver.h"
#include "proxy/loop.h"

struct worker {
	struct loop loop;
	struct resolver *resolver;
	_Atomic size_t connection_count;

	struct audit_log *log;
	struct buffer batch;
	struct event *batch_timer;
	struct task write_batch;
	bool log_is_behind; /* the batch cannot be written yet, so nothing may be allowed */
	struct metrics metrics;

	pthread_t thread;
	struct task stop;
};

/* All that the sandboxes of one proxy share. */
struct workforce {
	struct audit_log *log;

	struct worker *workers;
	size_t count;
};

/* How many this process may run on. */
size_t workforce_processors(void);

/* Starts `count` threads. After a failure, still call workforce_stop. */
MUST_CHECK bool workforce_start(struct workforce *workforce, size_t count, struct error *err);

/* After the last sandbox has closed. */
void workforce_stop(struct workforce *workforce);

/* Records are written in batches, well within 100 ms. */
void worker_log(struct worker *worker, const struct audit_record *record);
void worker_flush_log(struct worker *worker);
