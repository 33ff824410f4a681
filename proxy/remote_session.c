#include "proxy/remote_session.h"

#include "proxy/intake.h"
#include "sandbox-setup/handoff.h"

#include <sys/socket.h>

#define LONGEST_MESSAGE (256 * KIB)

enum {
	MOST_SILENT_BEATS = 8,
	/* Beside the sandbox's connections, so that one too many is still refused and logged as such. */
	SPARE_STREAMS = 256,
};

struct caller {
	struct list node;
	struct remote_session *session;
	struct stream *stream;
};

static struct stream *caller_leave(struct caller *caller)
{
	struct stream *stream = caller->stream;
	list_remove(&caller->node);
	free(caller);
	return stream;
}

static void refuse(struct stream *stream)
{
	stream->ops->free(stream, true);
}

static void on_caller(void *owner, UNUSED short event)
{
	struct caller *caller = owner;
	struct tenancy *tenancy = caller->session->tenancy;
	struct stream *stream = caller->stream;
	struct slice in = mux_stream_peek(stream), packet;
	enum record_step step = record_take(&in, HANDOFF_MAX_SIZE, &packet);
	if (step == RECORD_NEED_MORE && !mux_stream_has_ended(stream) && !mux_stream_is_closed(stream)) {
		mux_stream_await_more(stream);
		return;
	}
	caller_leave(caller);
	if (step != RECORD_DONE || !packet.len) {
		refuse(stream);
		return;
	}
	uint8_t *copy = memcpy(tenancy->worker->loop.wire, packet.at, packet.len);
	mux_stream_consume(stream, RECORD_HEADER_SIZE + packet.len);
	if (*copy == HANDOFF_CONNECTION) {
		intake_take_connection(tenancy, slice_of(copy, packet.len), stream);
	} else {
		intake_take_news(tenancy, slice_of(copy, packet.len));
		stream->ops->free(stream, false);
	}
}

static void attend(struct caller *caller)
{
	const struct tenancy *tenancy = caller->session->tenancy;
	if (tenancy)
		caller->stream->ops->watch(caller->stream, tenancy->links.is_frozen ? 0 : EV_READ);
	else
		refuse(caller_leave(caller));
}

static void on_attach(struct inlet *inlet, struct tenancy *tenancy)
{
	struct remote_session *session = CONTAINER_OF(inlet, struct remote_session, inlet);
	session->tenancy = tenancy;
	LIST_EACH (node, &session->callers)
		attend(CONTAINER_OF(node, struct caller, node));
}

static bool is_interrupted(const struct inlet *inlet)
{
	const struct remote_session *session = CONTAINER_OF(inlet, struct remote_session, inlet);
	return !session->tenancy || session->tenancy->is_draining || session->mux.silent_beats > 1;
}

static void on_bridge_ended(struct bridge *bridge)
{
	mux_finish(&CONTAINER_OF(bridge, struct remote_session, bridge)->mux);
}

static void open_control(struct remote_session *session, struct stream *stream)
{
	struct error err;
	int pair[2];
	session->has_control_stream = true;
	session->bridge = (struct bridge){ .longest_message = LONGEST_MESSAGE, .ended = on_bridge_ended };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0) {
		refuse(stream);
	} else if (bridge_start(&session->bridge, &session->inlet.worker->loop, stream, pair[0])) {
		session->control_socket = pair[1];
		session->chain = X509_chain_up_ref(SSL_get0_verified_chain(session->ssl));
		loop_post(session->control_loop, &session->greeted);
		return;
	} else {
		close(pair[1]);
	}
	error_errno(&err, "cannot take its control stream");
	mux_fail(&session->mux, &err);
}

static void on_opened(struct mux *mux, struct stream *stream)
{
	struct remote_session *session = CONTAINER_OF(mux, struct remote_session, mux);
	if (!session->has_control_stream) {
		open_control(session, stream);
		return;
	}
	struct caller *caller = malloc(sizeof *caller);
	if (!caller) {
		refuse(stream);
		return;
	}
	*caller = (struct caller){ .session = session, .stream = stream };
	stream->ready = on_caller;
	stream->owner = caller;
	list_append(&session->callers, &caller->node);
	attend(caller);
}

static void on_closed(struct mux *mux)
{
	struct remote_session *session = CONTAINER_OF(mux, struct remote_session, mux);
	bridge_stop(&session->bridge);
	on_attach(&session->inlet, NULL);
	loop_post(session->control_loop, &session->ended);
}

static void on_start(struct task *task)
{
	static const struct mux_handler handler = { .opened = on_opened, .closed = on_closed };
	struct remote_session *session = CONTAINER_OF(task, struct remote_session, start);
	struct loop *loop = &session->inlet.worker->loop;
	const struct mux_terms terms = { &handler, session->limits.connections + SPARE_STREAMS,
					 session->limits.buffered_bytes, MOST_SILENT_BEATS };
	mux_start(&session->mux, loop, &terms, socket_stream_new(loop->base, session->socket), session->ssl);
}

static void on_cut(struct task *task)
{
	struct error err;
	error_invalid(&err, "it was cut off");
	mux_fail(&CONTAINER_OF(task, struct remote_session, cut)->mux, &err);
}

static void on_send_away(struct task *task)
{
	mux_send_away(&CONTAINER_OF(task, struct remote_session, send_away)->mux);
}

void remote_session_start(struct remote_session *session)
{
	session->inlet.attach = on_attach;
	session->inlet.is_interrupted = is_interrupted;
	session->start.run = on_start;
	session->cut.run = on_cut;
	session->send_away.run = on_send_away;
	list_init(&session->callers);
	loop_post(&session->inlet.worker->loop, &session->start);
}

void remote_session_cut(struct remote_session *session)
{
	loop_post(&session->inlet.worker->loop, &session->cut);
}

void remote_session_send_away(struct remote_session *session)
{
	loop_post(&session->inlet.worker->loop, &session->send_away);
}
