/* A supervisor's word that some process has connected to some host. A process often says the very same many
 * times in a row, and those connections share one call and its ruling. It stays on one worker. */
#pragma once

#include "proxy/ruling.h"
#include "proxy/tenancy.h"
#include "proxy/tracer.h"

struct call {
	unsigned references;
	struct tenancy *tenancy;
	struct slice packet;
	struct program program;
	struct trace trace;
	struct slice host; /* a name, or the text of an address */
	uint16_t port;
	struct ruling *allowance; /* the latest ruling that allowed it; may be NULL */
	struct arena arena;
};

struct call *call_from_packet(struct tenancy *tenancy, struct slice packet, struct error *err);
void call_release(struct call *call);

/* A reference to its ruling by the worker's current rulebook. NULL when out of memory. */
struct ruling *call_ruling(struct call *call);
