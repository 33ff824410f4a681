/* The remote channel: many streams over one link, as HTTP/2 CONNECT requests, each with a window of its own.
 * Both ends use this. The client opens every stream. All of it stays on one loop. */
#pragma once

#include "proxy/http2_library.h"
#include "proxy/link.h"

/* What a stream may send before its reader has taken anything. */
#define MUX_FIRST_WINDOW (132 * KIB)

struct mux;

/* None but `closed` may free the mux. */
struct mux_handler {
	/* Optional: the peer has passed the handshake, and has sent its settings. */
	void (*greeted)(struct mux *mux);
	/* Only a server has this. It takes the stream, but cannot send on it before it returns. */
	void (*opened)(struct mux *mux, struct stream *stream);
	/* Only a client has this: mux_can_open or `is_leaving` may have changed. */
	void (*changed)(struct mux *mux);
	/* The link is gone, and every stream has been told. */
	void (*closed)(struct mux *mux);
};

struct mux_terms {
	const struct mux_handler *handler;
	size_t most_streams, most_buffered; /* beyond these, a stream is reset */
	unsigned most_silent_beats;         /* each is about a second and a half */
};

struct mux {
	struct mux_terms terms;
	struct link *link; /* NULL once it is closing */
	bool is_greeted;
	bool has_heard_peer; /* known once it is closed */
	bool is_leaving;     /* the server wants no more streams */
	bool has_failed;
	struct error failure;

	nghttp2_session *session;
	struct link_group group;
	struct budget budget;
	struct list streams;
	struct list hungry, fed; /* writers that wait for the link; the first have had no turn */
	size_t stream_count, buffered, windows_lent;
	struct task pump, end;
	struct deadline beat;
	unsigned silent_beats;
	time_t expires; /* with the peer's certificate; 0 without TLS */
	bool is_receiving;
};

/* Takes the socket's stream and `ssl`, whose role is set; either may be NULL, and without `ssl` the channel
 * is plain. A failure, like any other end, leads to `closed`. */
void mux_start(struct mux *mux, struct loop *loop, const struct mux_terms *terms, struct stream *socket,
	       SSL *ssl);

/* Ends it once what has been written has gone, or after a few seconds. */
void mux_finish(struct mux *mux);
/* Ends it now. */
void mux_fail(struct mux *mux, const struct error *err);

/* Asks the client to open its next streams elsewhere. */
void mux_send_away(struct mux *mux);

bool mux_can_open(const struct mux *mux);
/* A stream that has already sent `first`, which fits the first window. NULL on failure. */
struct stream *mux_open(struct mux *mux, struct slice first);

/* Beside the operations of any stream, these let an owner do without buffers of its own. It may also watch
 * for EV_CLOSED, which holds once nothing more can be sent. A stream may outlive its mux. */

/* What has arrived; valid until the next call on the stream, or the end of the callback. */
struct slice mux_stream_peek(const struct stream *stream);
void mux_stream_consume(struct stream *stream, size_t len);
/* It is not readable again until more than that has arrived, or the stream ends. */
void mux_stream_await_more(struct stream *stream);
/* Whether the peer has ended its output cleanly, and whether the stream is over, cleanly or not. */
bool mux_stream_has_ended(const struct stream *stream);
bool mux_stream_is_closed(const struct stream *stream);
/* How much `send` would take now. */
size_t mux_stream_room(struct stream *stream);
