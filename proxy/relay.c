#include "proxy/relay.h"

#include <errno.h>

struct relay {
	struct relays *relays;
	struct stream *local, *remote;
	bool is_upload_over, is_download_over;
	bool is_upload_blocked, is_download_blocked;
	bool is_deaf; /* the workload has closed its socket, and what it wrote before is still to be read */
};

static void end_upload(struct relay *relay)
{
	if (relay->is_upload_over)
		return;
	relay->is_upload_over = true;
	relay->relays->uploading--;
	loop_defer(relay->relays->loop, relay->relays->on_fewer);
}

static void relay_free(struct relay *relay, bool is_cut)
{
	end_upload(relay);
	relay->local->ops->free(relay->local, is_cut);
	relay->remote->ops->free(relay->remote, is_cut);
	relay->relays->count--;
	loop_defer(relay->relays->loop, relay->relays->on_fewer);
	free(relay);
}

static bool upload(struct relay *relay)
{
	uint8_t *space = relay->relays->loop->wire;
	size_t room = mux_stream_room(relay->remote);
	relay->is_upload_blocked = !room;
	if (!room)
		return true;
	ssize_t len = relay->local->ops->receive(relay->local, space, room);
	if (len > 0)
		return relay->remote->ops->send(relay->remote, slice_of(space, (size_t)len)) == len;
	if (len < 0)
		return errno == EAGAIN || errno == EINTR;
	relay->remote->ops->end_output(relay->remote);
	end_upload(relay);
	return true;
}

static bool download(struct relay *relay)
{
	struct slice bytes = mux_stream_peek(relay->remote);
	ssize_t sent = bytes.len ? relay->local->ops->send(relay->local, bytes) : 0;
	/* Any other error was a reset, and reading would now take that for an end. */
	if (sent < 0 && errno != EAGAIN && errno != EINTR)
		return relay->is_download_over = relay->is_deaf = errno == EPIPE;
	if (sent > 0)
		mux_stream_consume(relay->remote, (size_t)sent);
	relay->is_download_blocked = sent != (ssize_t)bytes.len;
	if (!relay->is_download_blocked && mux_stream_has_ended(relay->remote)) {
		relay->local->ops->end_output(relay->local);
		relay->is_download_over = true;
	}
	return true;
}

static bool watch(struct relay *relay)
{
	bool uploads = !relay->is_upload_over, downloads = !relay->is_download_over;
	short local = (short)((uploads && !relay->is_upload_blocked ? EV_READ : 0) |
			      (downloads && relay->is_download_blocked ? EV_WRITE : 0));
	short remote = (short)((uploads && relay->is_upload_blocked ? EV_WRITE : 0) |
			       (downloads && !relay->is_download_blocked ? EV_READ : 0) |
			       (mux_stream_is_closed(relay->remote) ? 0 : EV_CLOSED));
	return relay->local->ops->watch(relay->local, local) &&
	       relay->remote->ops->watch(relay->remote, remote);
}

static void carry_on(struct relay *relay, bool is_well)
{
	if (is_well && mux_stream_is_closed(relay->remote)) {
		end_upload(relay);
		/* As on a socket, what came before a reset is offered once. */
		is_well = (relay->is_download_over || download(relay)) && mux_stream_has_ended(relay->remote);
	}
	if (is_well && relay->is_upload_over && relay->is_download_over)
		relay_free(relay, relay->is_deaf);
	else if (!is_well || !watch(relay))
		relay_free(relay, true);
}

static void on_local(void *relay, short event)
{
	carry_on(relay, event == EV_READ ? upload(relay) : download(relay));
}

static void on_remote(void *relay, short event)
{
	carry_on(relay, event == EV_CLOSED || (event == EV_READ ? download(relay) : upload(relay)));
}

void relay_start(struct relays *relays, int socket, struct stream *remote)
{
	struct stream *local = socket_stream_new(relays->loop->base, socket);
	struct relay *relay = local && remote ? malloc(sizeof *relay) : NULL;
	if (!relay) {
		if (local)
			local->ops->free(local, true);
		if (remote)
			remote->ops->free(remote, true);
		return;
	}
	*relay = (struct relay){ relays, local, remote, .is_deaf = false };
	local->ready = on_local;
	remote->ready = on_remote;
	local->owner = remote->owner = relay;
	relays->count++;
	relays->uploading++;
	carry_on(relay, upload(relay));
}
