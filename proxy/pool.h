/* One sandbox's connections to HTTP servers on one loop. A connection is reused only for the name, port,
 * protocol and address rule that it was dialled and verified for. */
#pragma once

#include "common/table.h"
#include "policy/ceiling.h"
#include "proxy/dial.h"
#include "proxy/leg.h"
#include "proxy/rulebook.h"

enum pool_protocol {
	POOL_PLAIN_HTTP1,
	POOL_PLAIN_UPGRADE, /* the same, but a gateway must not read it */
	POOL_PLAIN_HTTP2,
	POOL_TLS_HTTP1, /* an upgrade needs it */
	POOL_TLS_ANY,
};

struct pool_destination {
	struct slice host;
	uint16_t port;
	enum pool_protocol protocol;
	const struct access *access; /* of the pool's rulebook */
};

struct origin;

struct pool {
	struct link_group *group;
	const struct rulebook *rulebook; /* borrowed; its owner keeps it current */
	struct table origins;
	struct list idle; /* oldest first */
	size_t idle_count;
};

/* A connection, as the pool sees it. */
struct upstream {
	/* A leg for one more request, or NULL when out of memory. */
	struct leg *(*open)(struct upstream *upstream);
	void (*close)(struct upstream *upstream); /* only while it is idle */
	struct ip address;
	bool has_address;
	const struct gateway *gateway; /* if it leads to one that takes requests in the absolute form */

	struct origin *origin;
	struct list available, idle;
	struct deadline idle_deadline;
};

struct pool_request {
	/* Either a leg on `upstream`, or an error. */
	void (*done)(struct pool_request *request, struct leg *leg, const struct upstream *upstream,
		     const struct error *err);
	struct origin *origin;
	struct list node;
};

void pool_init(struct pool *pool, struct link_group *group);

/* Closes everything. No request may be waiting or under way. */
void pool_close(struct pool *pool);

/* `way` was found by the destination's rules. `done` may be called before this returns. */
void pool_acquire(struct pool *pool, const struct pool_destination *destination, const struct way *way,
		  struct pool_request *request);

/* Does nothing unless the request is waiting. */
void pool_cancel(struct pool_request *request);

/* For upstreams, whenever their state changes. None of these calls back. */
void pool_update(struct upstream *upstream, bool has_room, bool is_idle);
void pool_forget(struct upstream *upstream);
