/* What the client's and the server's side of HTTP/1.1 share: bodies, upgraded streams and backpressure. */
#pragma once

#include "inspect/http1.h"
#include "proxy/leg.h"
#include "proxy/link.h"

struct http1_side {
	struct leg leg;
	struct link *link; /* NULL once closed */
	struct http1_reader reader;
	enum { HTTP1_AT_HEAD, HTTP1_IN_BODY, HTTP1_UPGRADED, HTTP1_RECEIVED, HTTP1_BROKEN } receiving;
	bool is_upgraded, sends_chunks, has_sent_all;
	struct task destroy;
};

static inline struct http1_side *http1_side_of(struct leg *leg)
{
	return CONTAINER_OF(leg, struct http1_side, leg);
}

/* Members of leg_ops */
void http1_side_send_data(struct leg *leg, struct slice data);
void http1_side_send_end(struct leg *leg, const struct http_fields *trailers);
bool http1_side_is_congested(struct leg *leg);
void http1_side_pause(struct leg *leg, bool paused);

/* A member of link_handler, whose owner is the side. */
void http1_side_drained(struct link *link);

/* From here on, both directions carry bytes without framing. */
void http1_side_upgrade(struct http1_side *side);

/* Passes the body, or the upgraded stream, to the exchange for as long as there is one. */
void http1_side_receive(struct http1_side *side, struct slice *in);

/* The peer has finished sending. Returns whether that completes what was being received. */
bool http1_side_receive_end(struct http1_side *side);

/* Closes the link, and runs `destroy` at the end of the turn. */
void http1_side_close(struct http1_side *side, enum link_ending ending);
