/* nghttp2 on a link. Streams are freed only by nghttp2's close callback or once the side is closed, and
 * nghttp2 sends only from the pump, so no callback runs inside a leg's operation. */
#include "proxy/http2_side.h"

#include "common/recycle.h"

enum {
	/* Streams hold back their own windows, so this one never needs to. */
	CONNECTION_WINDOW = 1 << 30,
	/* With this many streams open, another is likely to have something to send in a moment. */
	CROWD = 8,
	MAX_CONTINUATIONS = 16,
	/* A head this many times the limit is a flood, not a mistake. */
	HEAD_FLOOD_FACTOR = 8,
	MAX_QUEUED_FRAMES = 4096,
	MAX_WASTED_STREAMS = 1000,
	WASTE_PERIOD_MS = 10000,
	/* What a field costs in HTTP/1.1 beside its name and value. */
	FIELD_OVERHEAD = 4,
};

static struct http2_stream *stream_of(struct http2_side *side, int32_t id)
{
	if (side->latest && side->latest->id == id)
		return side->latest;
	return side->latest = nghttp2_session_get_stream_user_data(side->session, id);
}

static void note_change(struct http2_side *side)
{
	if (side->role->changed)
		side->role->changed(side);
}

void http2_side_abandon(struct http2_side *side, const char *cause)
{
	side->abandoned = cause;
	loop_defer(side->loop, &side->pump);
	note_change(side);
}

static int cut_off(struct http2_side *side, const char *cause)
{
	side->abandoned = cause;
	return NGHTTP2_ERR_CALLBACK_FAILURE;
}

static void reject(struct http2_stream *stream, const struct error *err)
{
	bool is_first = !stream->is_malformed;
	stream->is_malformed = true;
	if (is_first && stream->leg.exchange)
		exchange_malformed(&stream->leg, err);
}

static int on_begin_frame(UNUSED nghttp2_session *session, const nghttp2_frame_hd *header, void *argument)
{
	struct http2_side *side = argument;
	side->continuations = header->type == NGHTTP2_CONTINUATION ? side->continuations + 1 : 0;
	if (side->continuations > MAX_CONTINUATIONS)
		return cut_off(side, "a flood of HTTP/2 CONTINUATION frames");
	if (nghttp2_session_get_outbound_queue_size(side->session) > MAX_QUEUED_FRAMES)
		return cut_off(side, "a flood of HTTP/2 frames whose answers are not read");
	if (side->wasted_streams > MAX_WASTED_STREAMS)
		return cut_off(side, "a flood of reset HTTP/2 streams");
	return 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *argument)
{
	struct http2_side *side = argument;
	struct http2_stream *stream = stream_of(side, frame->hd.stream_id);
	if (side->role->faces_client && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
		stream = http2_stream_new(side);
		if (!stream)
			return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
		stream->id = frame->hd.stream_id;
		nghttp2_session_set_stream_user_data(session, stream->id, stream);
		return side->role->begin(stream) ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	}
	if (stream)
		stream->field_bytes = 0;
	if (stream && stream->leg.exchange && !stream->has_head)
		*stream->leg.head = (struct http_message){ 0 };
	return 0;
}

static int on_header(UNUSED nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_len, const uint8_t *value, size_t value_len, UNUSED uint8_t flags,
		     void *argument)
{
	struct http2_side *side = argument;
	struct http2_stream *stream = stream_of(side, frame->hd.stream_id);
	if (!stream)
		return 0;
	stream->field_bytes += name_len + value_len + FIELD_OVERHEAD;
	if (stream->field_bytes > HEAD_FLOOD_FACTOR * side->role->max_head)
		return cut_off(side, "a flood of HTTP/2 headers");
	struct error err;
	if (stream->leg.exchange && !stream->is_malformed &&
	    !http2_fields_add(stream, slice_of(name, name_len), slice_of(value, value_len), &err))
		reject(stream, &err);
	return 0;
}

/* Since 1.67, nghttp2 would drop such a field and pass the rest of the message on. */
static int on_invalid_header(UNUSED nghttp2_session *session, const nghttp2_frame *frame,
			     UNUSED const uint8_t *name, UNUSED size_t name_len, UNUSED const uint8_t *value,
			     UNUSED size_t value_len, UNUSED uint8_t flags, void *argument)
{
	struct http2_stream *stream = stream_of(argument, frame->hd.stream_id);
	struct error err;
	if (stream && !stream->is_malformed &&
	    !error_invalid(&err, "malformed HTTP/2: a header holds a forbidden character"))
		reject(stream, &err);
	return 0;
}

