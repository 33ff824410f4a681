/* Runs one blocking job at a time on another thread, for an event loop. */
#pragma once

#include "common/base.h"

#include <event2/event.h>

struct worker;

/* `work` runs on the worker's thread, and then `done` on the loop's. NULL on failure. */
struct worker *worker_new(struct event_base *loop, void (*work)(void *), void (*done)(void *), void *context);

/* Waits for a job that is under way, without calling `done`. */
void worker_free(struct worker *worker);

/* Not again until `done` is called. The thread starts with the first job, so this can fail. */
MUST_CHECK bool worker_begin(struct worker *worker);
