/* A stream has no output buffer: `send` takes what the windows and the link have room for, and frames it at
 * once. Its input is bounded by its window, which grows while its reader keeps up, out of a fixed pool. So a
 * stalled reader holds up only its own writer. */
#include "proxy/mux_stream.h"

#include <errno.h>

#define LARGEST_WINDOW (16 * MUX_FIRST_WINDOW)
#define WINDOW_POOL (64 * MIB)

enum { WINDOW_GROWTH = 4 };

static struct mux_stream *self_of(const struct stream *stream)
{
	return CONTAINER_OF(stream, struct mux_stream, stream);
}

/* A session that has failed may only be deleted. */
static bool is_live(const struct mux_stream *self)
{
	return !self->is_closed && !self->mux->has_failed;
}

static void check_memory(struct mux_stream *self, int result)
{
	struct error err;
	if (result == NGHTTP2_ERR_NOMEM && !error_memory(&err))
		mux_fail(self->mux, &err);
}

static size_t window_left(const struct mux_stream *self)
{
	int32_t own = nghttp2_session_get_stream_remote_window_size(self->mux->session, self->id);
	int32_t shared = nghttp2_session_get_remote_window_size(self->mux->session);
	return own > 0 && shared > 0 ? size_min((size_t)own, (size_t)shared) : 0;
}

size_t mux_stream_room(struct stream *stream)
{
	struct mux_stream *self = self_of(stream);
	struct mux *mux = self->mux;
	if (!is_live(self) || !mux->link || mux->is_receiving)
		return 0;
	if (!link_is_congested(mux->link))
		return size_min(window_left(self), LOOP_READ_SIZE);
	if (!list_is_linked(&self->waiting))
		list_append(self->was_fed ? &mux->fed : &mux->hungry, &self->waiting);
	self->was_fed = false;
	return 0;
}

static bool is_readable(const struct mux_stream *self)
{
	return self->watched & EV_READ &&
	       (buffer_len(&self->input) > self->low_water || self->has_input_ended || self->is_closed);
}

/* As with a socket, an event is repeated until its cause is gone. The owner may free the stream, so the next
 * round is arranged first. */
static void on_readable(struct task *task)
{
	struct mux_stream *self = CONTAINER_OF(task, struct mux_stream, readable);
	short event = is_readable(self) ? EV_READ : self->is_closed ? self->watched & EV_CLOSED : 0;
	if (!event)
		return;
	loop_defer(self->loop, task);
	self->stream.ready(self->stream.owner, event);
}

static void on_writable(struct task *task)
{
	struct mux_stream *self = CONTAINER_OF(task, struct mux_stream, writable);
	if (!(self->watched & EV_WRITE) || (!self->is_closed && !mux_stream_room(&self->stream)))
		return;
	loop_defer(self->loop, task);
	self->stream.ready(self->stream.owner, EV_WRITE);
}

void mux_stream_wake(struct mux_stream *self)
{
	if (is_readable(self) || (self->is_closed && self->watched & EV_CLOSED))
		loop_defer(self->loop, &self->readable);
	if (self->watched & EV_WRITE)
		loop_defer(self->loop, &self->writable);
}

static bool stream_watch(struct stream *stream, short wanted)
{
	struct mux_stream *self = self_of(stream);
	bool has_more = wanted & ~self->watched;
	self->watched = wanted;
	if (has_more)
		mux_stream_wake(self);
	return true;
}

/* Input */

static bool has_grown(const struct mux_stream *self)
{
	return self->window > MUX_FIRST_WINDOW;
}

static void drop_input(struct mux_stream *self, size_t len)
{
	buffer_consume(&self->input, len);
	self->low_water = 0;
	if (self->mux)
		self->mux->buffered -= len;
	if (buffer_len(&self->input))
		return;
	if (has_grown(self))
		loop_return(self->loop, &self->input);
	else
		buffer_free(&self->input);
}

