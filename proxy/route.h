/* From an allowed host to addresses that may be dialled: resolved, and every one checked. */
#pragma once

#include "proxy/report.h"

struct route {
	struct lookup lookup;
	struct report *report;
	/* Without addresses, the report holds the denial or the error. */
	void (*done)(struct route *route, const struct address_set *addresses);
};

/* For the report's connection. `done` may be called before this returns. */
void route_find(struct route *route, struct report *report);

static inline void route_cancel(struct route *route)
{
	lookup_cancel(&route->lookup);
}
