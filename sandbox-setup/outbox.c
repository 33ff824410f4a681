#include "sandbox-setup/outbox.h"

#include "common/packet.h"

#include <errno.h>
#include <poll.h>

enum { FLUSH_PATIENCE_MS = 3000, RING_SIZE = OUTBOX_CAPACITY + OUTBOX_RESERVE };

struct parcel {
	struct buffer packet;
	int connection;
};

struct outbox {
	int socket;
	struct event *on_writable;
	void (*on_room)(void *);
	void *context;
	size_t first, count;
	struct parcel ring[RING_SIZE];
};

static void drop_first(struct outbox *outbox)
{
	struct parcel *parcel = &outbox->ring[outbox->first];
	fd_closep(&parcel->connection);
	/* While the proxy keeps up, one parcel and its memory serve for all. */
	outbox->first = --outbox->count ? (outbox->first + 1) % RING_SIZE : 0;
}

static void send_queued(struct outbox *outbox)
{
	while (outbox->count) {
		const struct parcel *parcel = &outbox->ring[outbox->first];
		struct packet_fds fds = { { parcel->connection }, parcel->connection >= 0 };
		if (!packet_send(outbox->socket, buffer_slice(&parcel->packet), &fds) && errno == EAGAIN) {
			event_add(outbox->on_writable, NULL);
			return;
		}
		drop_first(outbox);
	}
}

static void on_writable(UNUSED int fd, UNUSED short what, void *context)
{
	struct outbox *outbox = context;
	bool was_full = outbox_is_full(outbox);
	send_queued(outbox);
	if (was_full && !outbox_is_full(outbox))
		outbox->on_room(outbox->context);
}

struct outbox *outbox_new(struct event_base *loop, int socket, void (*on_room)(void *), void *context)
{
	struct outbox *outbox = malloc(sizeof *outbox);
	if (!outbox) {
		close(socket);
		return NULL;
	}
	*outbox = (struct outbox){ .socket = socket, .on_room = on_room, .context = context };
	for (size_t i = 0; i < RING_SIZE; i++)
		outbox->ring[i] = (struct parcel){ buffer_with_limit(HANDOFF_MAX_SIZE), -1 };
	outbox->on_writable = event_new(loop, socket, EV_WRITE, on_writable, outbox);
	if (outbox->on_writable && evutil_make_socket_nonblocking(socket) == 0)
		return outbox;
	outbox_free(outbox);
	return NULL;
}

void outbox_free(struct outbox *outbox)
{
	if (!outbox)
		return;
	for (size_t i = 0; i < RING_SIZE; i++) {
		buffer_free(&outbox->ring[i].packet);
		fd_closep(&outbox->ring[i].connection);
	}
	if (outbox->on_writable)
		event_free(outbox->on_writable);
	close(outbox->socket);
	free(outbox);
}

bool outbox_is_full(const struct outbox *outbox)
{
	return outbox->count >= OUTBOX_CAPACITY;
}

bool outbox_has_reserve(const struct outbox *outbox)
{
	return outbox->count < RING_SIZE;
}

void outbox_send(struct outbox *outbox, const struct handoff *handoff, int connection)
{
	struct parcel *parcel = &outbox->ring[(outbox->first + outbox->count) % RING_SIZE];
	buffer_clear(&parcel->packet);
	if (!handoff_encode(handoff, &parcel->packet)) {
		fd_closep(&connection);
		return;
	}
	parcel->connection = connection;
	if (++outbox->count == 1)
		send_queued(outbox);
}

void outbox_flush(struct outbox *outbox)
{
	while (outbox->count) {
		/* Sending then fails at once, now and later. */
		if (poll(&(struct pollfd){ .fd = outbox->socket, .events = POLLOUT }, 1, FLUSH_PATIENCE_MS) ==
		    0)
			shutdown(outbox->socket, SHUT_WR);
		send_queued(outbox);
	}
}