static void reset(struct mux_stream *self, uint32_t code)
{
	if (!is_live(self))
		return;
	check_memory(self, nghttp2_submit_rst_stream(self->mux->session, NGHTTP2_FLAG_NONE, self->id, code));
	mux_flush_later(self->mux);
}

void mux_stream_take_in(struct mux_stream *self, struct slice bytes)
{
	struct mux *mux = self->mux;
	if (self->is_abandoned || self->input.failed)
		return;
	/* The loop's spare buffers are large, so only the few streams with large windows may hold one. */
	if (has_grown(self))
		loop_borrow(self->loop, &self->input);
	self->input.failed = mux->buffered + bytes.len > mux->terms.most_buffered;
	if (buffer_add(&self->input, bytes))
		mux->buffered += bytes.len;
	else
		reset(self, NGHTTP2_ENHANCE_YOUR_CALM);
	mux_stream_wake(self);
}

static void grow_window_if_busy(struct mux_stream *self, size_t consumed)
{
	if (self->tick_ms != self->loop->now_ms)
		self->consumed_this_tick = 0;
	self->tick_ms = self->loop->now_ms;
	self->consumed_this_tick += consumed;
	size_t larger = WINDOW_GROWTH * self->window, more = larger - self->window;
	if (self->consumed_this_tick < self->window || larger > LARGEST_WINDOW ||
	    self->mux->windows_lent + more > WINDOW_POOL ||
	    nghttp2_session_set_local_window_size(self->mux->session, NGHTTP2_FLAG_NONE, self->id,
						  (int32_t)larger) != 0)
		return;
	self->mux->windows_lent += more;
	self->window = larger;
	self->consumed_this_tick = 0;
}

struct slice mux_stream_peek(const struct stream *stream)
{
	return buffer_slice(&self_of(stream)->input);
}

void mux_stream_consume(struct stream *stream, size_t len)
{
	struct mux_stream *self = self_of(stream);
	bool is_spoilt = self->input.failed;
	drop_input(self, len);
	self->input.failed = is_spoilt;
	if (is_live(self))
		check_memory(self, nghttp2_session_consume_stream(self->mux->session, self->id, len));
	if (!is_live(self))
		return;
	grow_window_if_busy(self, len);
	if (nghttp2_session_get_outbound_queue_size(self->mux->session))
		mux_flush_later(self->mux);
}

void mux_stream_await_more(struct stream *stream)
{
	self_of(stream)->low_water = mux_stream_peek(stream).len;
}

bool mux_stream_has_ended(const struct stream *stream)
{
	return self_of(stream)->has_input_ended;
}

bool mux_stream_is_closed(const struct stream *stream)
{
	return self_of(stream)->is_closed;
}

static ssize_t stream_receive(struct stream *stream, void *bytes, size_t size)
{
	struct mux_stream *self = self_of(stream);
	size_t len = size_min(size, buffer_len(&self->input));
	if (len) {
		memcpy(bytes, mux_stream_peek(stream).at, len);
		mux_stream_consume(stream, len);
	}
	if (len || self->has_input_ended)
		return (ssize_t)len;
	errno = self->is_closed ? ECONNRESET : EAGAIN;
	return -1;
}

/* Output */

static ssize_t provide(UNUSED nghttp2_session *session, UNUSED int32_t id, UNUSED uint8_t *space, size_t size,
		       uint32_t *flags, nghttp2_data_source *source, UNUSED void *mux)
{
	const struct mux_stream *self = source->ptr;
	if (!self->lent.len && !self->is_output_ending)
		return NGHTTP2_ERR_DEFERRED;
	*flags = self->lent.len ? NGHTTP2_DATA_FLAG_NO_COPY : NGHTTP2_DATA_FLAG_EOF;
	return (ssize_t)size_min(size, self->lent.len);
}

nghttp2_data_provider mux_stream_provider(struct mux_stream *self)
{
	return (nghttp2_data_provider){ .source.ptr = self, .read_callback = provide };
}

