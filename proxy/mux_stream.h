/* Between mux.c and mux_stream.c. */
#pragma once

#include "proxy/mux.h"

#define MUX_FRAME_SIZE (128 * KIB)

struct mux_stream {
	struct stream stream;
	struct loop *loop;
	struct mux *mux; /* NULL once that has closed */
	struct list member, waiting;
	int32_t id;

	struct buffer input;
	size_t low_water; /* it is readable with more input than this */
	size_t window, consumed_this_tick;
	uint64_t tick_ms;
	struct slice lent; /* what `send` is sending, during that call */

	short watched;
	struct task readable, writable;
	bool has_input_ended, is_output_ending, is_closed, is_abandoned, was_fed;
};

struct mux_stream *mux_stream_new(struct mux *mux);
nghttp2_data_provider mux_stream_provider(struct mux_stream *self);
int mux_stream_write_frame(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
			   size_t length, nghttp2_data_source *source, void *mux);

/* Sends whether or not the link is congested, and returns how much the windows let through. */
size_t mux_stream_push(struct mux_stream *self, struct slice bytes);
void mux_stream_take_in(struct mux_stream *self, struct slice bytes);

/* Tells its owner, later, of whatever it waits for. */
void mux_stream_wake(struct mux_stream *self);

/* nghttp2 has let go of it, or the whole mux has. These may free it. */
void mux_stream_close(struct mux_stream *self);
void mux_stream_orphan(struct mux_stream *self, bool keeps_input);

/* Writes nghttp2's frames to the link now, unless nghttp2 is the caller. */
void mux_flush(struct mux *mux);

static inline void mux_flush_later(struct mux *mux)
{
	if (mux->link)
		loop_defer(mux->group.loop, &mux->pump);
}
