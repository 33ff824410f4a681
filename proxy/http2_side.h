/* What the client's and the server's side of HTTP/2 share: nghttp2 on a link, streams as legs, flow control
 * from end to end, and the limits that cut off floods. */
#pragma once

#include "proxy/http2_library.h"
#include "proxy/leg.h"
#include "proxy/link.h"

enum { HTTP2_MAX_STREAMS = 128, HTTP2_FIRST_WINDOW = 256 * 1024 };

struct http2_side;

struct http2_stream {
	struct leg leg;
	struct http2_side *side;
	struct list member, drained;
	int32_t id; /* 0 until a request is submitted */

	struct buffer output; /* waiting for the peer's window */
	size_t budget_share;
	struct arena trailer_arena;
	struct http_fields trailers;
	bool has_sent_head, has_output_ended, is_cut, was_congested;

	bool has_head, has_input_ended, is_paused, is_malformed, expects_no_body;
	size_t field_bytes, unacknowledged, discarded;
	size_t window, received_in_window;
};

/* What differs between the two sides. */
struct http2_role {
	bool faces_client;
	size_t max_head;
	const struct leg_ops *leg_ops;
	/* Facing the client only: gives a new stream its exchange. */
	bool (*begin)(struct http2_stream *stream);
	/* The number of streams or the peer's limits have changed. Optional. */
	void (*changed)(struct http2_side *side);
	/* The peer is cut off for what it sent. Optional. */
	void (*cut_off)(struct http2_side *side, const char *cause);
	/* Runs at the end of the turn in which the side was closed. */
	void (*destroy)(struct http2_side *side);
};

struct http2_side {
	const struct http2_role *role;
	struct loop *loop;
	struct budget *budget;
	struct link *link; /* NULL once closed */
	nghttp2_session *session;
	struct list streams, drained;
	size_t stream_count;
	struct http2_stream *latest; /* to be looked up, as each field of a head asks again */
	struct task pump;
	unsigned continuations;
	unsigned wasted_streams;
	uint64_t wasted_since_ms;
	/* Why it is to be closed at the end of this turn. nghttp2 has failed, and may then only be deleted.
	 */
	const char *abandoned;
};

/* Takes the link only on success. */
MUST_CHECK bool http2_side_start(struct http2_side *side, const struct http2_role *role, struct link *link);

/* Says goodbye, and loses every stream. */
void http2_side_close(struct http2_side *side, enum leg_loss loss, const char *cause);

static inline struct http2_stream *http2_stream_of(struct leg *leg)
{
	return CONTAINER_OF(leg, struct http2_stream, leg);
}

static inline nghttp2_nv http2_pair(struct slice name, struct slice value)
{
	return (nghttp2_nv){ (uint8_t *)name.at, (uint8_t *)value.at, name.len, value.len,
			     NGHTTP2_NV_FLAG_NONE };
}

/* NULL when out of memory. */
struct http2_stream *http2_stream_new(struct http2_side *side);
void http2_stream_free(struct http2_stream *stream);
void http2_stream_resume(struct http2_stream *stream);
void http2_stream_reset(struct http2_stream *stream, uint32_t code);

/* Sends a request or a response, led by these pseudo-headers. A failure closes the side. */
void http2_stream_send_head(struct http2_stream *stream, const struct http_field *pseudo, size_t pseudo_count,
			    const struct http_message *head);

/* Members of leg_ops */
void http2_stream_send_data(struct leg *leg, struct slice data);
void http2_stream_send_end(struct leg *leg, const struct http_fields *trailers);
bool http2_stream_is_congested(struct leg *leg);
void http2_stream_pause(struct leg *leg, bool paused);

/* Between http2_side.c, http2_stream.c and http2_fields.c */

void http2_side_abandon(struct http2_side *side, const char *cause);
void http2_stream_receive(struct http2_stream *stream, struct slice data);
int http2_stream_write_frame(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
			     size_t len, nghttp2_data_source *source, void *argument);

/* Add a received field to the stream's head or trailers; then complete them. */
MUST_CHECK bool http2_fields_add(struct http2_stream *stream, struct slice name, struct slice value,
				 struct error *err);
MUST_CHECK bool http2_fields_settle(struct http2_stream *stream, bool ends_stream, struct error *err);