int mux_stream_write_frame(UNUSED nghttp2_session *session, UNUSED nghttp2_frame *frame,
			   const uint8_t *header, size_t length, nghttp2_data_source *source,
			   UNUSED void *mux)
{
	struct mux_stream *self = source->ptr;
	link_write(self->mux->link, slice_of(header, HTTP2_FRAME_HEADER_SIZE));
	link_write(self->mux->link, slice_first(self->lent, length));
	self->lent = slice_after(self->lent, length);
	return 0;
}

static void resume(struct mux_stream *self)
{
	if (is_live(self))
		check_memory(self, nghttp2_session_resume_data(self->mux->session, self->id));
}

size_t mux_stream_push(struct mux_stream *self, struct slice bytes)
{
	self->lent = bytes;
	resume(self);
	mux_flush(self->mux);
	size_t sent = bytes.len - self->lent.len;
	self->lent = SLICE_EMPTY;
	return sent;
}

static ssize_t stream_send(struct stream *stream, struct slice bytes)
{
	struct mux_stream *self = self_of(stream);
	size_t len = size_min(bytes.len, mux_stream_room(stream));
	size_t sent = len ? mux_stream_push(self, slice_first(bytes, len)) : 0;
	self->was_fed |= sent > 0;
	if (sent)
		return (ssize_t)sent;
	errno = !self->is_closed ? EAGAIN : self->has_input_ended ? EPIPE : ECONNRESET;
	return -1;
}

static void stream_end_output(struct stream *stream)
{
	struct mux_stream *self = self_of(stream);
	if (self->is_closed || self->is_output_ending)
		return;
	self->is_output_ending = true;
	resume(self);
	mux_flush(self->mux);
}

/* Beginning and end */

static void leave_mux(struct mux_stream *self)
{
	struct mux *mux = MOVE(self->mux);
	list_remove(&self->member);
	list_remove(&self->waiting);
	if (!mux)
		return;
	mux->buffered -= buffer_len(&self->input);
	mux->windows_lent -= self->window - MUX_FIRST_WINDOW;
	if (!mux_can_open(mux))
		mux_flush_later(mux);
	mux->stream_count--;
}

static void settle(struct mux_stream *self)
{
	if (self->is_closed && self->is_abandoned) {
		leave_mux(self);
		free(self);
	} else {
		mux_stream_wake(self);
	}
}

void mux_stream_close(struct mux_stream *self)
{
	self->is_closed = true;
	settle(self);
}

void mux_stream_orphan(struct mux_stream *self, bool keeps_input)
{
	leave_mux(self);
	if (!keeps_input) {
		buffer_free(&self->input);
		self->has_input_ended = false;
	}
	mux_stream_close(self);
}

/* After a clean end, mux.c stops a peer that is still sending. */
static void stream_free(struct stream *stream, bool is_reset)
{
	struct mux_stream *self = self_of(stream);
	bool has_sent_end =
		is_live(self) && nghttp2_session_get_stream_local_close(self->mux->session, self->id) == 1;
	if (is_reset || has_sent_end) {
		reset(self, is_reset ? NGHTTP2_CANCEL : NGHTTP2_NO_ERROR);
	} else if (!self->is_closed) {
		self->is_output_ending = true;
		resume(self);
		mux_flush_later(self->mux);
	}
	self->watched = 0;
	self->is_abandoned = true;
	task_cancel(&self->readable);
	task_cancel(&self->writable);
	drop_input(self, buffer_len(&self->input));
	settle(self);
}

struct mux_stream *mux_stream_new(struct mux *mux)
{
	static const struct stream_ops ops = { stream_receive, stream_send, stream_watch, stream_end_output,
					       stream_free };
	struct mux_stream *self = malloc(sizeof *self);
	if (!self)
		return NULL;
	*self = (struct mux_stream){
		.stream = { .ops = &ops, .fd = -1 },
		.loop = mux->group.loop,
		.mux = mux,
		.input = buffer_with_limit(2 * LARGEST_WINDOW),
		.window = MUX_FIRST_WINDOW,
		.readable.run = on_readable,
		.writable.run = on_writable,
	};
	list_append(&mux->streams, &self->member);
	mux->stream_count++;
	return self;
}
