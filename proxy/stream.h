/* Two-way bytes under a link. A socket is one kind; anything with these operations can carry a client. */
#pragma once

#include "common/slice.h"

#include <event2/event.h>

struct stream;

struct stream_ops {
	/* As recv and send on a non-blocking socket. */
	ssize_t (*receive)(struct stream *stream, void *bytes, size_t size);
	ssize_t (*send)(struct stream *stream, struct slice bytes);
	/* `ready` is called for as long as a wanted event (EV_READ, EV_WRITE) holds. */
	bool (*watch)(struct stream *stream, short wanted);
	void (*end_output)(struct stream *stream);
	/* `reset` makes the peer see an error, not an end. */
	void (*free)(struct stream *stream, bool reset);
};

struct stream {
	const struct stream_ops *ops;
	int fd; /* for splice; -1 unless it is a socket */
	void (*ready)(void *owner, short event);
	void *owner;
};

/* Takes a connected, non-blocking TCP socket, and closes it even when memory runs out. */
struct stream *socket_stream_new(struct event_base *base, int fd);
