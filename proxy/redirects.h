/* A sandbox's latest redirects to other hosts, so that a denial can say what led to it. Thread-safe. */
#pragma once

#include "common/arena.h"

#include <pthread.h>

struct redirects {
	pthread_mutex_t lock;
	size_t next;
	struct redirect {
		char *host, *source;
	} latest[16];
};

void redirects_init(struct redirects *redirects);
void redirects_free(struct redirects *redirects);

/* `location` is the response's field; the rest describe its request. */
void redirects_note(struct redirects *redirects, struct slice location, struct slice method,
		    struct slice host, struct slice path);

/* `reason`, followed by the request that was last sent on to `host`, if one was. */
struct slice redirects_explain(struct redirects *redirects, struct slice host, struct slice reason,
			       struct arena *arena);
