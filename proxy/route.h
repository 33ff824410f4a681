/* From an allowed host to a way there: its addresses, every one checked, or those of a gateway. */
#pragma once

#include "proxy/report.h"

struct route {
	/* Without a way, the report holds the denial or the error. */
	void (*done)(struct route *route, const struct way *way);

	struct lookup lookup;
	struct report *report;
	bool is_plain_http, is_pinned;
	struct event *impatience;
};

/* For the report's connection. `done` may be called before this returns. */
void route_find(struct route *route, struct report *report, bool is_plain_http);

void route_cancel(struct route *route);
