/* An HTTP/2 connection from the sandbox. Each stream is judged by itself. */
#include "proxy/exchange.h"
#include "proxy/http2_legs.h"
#include "proxy/http2_side.h"

struct http2_client {
	struct http2_side side;
	struct connection *connection;
};

static struct http2_client *self_of(struct http2_side *side)
{
	return CONTAINER_OF(side, struct http2_client, side);
}

static void send_head(struct leg *leg, const struct http_message *response)
{
	struct http2_stream *stream = http2_stream_of(leg);
	uint8_t digits[UINT_DIGITS];
	const struct http_field status = { SLICE(":status"), slice_of_uint(response->status, digits) };
	if (response->status >= 200) {
		http2_stream_send_head(stream, &status, 1, response);
		return;
	}
	const nghttp2_nv pair = http2_pair(status.name, status.value);
	if (!stream->side->abandoned && nghttp2_submit_headers(stream->side->session, NGHTTP2_FLAG_NONE,
							       stream->id, NULL, &pair, 1, NULL) != 0)
		http2_side_abandon(stream->side, "out of memory");
	http2_stream_resume(stream);
}

static void release(struct leg *leg)
{
	struct http2_stream *stream = http2_stream_of(leg);
	http2_stream_pause(leg, false);
	if (!stream->has_sent_head) {
		http2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
	} else if (!stream->has_output_ended) {
		/* The reset follows what the client has yet to be sent. */
		stream->is_cut = true;
		http2_stream_resume(stream);
	}
}

static bool begin(struct http2_stream *stream)
{
	struct connection *connection = self_of(stream->side)->connection;
	if (connection->tenancy->is_draining)
		nghttp2_submit_goaway(stream->side->session, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_NO_ERROR,
				      NULL, 0);
	if (!exchange_begin(connection, &stream->leg))
		return false;
	exchange_set_patience(stream->leg.exchange, EXCHANGE_HEAD_SECONDS);
	return true;
}

static void cut_off(struct http2_side *side, const char *cause)
{
	if (strcmp(cause, nghttp2_strerror(NGHTTP2_ERR_NOMEM)) == 0) {
		report_out_of_memory(self_of(side)->connection);
		return;
	}
	struct report report;
	report_begin(&report, self_of(side)->connection);
	report_deny(&report, "http", "http2_abuse", "the connection was cut off: %s", cause);
	report_end(&report);
}

static void destroy(struct http2_side *side)
{
	connection_release(self_of(side)->connection);
	free(self_of(side));
}

void http2_serve(struct connection *connection, struct link *link)
{
	static const struct leg_ops ops = { send_head,
					    http2_stream_send_data,
					    http2_stream_send_end,
					    http2_stream_is_congested,
					    http2_stream_pause,
					    release };
	static const struct http2_role role = {
		.faces_client = true,
		.max_head = HTTP_MAX_REQUEST_HEAD,
		.leg_ops = &ops,
		.begin = begin,
		.cut_off = cut_off,
		.destroy = destroy,
	};
	struct http2_client *self = malloc(sizeof *self);
	if (!self || !http2_side_start(&self->side, &role, link)) {
		free(self);
		report_out_of_memory(connection);
		link_close(link, LINK_DROP);
		return;
	}
	connection->is_http2 = true;
	self->connection = connection_hold(connection);
}
