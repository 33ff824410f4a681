/* Runs one blocking job at a time on another thread, for an event loop. */
#pragma once

#include "common/base.h"

#include <event2/event.h>

struct background;

/* `work` runs on that thread, and then `done` on the loop's. NULL on failure. */
struct background *background_new(struct event_base *loop, void (*work)(void *), void (*done)(void *),
				  void *context);

/* Waits for a job that is under way, without calling `done`. */
void background_free(struct background *background);

/* Not again until `done` is called. The thread starts with the first job, so this can fail. */
MUST_CHECK bool background_begin(struct background *background);
