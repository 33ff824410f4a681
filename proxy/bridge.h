/* Carries the control protocol (control.h) between a local socket and the remote channel's first stream.
 *
 * On the channel, a record is a 32-bit length and its bytes. The first stream has one for each control
 * message. Every later stream begins with one that holds a supervisor's packet (sandbox-setup/handoff.h); the
 * bytes of a connection follow it. */
#pragma once

#include "common/packet.h"
#include "proxy/mux.h"

#include <jansson.h>

enum { RECORD_HEADER_SIZE = 4 };

enum record_step { RECORD_TOO_LONG, RECORD_NEED_MORE, RECORD_DONE };

/* Advances *in only past a whole record. */
MUST_CHECK enum record_step record_take(struct slice *in, size_t longest, struct slice *body);

struct bridge {
	/* The owner sets these. */
	size_t longest_message; /* that it takes from the channel */
	/* Optional. False keeps the message back, for bridge_send; it may take descriptors. */
	bool (*may_send)(struct bridge *bridge, json_t *message, struct packet_fds *fds);
	/* Optional: sees each message from the channel. */
	void (*overhear)(struct bridge *bridge, const json_t *message);
	/* Optional: one more message for the socket, or NULL, when the stream has ended. */
	json_t *(*last_words)(struct bridge *bridge);
	/* One side has ended, and what it had sent has been passed on. Both are closed by now. */
	void (*ended)(struct bridge *bridge);

	struct stream *stream;
	int socket;
	struct event *event;
	struct buffer input, output;
	bool has_socket_ended;
};

/* Takes both. After a failure they are closed, and `ended` is not called. */
MUST_CHECK bool bridge_start(struct bridge *bridge, struct loop *loop, struct stream *stream, int socket);
void bridge_send(struct bridge *bridge, const json_t *message);

/* Without calling `ended`. Does nothing unless it is running. */
void bridge_stop(struct bridge *bridge);
