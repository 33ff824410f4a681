/* One HTTP/2 stream's sending and flow control. */
#include "proxy/http2_side.h"

#include "common/recycle.h"

#define OUTPUT_HIGH_WATER (256 * KIB)
#define OUTPUT_LIMIT (256 * MIB)
/* A distant server needs a large window, but a window is memory if the client stops reading. So a stream
 * earns it by being read without a pause. */
#define LARGEST_WINDOW (4 * MIB)

enum { TLS_RECORD_SIZE = 16384, EXTRA_FIELDS = 2 };

static void wake(struct http2_stream *stream)
{
	loop_defer(stream->side->loop, &stream->side->pump);
}

static void check_budget(struct http2_stream *stream)
{
	if (!budget_update(stream->side->budget, &stream->budget_share, buffer_len(&stream->output))) {
		stream->output.failed = true;
		http2_stream_reset(stream, NGHTTP2_ENHANCE_YOUR_CALM);
	}
}

struct http2_stream *http2_stream_new(struct http2_side *side)
{
	struct http2_stream *stream = recycle_alloc(sizeof *stream);
	if (!stream)
		return NULL;
	*stream = (struct http2_stream){
		.leg.ops = side->role->leg_ops,
		.side = side,
		.output = buffer_with_limit(OUTPUT_LIMIT),
		.trailer_arena = arena_with_limit(MIB),
		.window = HTTP2_FIRST_WINDOW,
	};
	list_append(&side->streams, &stream->member);
	side->stream_count++;
	return stream;
}

void http2_stream_free(struct http2_stream *stream)
{
	list_remove(&stream->member);
	list_remove(&stream->drained);
	stream->side->stream_count--;
	stream->side->latest = NULL;
	loop_return(stream->side->loop, &stream->output);
	check_budget(stream);
	arena_free(&stream->trailer_arena);
	recycle_free(stream);
}

void http2_stream_reset(struct http2_stream *stream, uint32_t code)
{
	if (!stream->side->abandoned &&
	    nghttp2_submit_rst_stream(stream->side->session, NGHTTP2_FLAG_NONE, stream->id, code) != 0)
		http2_side_abandon(stream->side, "out of memory");
	wake(stream);
}

static size_t add_pairs(nghttp2_nv *pairs, const struct http_field *fields, size_t count)
{
	for (size_t i = 0; i < count; i++)
		pairs[i] = http2_pair(fields[i].name, fields[i].value);
	return count;
}

static bool submit_trailers(struct http2_stream *stream)
{
	const struct http_fields *trailers = &stream->trailers;
	nghttp2_nv *pairs = arena_array(&stream->trailer_arena, trailers->count, sizeof *pairs);
	return pairs && nghttp2_submit_trailer(stream->side->session, stream->id, pairs,
					       add_pairs(pairs, trailers->items, trailers->count)) == 0;
}

