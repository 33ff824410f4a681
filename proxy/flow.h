/* One direction of an exchange: a body on its way from one leg to the other, held until it may go, filtered,
 * and paused while its reader is slow. */
#pragma once

#include "inspect/filter.h"
#include "proxy/leg.h"
#include "proxy/loop.h"

/* Sees a body go by, and can neither change nor hold it. */
struct flow_tap {
	void (*see)(struct flow_tap *tap, struct slice data, bool is_last);
};

struct flow {
	struct loop *loop;
	struct leg *from, *to; /* NULL when there is none; without a reader, an open flow drops what comes */
	struct http_message head;
	struct http_fields trailers;
	struct filter *filter;
	struct flow_tap *before_filter, *after_filter; /* borrowed; may be NULL */

	struct buffer held;
	size_t hold_limit; /* the source is paused while more than this waits */
	uint64_t bytes;
	size_t filter_intake; /* since the filter last gave anything back: about what it holds */
	bool is_open;         /* the head has gone on, so the body may follow */
	bool has_ended;       /* the source has delivered everything */
	bool is_finished;     /* and the reader has been sent it */
	bool is_paused, filter_has_more;
};

void flow_init(struct flow *flow, struct loop *loop);
void flow_free(struct flow *flow);

static inline size_t flow_held_bytes(const struct flow *flow)
{
	return buffer_len(&flow->held) + flow->filter_intake;
}

/* Appends a stage. Takes the filter; NULL, from a failed allocation, gives false. */
MUST_CHECK bool flow_add_filter(struct flow *flow, struct filter *filter);

/* Takes in `data`, which may be empty, and passes on all that can go. False when the flow is broken. */
MUST_CHECK bool flow_move(struct flow *flow, struct slice data, struct error *err);
