/* Real DNS, asked only once a request is allowed. Answers are kept for their TTL. Names are absolute: no
 * search domain is tried, as that would ask for a name that no rule allowed.
 * One resolver serves one event loop. */
#pragma once

#include "common/error.h"
#include "common/ip.h"
#include "common/list.h"

#include <event2/event.h>

enum { ADDRESS_SET_MAX = 32 };

/* In the order to try them: the families take turns, IPv4 first. Any past the limit are dropped. */
struct address_set {
	size_t count;
	struct ip items[ADDRESS_SET_MAX];
};

struct lookup {
	struct list node;
	/* Either at least one address, borrowed for the call, or an error. */
	void (*done)(struct lookup *lookup, const struct address_set *addresses, const struct error *err);
};

enum lookup_need {
	LOOKUP_NEEDED,
	LOOKUP_OPTIONAL, /* a failure within the last minute is answer enough */
};

struct resolver;

/* NULL when out of memory. */
struct resolver *resolver_new(struct event_base *base);

/* After every lookup is done or cancelled. */
void resolver_free(struct resolver *resolver);

/* `done` may be called before this returns. Lookups of one name share one query. */
void resolver_lookup(struct resolver *resolver, struct slice name, enum lookup_need need,
		     struct lookup *lookup);

static inline void lookup_cancel(struct lookup *lookup)
{
	list_remove(&lookup->node);
}