static ssize_t offer_data(UNUSED nghttp2_session *session, UNUSED int32_t id, UNUSED uint8_t *space,
			  size_t room, uint32_t *flags, nghttp2_data_source *source, UNUSED void *argument)
{
	struct http2_stream *stream = source->ptr;
	size_t waiting = buffer_len(&stream->output);
	room = size_min(room, TLS_RECORD_SIZE - HTTP2_FRAME_HEADER_SIZE);
	if (stream->output.failed || (stream->is_cut && !waiting))
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	if (!waiting && !stream->has_output_ended)
		return NGHTTP2_ERR_DEFERRED;
	*flags |= NGHTTP2_DATA_FLAG_NO_COPY;
	if (waiting <= room && stream->has_output_ended) {
		*flags |= NGHTTP2_DATA_FLAG_EOF |
			  (stream->trailers.count ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
		if (stream->trailers.count && !submit_trailers(stream))
			return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	}
	return (ssize_t)size_min(waiting, room);
}

int http2_stream_write_frame(UNUSED nghttp2_session *session, UNUSED nghttp2_frame *frame,
			     const uint8_t *header, size_t len, nghttp2_data_source *source,
			     UNUSED void *argument)
{
	struct http2_stream *stream = source->ptr;
	struct http2_side *side = stream->side;
	/* In one piece, a full frame is encrypted where it lies, as one record. */
	if (buffer_prepend(&stream->output, slice_of(header, HTTP2_FRAME_HEADER_SIZE))) {
		len += HTTP2_FRAME_HEADER_SIZE;
		link_write(side->link, slice_first(buffer_slice(&stream->output), len));
	} else {
		buffer_add(link_output(side->link), slice_of(header, HTTP2_FRAME_HEADER_SIZE));
		buffer_add(link_output(side->link), slice_first(buffer_slice(&stream->output), len));
	}
	buffer_consume(&stream->output, len);
	check_budget(stream);
	if (!buffer_len(&stream->output)) {
		loop_return(side->loop, &stream->output);
		if (stream->was_congested)
			list_append(&side->drained, &stream->drained);
		stream->was_congested = false;
	}
	return link_is_congested(side->link) ? NGHTTP2_ERR_PAUSE : 0;
}

static bool submit_head(struct http2_stream *stream, const nghttp2_nv *pairs, size_t count, bool has_body)
{
	nghttp2_session *session = stream->side->session;
	const nghttp2_data_provider provider = { .source.ptr = stream, .read_callback = offer_data };
	if (stream->side->role->faces_client)
		return nghttp2_submit_response(session, stream->id, pairs, count,
					       has_body ? &provider : NULL) == 0;
	int32_t id = nghttp2_submit_request(session, NULL, pairs, count, has_body ? &provider : NULL, stream);
	stream->id = id > 0 ? id : 0;
	return id > 0;
}

void http2_stream_send_head(struct http2_stream *stream, const struct http_field *pseudo, size_t pseudo_count,
			    const struct http_message *head)
{
	struct arena *arena = stream->leg.arena;
	nghttp2_nv *pairs =
		arena_alloc(arena, (pseudo_count + head->fields.count + EXTRA_FIELDS) * sizeof *pairs);
	uint8_t digits[UINT_DIGITS];
	size_t count = 0;
	if (pairs) {
		count += add_pairs(pairs, pseudo, pseudo_count);
		count += add_pairs(pairs + count, head->fields.items, head->fields.count);
		if (head->has_length && head->body != HTTP_BODY_UNSIZED)
			pairs[count++] =
				http2_pair(SLICE("content-length"), slice_of_uint(head->length, digits));
		if (head->accepts_trailers && !head->status)
			pairs[count++] = http2_pair(SLICE("te"), SLICE("trailers"));
	}
	stream->has_sent_head = true;
	stream->has_output_ended = head->body == HTTP_BODY_NONE;
	if (!stream->side->abandoned &&
	    (!pairs || !submit_head(stream, pairs, count, !stream->has_output_ended)))
		http2_side_abandon(stream->side, "cannot queue an HTTP/2 message");
	wake(stream);
}

void http2_stream_resume(struct http2_stream *stream)
{
	/* It also fails, harmlessly, when the stream is not waiting for data. */
	if (!stream->side->abandoned &&
	    nghttp2_session_resume_data(stream->side->session, stream->id) == NGHTTP2_ERR_NOMEM)
		http2_side_abandon(stream->side, "out of memory");
	wake(stream);
}

void http2_stream_send_data(struct leg *leg, struct slice data)
{
	struct http2_stream *stream = http2_stream_of(leg);
	if (!buffer_len(&stream->output))
		http2_stream_resume(stream);
	buffer_add(loop_borrow(stream->side->loop, &stream->output), data);
	check_budget(stream);
}

void http2_stream_send_end(struct leg *leg, const struct http_fields *trailers)
{
	struct http2_stream *stream = http2_stream_of(leg);
	struct arena *arena = &stream->trailer_arena;
	if (stream->has_output_ended)
		return;
	/* They may be sent after the exchange and its arena are gone. */
	for (size_t i = 0; i < trailers->count; i++) {
		struct http_field field = trailers->items[i];
		if (!arena_copy(arena, field.name, &field.name) ||
		    !arena_copy(arena, field.value, &field.value) ||
		    !http_fields_add(&stream->trailers, arena, field.name, field.value))
			stream->output.failed = true;
	}
	stream->has_output_ended = true;
	http2_stream_resume(stream);
}

bool http2_stream_is_congested(struct leg *leg)
{
	struct http2_stream *stream = http2_stream_of(leg);
	stream->was_congested |=
		buffer_len(&stream->output) >= OUTPUT_HIGH_WATER && !list_is_linked(&stream->drained);
	return stream->was_congested || list_is_linked(&stream->drained);
}

static void acknowledge(struct http2_stream *stream)
{
	nghttp2_session *session = stream->side->session;
	if (stream->side->abandoned)
		return;
	bool ok = nghttp2_session_consume_stream(session, stream->id, stream->unacknowledged) == 0;
	stream->received_in_window += stream->unacknowledged;
	stream->unacknowledged = 0;
	if (!stream->side->role->faces_client && stream->received_in_window >= stream->window &&
	    stream->window < LARGEST_WINDOW) {
		stream->window *= 2;
		stream->received_in_window = 0;
		ok &= nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, stream->id,
							    (int32_t)stream->window) == 0;
	}
	if (!ok)
		http2_side_abandon(stream->side, "out of memory");
	wake(stream);
}

void http2_stream_pause(struct leg *leg, bool paused)
{
	struct http2_stream *stream = http2_stream_of(leg);
	stream->is_paused = paused;
	if (!paused && stream->unacknowledged) {
		stream->received_in_window = 0;
		acknowledge(stream);
	}
}

/* A complete response may tell the client to stop sending (RFC 9113 section 8.1), but curl drops one that it
 * reads together with that reset. A client that has used up two more windows has read it. */
static void discard(struct http2_stream *stream, size_t len)
{
	if (nghttp2_session_get_stream_local_close(stream->side->session, stream->id) != 1)
		return;
	stream->discarded += len;
	if (stream->discarded > 2 * stream->window) {
		stream->discarded = 0;
		http2_stream_reset(stream, NGHTTP2_NO_ERROR);
	}
}

void http2_stream_receive(struct http2_stream *stream, struct slice data)
{
	stream->unacknowledged += data.len;
	if (stream->leg.exchange && !stream->is_malformed)
		exchange_data(&stream->leg, data);
	else
		discard(stream, data.len);
	if (!stream->is_paused)
		acknowledge(stream);
}
