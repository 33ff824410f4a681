/* nghttp2's callbacks only note what happened. Owners hear of it from tasks, and a failure takes effect in
 * the pump, so no stream goes away under a call on it. */
#include "proxy/mux_stream.h"

#include "proxy/remote_tls.h"

/* Writers wait for a congested link, so only a peer that provokes answers and reads none comes near this. */
#define MOST_UNSENT (32 * MIB)

enum {
	/* Streams hold back their own windows, so this one never needs to. */
	CONNECTION_WINDOW = 1 << 30,
	MOST_QUEUED_FRAMES = 1 << 16,
	FINISH_SECONDS = 4,
};

#define FIELD(name, value) \
	{ \
		(uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, sizeof(value) - 1, \
			NGHTTP2_NV_FLAG_NONE \
	}

static bool is_server(const struct mux *mux)
{
	return mux->terms.handler->opened;
}

static struct mux_stream *stream_of(const struct mux *mux, int32_t id)
{
	return id ? nghttp2_session_get_stream_user_data(mux->session, id) : NULL;
}

void mux_fail(struct mux *mux, const struct error *err)
{
	if (!mux->link || mux->has_failed)
		return;
	mux->has_failed = true;
	mux->failure = *err;
	mux_flush_later(mux);
}

static int fail_with(struct mux *mux, const char *cause)
{
	struct error err;
	error_invalid(&err, "%s", cause);
	mux_fail(mux, &err);
	return NGHTTP2_ERR_CALLBACK_FAILURE;
}

void mux_flush(struct mux *mux)
{
	if (mux->is_receiving)
		mux_flush_later(mux);
	while (mux->link && mux->session && !mux->is_receiving && !mux->has_failed) {
		const uint8_t *bytes;
		ssize_t len = nghttp2_session_mem_send(mux->session, &bytes);
		if (len < 0)
			fail_with(mux, nghttp2_strerror((int)len));
		if (len <= 0)
			return;
		link_write(mux->link, slice_of(bytes, (size_t)len));
	}
}

/* A client still delivers the answers that it has received whole. */
static void close_link(struct mux *mux, enum link_ending ending)
{
	mux->has_heard_peer = mux->link->bytes_received;
	link_close(MOVE(mux->link), ending);
	task_cancel(&mux->pump);
	LIST_EACH (node, &mux->streams)
		mux_stream_orphan(CONTAINER_OF(node, struct mux_stream, member), !is_server(mux));
	nghttp2_session_del(MOVE(mux->session));
	deadline_set(mux->group.loop, &mux->beat, FINISH_SECONDS);
}

void mux_finish(struct mux *mux)
{
	mux_flush(mux);
	if (mux->link)
		close_link(mux, mux->has_failed || !mux->is_greeted ? LINK_DROP : LINK_LINGER);
}

static void on_end(struct task *task)
{
	struct mux *mux = CONTAINER_OF(task, struct mux, end);
	deadline_clear(&mux->beat);
	mux->terms.handler->closed(mux);
}

static void on_pump(struct task *task)
{
	struct mux *mux = CONTAINER_OF(task, struct mux, pump);
	mux_flush(mux);
	if (mux->session && !mux->has_failed && !nghttp2_session_want_read(mux->session))
		fail_with(mux, "the channel was ended, or its protocol was broken");
	if (mux->has_failed)
		close_link(mux, LINK_DROP);
	else if (mux->terms.handler->changed && mux->is_greeted)
		mux->terms.handler->changed(mux);
}

/* Both ends ping, since a ping's answer can wait behind a download. Beats are counted, not seconds, so that a
 * pause of this machine is not the other's silence. */
static void on_beat(struct deadline *deadline)
{
	struct mux *mux = CONTAINER_OF(deadline, struct mux, beat);
	if (!mux->link) {
		struct error err;
		error_invalid(&err, "the peer is slow to close");
		link_group_fail(&mux->group, &err);
		return;
	}
	deadline_set(mux->group.loop, deadline, 1);
	if (++mux->silent_beats > mux->terms.most_silent_beats)
		fail_with(mux, "it does not answer");
	else if (mux->expires && time(NULL) >= mux->expires)
		fail_with(mux, "its certificate has expired");
	else if (mux->is_greeted && !mux->has_failed &&
		 nghttp2_submit_ping(mux->session, NGHTTP2_FLAG_NONE, NULL) == 0)
		mux_flush_later(mux);
}

void mux_send_away(struct mux *mux)
{
	if (mux->session && !mux->has_failed && nghttp2_submit_shutdown_notice(mux->session) == 0)
		mux_flush_later(mux);
}

bool mux_can_open(const struct mux *mux)
{
	return mux->session && !mux->has_failed && !mux->is_leaving &&
	       mux->stream_count < nghttp2_session_get_remote_settings(
					   mux->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

struct stream *mux_open(struct mux *mux, struct slice first)
{
	static const nghttp2_nv request[] = { FIELD(":method", "CONNECT"), FIELD(":authority", "postern:1") };
	struct mux_stream *self = mux_can_open(mux) ? mux_stream_new(mux) : NULL;
	if (!self)
		return NULL;
	nghttp2_data_provider provider = mux_stream_provider(self);
	self->id = nghttp2_submit_request(mux->session, NULL, request, COUNT_OF(request), &provider, self);
	self->is_closed = self->id < 0;
	if (self->is_closed)
		fail_with(mux, nghttp2_strerror(self->id));
	if (!self->is_closed && mux_stream_push(self, first) == first.len)
		return &self->stream;
	self->stream.ops->free(&self->stream, true);
	return NULL;
}

/* nghttp2's callbacks */

static int on_begin_frame(nghttp2_session *session, UNUSED const nghttp2_frame_hd *header, void *mux)
{
	return nghttp2_session_get_outbound_queue_size(session) > MOST_QUEUED_FRAMES
		       ? fail_with(mux, "a flood of frames")
		       : 0;
}

static int accept_stream(struct mux *mux, int32_t id)
{
	static const nghttp2_nv response[] = { FIELD(":status", "200") };
	/* nghttp2 does not count those that have closed and still have an owner. */
	struct mux_stream *self = mux->stream_count < mux->terms.most_streams ? mux_stream_new(mux) : NULL;
	if (!self)
		return nghttp2_submit_rst_stream(mux->session, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM);
	nghttp2_data_provider provider = mux_stream_provider(self);
	self->id = id;
	nghttp2_session_set_stream_user_data(mux->session, id, self);
	mux->terms.handler->opened(mux, &self->stream);
	return nghttp2_submit_response(mux->session, id, response, COUNT_OF(response), &provider);
}

static void wake_all(struct mux *mux)
{
	LIST_EACH (node, &mux->streams)
		mux_stream_wake(CONTAINER_OF(node, struct mux_stream, member));
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *argument)
{
	struct mux *mux = argument;
	uint8_t type = frame->hd.type;
	/* Later settings could change every stream's window, at a cost for each. */
	if (type == NGHTTP2_SETTINGS && !(frame->hd.flags & NGHTTP2_FLAG_ACK)) {
		if (mux->is_greeted)
			return fail_with(mux, "the settings were sent twice");
		mux->is_greeted = true;
		if (mux->terms.handler->greeted)
			mux->terms.handler->greeted(mux);
	}
	mux->is_leaving |= type == NGHTTP2_GOAWAY;
	if (type == NGHTTP2_WINDOW_UPDATE && !frame->hd.stream_id &&
	    nghttp2_session_get_remote_window_size(session) <= frame->window_update.window_size_increment)
		wake_all(mux);
	if (type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST &&
	    accept_stream(mux, frame->hd.stream_id) != 0)
		return NGHTTP2_ERR_CALLBACK_FAILURE;
	struct mux_stream *self = stream_of(mux, frame->hd.stream_id);
	if (self) {
		self->has_input_ended |= http2_ends_stream(frame) && !self->input.failed;
		mux_stream_wake(self);
	}
	return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *mux)
{
	const struct mux_stream *self = http2_ends_stream(frame) ? stream_of(mux, frame->hd.stream_id) : NULL;
	return self && self->is_abandoned && !self->has_input_ended
		       ? nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, self->id, NGHTTP2_NO_ERROR)
		       : 0;
}

static int on_data_chunk(nghttp2_session *session, UNUSED uint8_t flags, int32_t id, const uint8_t *data,
			 size_t len, void *mux)
{
	struct mux_stream *self = stream_of(mux, id);
	if (self)
		mux_stream_take_in(self, slice_of(data, len));
	return nghttp2_session_consume_connection(session, len) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_stream_closed(UNUSED nghttp2_session *session, int32_t id, UNUSED uint32_t code, void *mux)
{
	struct mux_stream *self = stream_of(mux, id);
	if (self)
		mux_stream_close(self);
	return 0;
}

static ssize_t choose_frame_size(UNUSED nghttp2_session *session, UNUSED uint8_t type, UNUSED int32_t id,
				 UNUSED int32_t shared_window, UNUSED int32_t own_window, uint32_t largest,
				 UNUSED void *mux)
{
	return (ssize_t)size_min(largest, MUX_FRAME_SIZE);
}

static bool make_session(struct mux *mux)
{
	AUTO(nghttp2_session_callbacks_delp) nghttp2_session_callbacks *callbacks = NULL;
	AUTO(nghttp2_option_delp) nghttp2_option *options = NULL;
	if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
		return false;
	nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data_chunk);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
	nghttp2_session_callbacks_set_send_data_callback(callbacks, mux_stream_write_frame);
	nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, choose_frame_size);
	nghttp2_option_set_no_auto_window_update(options, 1);
	nghttp2_option_set_no_closed_streams(options, 1);
	/* A workload may reset its connections as fast as its limits let it make them. */
	nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
	http2_bear_late_frames(options);
	return (is_server(mux) ? nghttp2_session_server_new2
			       : nghttp2_session_client_new2)(&mux->session, callbacks, mux, options) == 0;
}

static void on_secured(struct link *link)
{
	struct mux *mux = link->owner;
	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, (uint32_t)mux->terms.most_streams },
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, MUX_FIRST_WINDOW },
		{ NGHTTP2_SETTINGS_MAX_FRAME_SIZE, MUX_FRAME_SIZE },
		{ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
	};
	struct error err;
	if (link->ssl && !remote_tls_check(link->ssl, &mux->expires, &err))
		mux_fail(mux, &err);
	else if (!make_session(mux) ||
		 nghttp2_submit_settings(mux->session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) !=
			 0 ||
		 nghttp2_session_set_local_window_size(mux->session, NGHTTP2_FLAG_NONE, 0,
						       CONNECTION_WINDOW) != 0)
		fail_with(mux, "out of memory");
	mux_flush_later(mux);
}