static void receive_fields(struct http2_stream *stream, bool ends_stream)
{
	struct error err;
	if (!http2_fields_settle(stream, ends_stream, &err)) {
		reject(stream, &err);
	} else if (!stream->has_head) {
		unsigned status = stream->leg.head->status;
		stream->has_head = !status || status >= 200;
		exchange_head(&stream->leg);
	}
}

static bool is_receiving(const struct http2_stream *stream)
{
	return stream && stream->leg.exchange && !stream->is_malformed;
}

static int on_frame(UNUSED nghttp2_session *session, const nghttp2_frame *frame, void *argument)
{
	struct http2_side *side = argument;
	struct http2_stream *stream = frame->hd.stream_id ? stream_of(side, frame->hd.stream_id) : NULL;
	if (frame->hd.type == NGHTTP2_SETTINGS || frame->hd.type == NGHTTP2_GOAWAY)
		note_change(side);
	if (stream && http2_ends_stream(frame))
		stream->has_input_ended = true;
	if (frame->hd.type == NGHTTP2_HEADERS && is_receiving(stream))
		receive_fields(stream, http2_ends_stream(frame));
	if (http2_ends_stream(frame) && is_receiving(stream))
		exchange_end(&stream->leg);
	return 0;
}

static int on_invalid_frame(UNUSED nghttp2_session *session, const nghttp2_frame *frame, int code,
			    void *argument)
{
	struct http2_stream *stream = frame->hd.stream_id ? stream_of(argument, frame->hd.stream_id) : NULL;
	struct error err;
	error_invalid(&err, "malformed HTTP/2: %s", nghttp2_strerror(code));
	if (stream)
		reject(stream, &err);
	return 0;
}

