#include "proxy/stream.h"

#include <event2/event_struct.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

struct socket_stream {
	struct stream stream;
	struct event readable, writable;
	short watched;
};

static ssize_t socket_receive(struct stream *stream, void *bytes, size_t size)
{
	return recv(stream->fd, bytes, size, MSG_DONTWAIT);
}

static ssize_t socket_send(struct stream *stream, struct slice bytes)
{
	return send(stream->fd, bytes.at, bytes.len, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static bool set_watch(struct event *event, bool wanted)
{
	return (wanted ? event_add(event, NULL) : event_del(event)) == 0;
}

static bool socket_watch(struct stream *stream, short wanted)
{
	struct socket_stream *self = CONTAINER_OF(stream, struct socket_stream, stream);
	short changed = self->watched ^ wanted;
	self->watched = wanted;
	return (!(changed & EV_READ) || set_watch(&self->readable, wanted & EV_READ)) &&
	       (!(changed & EV_WRITE) || set_watch(&self->writable, wanted & EV_WRITE));
}

static void socket_end_output(struct stream *stream)
{
	shutdown(stream->fd, SHUT_WR);
}

static void reset_on_close(int fd, bool resets)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ resets, 0 }, sizeof(struct linger));
}

static void socket_free(struct stream *stream, bool reset)
{
	struct socket_stream *self = CONTAINER_OF(stream, struct socket_stream, stream);
	event_del(&self->readable);
	event_del(&self->writable);
	if (!reset)
		reset_on_close(stream->fd, false);
	close(stream->fd);
	free(self);
}

static void on_ready(UNUSED evutil_socket_t fd, short event, void *argument)
{
	struct stream *stream = argument;
	stream->ready(stream->owner, event);
}

struct stream *socket_stream_new(struct event_base *base, int fd)
{
	static const struct stream_ops ops = { socket_receive, socket_send, socket_watch, socket_end_output,
					       socket_free };
	/* Should the proxy be killed, the peer must not take what it has for the whole. This also undoes any
	 * lingering that a supervisor asked for, which would make close() wait. */
	reset_on_close(fd, true);
	struct socket_stream *self = malloc(sizeof *self);
	if (!self) {
		close(fd);
		return NULL;
	}
	/* Writes are already gathered for each turn of the loop. */
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	self->stream = (struct stream){ .ops = &ops, .fd = fd };
	self->watched = 0;
	event_assign(&self->readable, base, fd, EV_READ | EV_PERSIST, on_ready, &self->stream);
	event_assign(&self->writable, base, fd, EV_WRITE | EV_PERSIST, on_ready, &self->stream);
	return &self->stream;
}
