/* What one sandbox may take of a proxy, so that it cannot starve another. */
#pragma once

#include "common/table.h"
#include "proxy/budget.h"

#include <pthread.h>

struct limits {
	size_t connections;
	size_t requests;            /* and tunnels, under way at once */
	size_t requests_per_second; /* new connections count too */
	size_t buffered_bytes;
	size_t names_per_minute; /* distinct hosts */
};

enum { DEFAULT_CONNECTIONS = 8192, DEFAULT_REQUESTS = 8192, DEFAULT_RATE = 200000, DEFAULT_NAMES = 4096 };
#define DEFAULT_BUFFERED_BYTES (256 * MIB)
#define DEFAULT_LIMITS \
	((struct limits){ DEFAULT_CONNECTIONS, DEFAULT_REQUESTS, DEFAULT_RATE, DEFAULT_BUFFERED_BYTES, \
			  DEFAULT_NAMES })

#define TOO_FAST "the sandbox has reached its limit of %zu requests and connections a second"

/* What it has taken. Shared by all threads. */
struct usage {
	_Atomic size_t connections, requests;
	struct budget budget;
	_Atomic uint64_t rate_window; /* the second, and in the low half how many requests began in it */

	pthread_mutex_t names_lock;
	uint64_t names_minute;
	struct table names;
};

void usage_init(struct usage *usage);
void usage_free(struct usage *usage);

/* Each counts one more, and says whether that is within the limit. */
MUST_CHECK bool usage_admits_request(struct usage *usage, const struct limits *limits, uint64_t now_ms);
MUST_CHECK bool usage_admits_name(struct usage *usage, const struct limits *limits, struct slice name,
				  uint64_t now_ms, struct error *err);
