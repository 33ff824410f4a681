/* An HTTP/2 connection to a server, which the requests of many client connections share. */
#include "proxy/http2_legs.h"
#include "proxy/http2_side.h"
#include "proxy/pool.h"

/* Well short of the last stream id, so that a stream that was granted can always be submitted. */
enum { LAST_STREAM_ID = 1 << 30 };

struct http2_upstream {
	struct http2_side side;
	struct upstream upstream;
};

static struct http2_upstream *self_of(struct http2_side *side)
{
	return CONTAINER_OF(side, struct http2_upstream, side);
}

static bool has_exchanges(const struct http2_side *side)
{
	LIST_EACH (node, &side->streams)
		if (CONTAINER_OF(node, struct http2_stream, member)->leg.exchange)
			return true;
	return false;
}

static void changed(struct http2_side *side)
{
	struct upstream *upstream = &self_of(side)->upstream;
	nghttp2_session *session = side->session;
	if (side->abandoned) {
		pool_forget(upstream);
		return;
	}
	size_t limit = size_min(HTTP2_MAX_STREAMS, nghttp2_session_get_remote_settings(
							   session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS));
	bool has_room = side->stream_count < limit && nghttp2_session_check_request_allowed(session) &&
			nghttp2_session_get_next_stream_id(session) < LAST_STREAM_ID;
	pool_update(upstream, has_room, !has_exchanges(side));
}

static void send_head(struct leg *leg, const struct http_message *request)
{
	struct http2_stream *stream = http2_stream_of(leg);
	const struct http_field pseudo[] = {
		{ SLICE(":method"), request->method },
		{ SLICE(":scheme"), stream->side->link->ssl ? SLICE("https") : SLICE("http") },
		{ SLICE(":authority"), request->authority },
		{ SLICE(":path"), request->target },
	};
	stream->expects_no_body = slice_equal(request->method, SLICE("HEAD"));
	http2_stream_send_head(stream, pseudo, COUNT_OF(pseudo), request);
	changed(stream->side);
}

static void release(struct leg *leg)
{
	struct http2_stream *stream = http2_stream_of(leg);
	struct http2_side *side = stream->side;
	if (!stream->id)
		http2_stream_free(stream);
	else if (!stream->has_output_ended || !stream->has_input_ended)
		http2_stream_reset(stream, NGHTTP2_CANCEL);
	changed(side);
}

static struct leg *open_leg(struct upstream *upstream)
{
	struct http2_stream *stream =
		http2_stream_new(&CONTAINER_OF(upstream, struct http2_upstream, upstream)->side);
	return stream ? &stream->leg : NULL;
}

static void close_idle(struct upstream *upstream)
{
	http2_side_close(&CONTAINER_OF(upstream, struct http2_upstream, upstream)->side, LEG_STALE, "idle");
}

static void destroy(struct http2_side *side)
{
	free(self_of(side));
}

struct upstream *http2_upstream_new(struct link *link)
{
	static const struct leg_ops ops = { send_head,
					    http2_stream_send_data,
					    http2_stream_send_end,
					    http2_stream_is_congested,
					    http2_stream_pause,
					    release };
	static const struct http2_role role = {
		.max_head = HTTP_MAX_RESPONSE_HEAD,
		.leg_ops = &ops,
		.changed = changed,
		.destroy = destroy,
	};
	struct http2_upstream *self = malloc(sizeof *self);
	if (!self || !http2_side_start(&self->side, &role, link)) {
		free(self);
		return NULL;
	}
	self->upstream = (struct upstream){ .open = open_leg, .close = close_idle };
	return &self->upstream;
}