static int on_data_chunk(nghttp2_session *session, UNUSED uint8_t flags, int32_t id, const uint8_t *data,
			 size_t len, void *argument)
{
	struct http2_stream *stream = stream_of(argument, id);
	if (stream)
		http2_stream_receive(stream, slice_of(data, len));
	return nghttp2_session_consume_connection(session, len) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static void count_wasted_stream(struct http2_side *side)
{
	if (side->loop->now_ms - side->wasted_since_ms > WASTE_PERIOD_MS) {
		side->wasted_since_ms = side->loop->now_ms;
		side->wasted_streams = 0;
	}
	side->wasted_streams++;
}

static int on_stream_closed(UNUSED nghttp2_session *session, int32_t id, uint32_t code, void *argument)
{
	struct http2_side *side = argument;
	struct http2_stream *stream = stream_of(side, id);
	if (!stream)
		return 0;
	if (side->role->faces_client && (code || !stream->has_sent_head))
		count_wasted_stream(side);
	if (stream->leg.exchange) {
		struct error err;
		error_invalid(&err, "the HTTP/2 stream was reset with %s", nghttp2_http2_strerror(code));
		exchange_lost(&stream->leg, code == NGHTTP2_REFUSED_STREAM ? LEG_REFUSED : LEG_BROKEN,
			      err.cause);
	}
	http2_stream_free(stream);
	note_change(side);
	return 0;
}

static void send_frames(struct http2_side *side)
{
	while (!side->abandoned && !link_is_congested(side->link)) {
		const uint8_t *bytes;
		ssize_t len = nghttp2_session_mem_send(side->session, &bytes);
		if (len < 0)
			side->abandoned = nghttp2_strerror((int)len);
		if (len <= 0)
			return;
		buffer_add(link_output(side->link), slice_of(bytes, (size_t)len));
	}
}

static void say_goodbye(struct http2_side *side)
{
	/* RFC 9113 section 6.8: any stream may have been processed; ENHANCE_YOUR_CALM. */
	const struct slice goaway = SLICE("\0\0\x08\x07\0\0\0\0\0\x7f\xff\xff\xff\0\0\0\x0b");
	if (!side->abandoned && nghttp2_session_terminate_session(side->session, NGHTTP2_NO_ERROR) == 0)
		send_frames(side);
	else
		link_write(side->link, goaway);
}

void http2_side_close(struct http2_side *side, enum leg_loss loss, const char *cause)
{
	if (!side->link)
		return;
	struct link *link = side->link;
	const char *failure = side->abandoned;
	side->abandoned = "closed";
	note_change(side);
	LIST_EACH (node, &side->streams) {
		struct http2_stream *stream = CONTAINER_OF(node, struct http2_stream, member);
		if (stream->leg.exchange)
			exchange_lost(&stream->leg, loss, cause);
	}
	side->abandoned = failure;
	say_goodbye(side);
	side->abandoned = "closed";
	side->link = NULL;
	link_close(link, side->role->faces_client ? LINK_LINGER : LINK_FINISH);
	loop_defer(side->loop, &side->pump);
}

static void destroy(struct http2_side *side)
{
	nghttp2_session_del(side->session);
	LIST_EACH (node, &side->streams)
		http2_stream_free(CONTAINER_OF(node, struct http2_stream, member));
	side->role->destroy(side);
}

static void on_pump(struct task *task)
{
	struct http2_side *side = CONTAINER_OF(task, struct http2_side, pump);
	if (!side->link) {
		destroy(side);
		return;
	}
	side->link->is_crowded = side->stream_count >= CROWD;
	send_frames(side);
	if (side->abandoned) {
		http2_side_close(side, LEG_BROKEN, side->abandoned);
		return;
	}
	for (struct http2_stream *stream;
	     (stream = LIST_FRONT(&side->drained, struct http2_stream, drained));) {
		list_remove(&stream->drained);
		if (stream->leg.exchange)
			exchange_drained(&stream->leg);
	}
	if (!side->abandoned && !nghttp2_session_want_read(side->session) &&
	    !nghttp2_session_want_write(side->session))
		http2_side_close(side, LEG_BROKEN, "the HTTP/2 connection ended");
}

static void on_data(struct link *link, struct slice *in)
{
	struct http2_side *side = link->owner;
	ssize_t result = side->abandoned ? 0 : nghttp2_session_mem_recv(side->session, in->at, in->len);
	*in = SLICE_EMPTY;
	if (result < 0) {
		if (!side->abandoned || result == NGHTTP2_ERR_NOMEM)
			side->abandoned = nghttp2_strerror((int)result);
		if (side->role->cut_off)
			side->role->cut_off(side, side->abandoned);
		note_change(side);
	}
	loop_defer(side->loop, &side->pump);
}

static void on_ended(struct link *link)
{
	http2_side_close(link->owner, LEG_STALE, "the peer closed the connection");
}

static void on_failed(struct link *link, const struct error *err)
{
	http2_side_close(link->owner, LEG_STALE, err->cause);
}

static void on_drained(struct link *link)
{
	struct http2_side *side = link->owner;
	loop_defer(side->loop, &side->pump);
}

static void *allocate(size_t size, UNUSED void *argument)
{
	return recycle_alloc(size);
}

static void deallocate(void *block, UNUSED void *argument)
{
	recycle_free(block);
}

static void *allocate_zeroed(size_t count, size_t size, UNUSED void *argument)
{
	return calloc(count, size);
}

static void *reallocate(void *block, size_t size, UNUSED void *argument)
{
	return realloc(block, size);
}

static bool open_session(struct http2_side *side)
{
	static nghttp2_mem memory = { NULL, allocate, deallocate, allocate_zeroed, reallocate };
	AUTO(nghttp2_session_callbacks_delp) nghttp2_session_callbacks *callbacks = NULL;
	AUTO(nghttp2_option_delp) nghttp2_option *options = NULL;
	if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
		return false;
	nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data_chunk);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
	nghttp2_session_callbacks_set_send_data_callback(callbacks, http2_stream_write_frame);
	nghttp2_option_set_no_auto_window_update(options, 1);
	nghttp2_option_set_no_closed_streams(options, 1);
	/* Real servers leave spaces around values, and browsers and curl bear it. They are trimmed. */
	nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, !side->role->faces_client);
	/* Until a server states its limit. Streams past it would be refused on one new connection after
	 * another. */
	nghttp2_option_set_peer_max_concurrent_streams(options, 1);
	nghttp2_option_set_max_send_header_block_length(options, 4 * HTTP_MAX_RESPONSE_HEAD);
	if (side->role->faces_client)
		return nghttp2_session_server_new3(&side->session, callbacks, side, options, &memory) == 0;
	http2_bear_late_frames(options);
	return nghttp2_session_client_new3(&side->session, callbacks, side, options, &memory) == 0;
}

bool http2_side_start(struct http2_side *side, const struct http2_role *role, struct link *link)
{
	static const struct link_handler handler = { on_data, on_ended, on_failed, on_drained, NULL };
	*side = (struct http2_side){ .role = role,
				     .loop = link->group->loop,
				     .budget = link->group->budget,
				     .link = link,
				     .pump.run = on_pump };
	list_init(&side->streams);
	list_init(&side->drained);
	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_MAX_STREAMS },
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, HTTP2_FIRST_WINDOW },
		{ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
	};
	if (!open_session(side))
		return false;
	/* The last setting is a client's alone. */
	if (nghttp2_submit_settings(side->session, NGHTTP2_FLAG_NONE, settings,
				    COUNT_OF(settings) - role->faces_client) != 0 ||
	    nghttp2_session_set_local_window_size(side->session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW) !=
		    0) {
		nghttp2_session_del(side->session);
		return false;
	}
	link_hand_over(link, &handler, side);
	loop_defer(side->loop, &side->pump);
	return true;
}
