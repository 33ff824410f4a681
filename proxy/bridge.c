#include "proxy/bridge.h"

#include "common/wire.h"
#include "conf/json.h"
#include "proxy/control.h"

#include <errno.h>

#define MOST_UNSENT (64 * MIB)

enum record_step record_take(struct slice *in, size_t longest, struct slice *body)
{
	struct slice rest = *in;
	uint32_t len;
	if (!wire_take_number(&rest, RECORD_HEADER_SIZE, &len))
		return RECORD_NEED_MORE;
	if (len > longest)
		return RECORD_TOO_LONG;
	if (!slice_take(&rest, len, body))
		return RECORD_NEED_MORE;
	*in = rest;
	return RECORD_DONE;
}

void bridge_stop(struct bridge *bridge)
{
	struct stream *stream = MOVE(bridge->stream);
	if (!stream)
		return;
	stream->ops->free(stream, !bridge->has_socket_ended);
	if (bridge->event)
		event_free(bridge->event);
	close(bridge->socket);
	buffer_free(&bridge->input);
	buffer_free(&bridge->output);
}

/* The socket is not read while its last message waits, so a peer that reads nothing piles up nothing here. */
static void carry_on(struct bridge *bridge, bool is_well)
{
	bool waits = buffer_len(&bridge->output);
	if (is_well && !bridge->output.failed && (waits || !bridge->has_socket_ended) &&
	    bridge->stream->ops->watch(bridge->stream, EV_READ | (waits ? EV_WRITE : 0)) &&
	    (waits ? event_del(bridge->event) : event_add(bridge->event, NULL)) == 0)
		return;
	bridge_stop(bridge);
	bridge->ended(bridge);
}

/* A stream that has closed may still hold its last words, so only reading ends the bridge. */
static void send_output(struct bridge *bridge)
{
	ssize_t sent = bridge->stream->ops->send(bridge->stream, buffer_slice(&bridge->output));
	if (sent > 0 || errno != EAGAIN)
		buffer_consume(&bridge->output, sent > 0 ? (size_t)sent : buffer_len(&bridge->output));
}

void bridge_send(struct bridge *bridge, const json_t *message)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(MOST_UNSENT);
	if (!bridge->stream)
		return;
	json_write(&text, message);
	wire_add_number(&bridge->output, (uint32_t)buffer_len(&text), RECORD_HEADER_SIZE);
	buffer_add(&bridge->output, buffer_slice(&text));
	bridge->output.failed |= text.failed;
	carry_on(bridge, true);
}

static void on_socket(evutil_socket_t socket, UNUSED short events, void *argument)
{
	struct bridge *bridge = argument;
	struct error err = { 0 };
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_auto_t *message = control_receive(socket, &fds, &err);
	if (!message) {
		/* A peer that left with a message unread shows as a reset, ahead of its last words. */
		bridge->has_socket_ended = err.number != EAGAIN && err.number != ECONNRESET;
		carry_on(bridge, true);
	} else if (!bridge->may_send || bridge->may_send(bridge, message, &fds)) {
		bridge_send(bridge, message);
	}
}

/* If the socket's other end has left, its last words are still to be read. */
static bool deliver(struct bridge *bridge, json_t *message)
{
	struct error err = { 0 };
	if (bridge->overhear)
		bridge->overhear(bridge, message);
	return control_send(bridge->socket, message, NULL, &err) || err.number == EPIPE ||
	       err.number == ECONNRESET;
}

static bool take_input(struct bridge *bridge)
{
	struct slice fresh = mux_stream_peek(bridge->stream), body;
	if (!fresh.len && bridge->last_words)
		deliver(bridge, bridge->last_words(bridge));
	if (!fresh.len || !buffer_add(&bridge->input, fresh))
		return false;
	mux_stream_consume(bridge->stream, fresh.len);
	struct slice in = buffer_slice(&bridge->input);
	enum record_step step;
	while ((step = record_take(&in, bridge->longest_message, &body)) == RECORD_DONE)
		if (!deliver(bridge, json_loadb((const char *)body.at, body.len, 0, NULL)))
			return false;
	buffer_consume(&bridge->input, buffer_len(&bridge->input) - in.len);
	return step == RECORD_NEED_MORE;
}

static void on_stream(void *owner, short event)
{
	if (event == EV_WRITE)
		send_output(owner);
	carry_on(owner, event == EV_WRITE || take_input(owner));
}

bool bridge_start(struct bridge *bridge, struct loop *loop, struct stream *stream, int socket)
{
	bridge->stream = stream;
	bridge->socket = socket;
	bridge->input = buffer_with_limit(bridge->longest_message + 4 * MIB);
	bridge->output = buffer_with_limit(MOST_UNSENT);
	bridge->event = event_new(loop->base, socket, EV_READ | EV_PERSIST, on_socket, bridge);
	stream->ready = on_stream;
	stream->owner = bridge;
	if (bridge->event && evutil_make_socket_nonblocking(socket) == 0 &&
	    event_add(bridge->event, NULL) == 0 && stream->ops->watch(stream, EV_READ))
		return true;
	bridge_stop(bridge);
	return false;
}