static void on_data(struct link *link, struct slice *in)
{
	struct mux *mux = link->owner;
	mux->is_receiving = true;
	ssize_t result = mux->has_failed ? 0 : nghttp2_session_mem_recv(mux->session, in->at, in->len);
	mux->is_receiving = false;
	if (result < 0)
		fail_with(mux, nghttp2_strerror((int)result));
	if (mux->is_greeted)
		mux->silent_beats = 0;
	*in = SLICE_EMPTY;
	mux_flush_later(mux);
}

static void on_ended(struct link *link)
{
	fail_with(link->owner, "it closed the connection");
}

static void on_failed(struct link *link, const struct error *err)
{
	struct error cause = *err;
	remote_tls_explain(link->ssl, &cause);
	mux_fail(link->owner, &cause);
}

static void wake_writers(struct list *writers)
{
	for (struct mux_stream *self; (self = LIST_FRONT(writers, struct mux_stream, waiting));) {
		list_remove(&self->waiting);
		mux_stream_wake(self);
	}
}

static void on_drained(struct link *link)
{
	struct mux *mux = link->owner;
	wake_writers(&mux->hungry);
	wake_writers(&mux->fed);
}

void mux_start(struct mux *mux, struct loop *loop, const struct mux_terms *terms, struct stream *socket,
	       SSL *ssl)
{
	static const struct link_handler handler = { on_data, on_ended, on_failed, on_drained, on_secured };
	*mux = (struct mux){
		.terms = *terms,
		.group = { .loop = loop, .budget = &mux->budget, .on_empty = &mux->end },
		.budget.limit = MOST_UNSENT,
		.pump.run = on_pump,
		.end.run = on_end,
		.beat.expire = on_beat,
	};
	list_init(&mux->group.links);
	list_init(&mux->streams);
	list_init(&mux->hungry);
	list_init(&mux->fed);
	deadline_set(loop, &mux->beat, 1);
	if (!(mux->link = link_new(&mux->group, socket, &handler, mux))) {
		SSL_free(ssl);
		mux->has_failed = !error_memory(&mux->failure);
		loop_defer(loop, &mux->end);
	} else if (!ssl) {
		on_secured(mux->link);
	} else if (!link_start_tls(mux->link, ssl)) {
		fail_with(mux, "out of memory");
	}
}
