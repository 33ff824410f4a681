#include "proxy/forwarder.h"

#include "common/wire.h"
#include "conf/json.h"
#include "proxy/bridge.h"
#include "proxy/control.h"
#include "proxy/relay.h"
#include "proxy/remote_address.h"
#include "sandbox-setup/handoff.h"
#include "sandbox-setup/proxy_confinement.h"
#include "sandbox-setup/streams.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#define LONGEST_MESSAGE (64 * MIB)
#define MOST_BUFFERED (256 * MIB)

enum { CONNECT_MS = 2500, MOST_SILENT_BEATS = 3, PACKETS_A_TURN = 32, UPLOAD_GRACE_SECONDS = 2 };

struct forwarder {
	struct loop loop;
	struct mux mux;
	struct bridge bridge;
	struct relays relays;
	char address[REMOTE_ADDRESS_TEXT_SIZE];
	bool has_closed, has_told_of_move;

	int handoff; /* the launcher's order carries it */
	struct event *intake;
	bool is_ready, is_handoff_empty;

	/* The launcher's `close` waits until what the workload had sent has gone. */
	json_t *held_close;
	struct deadline grace;
	struct task review;
};

static void forward_packet(struct forwarder *self, struct slice packet, int socket)
{
	AUTO(buffer_free) struct buffer record = buffer_with_limit(MUX_FIRST_WINDOW);
	wire_add_number(&record, (uint32_t)packet.len, RECORD_HEADER_SIZE);
	struct stream *stream =
		buffer_add(&record, packet) ? mux_open(&self->mux, buffer_slice(&record)) : NULL;
	if (socket >= 0)
		relay_start(&self->relays, socket, stream);
	else if (stream)
		stream->ops->free(stream, false);
}

/* While the channel can take no more, packets wait in their socket, for this proxy or the next. */
static bool takes_packets(const struct forwarder *self)
{
	return self->is_ready && self->handoff >= 0 && mux_can_open(&self->mux);
}

static void on_handoff(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct forwarder *self = argument;
	loop_defer(&self->loop, &self->review);
	for (size_t i = 0; i < PACKETS_A_TURN && takes_packets(self); i++) {
		AUTO(packet_fds_close) struct packet_fds fds = { 0 };
		ssize_t len = packet_receive_now(self->handoff, self->loop.wire, HANDOFF_MAX_SIZE, &fds);
		self->is_handoff_empty = !len || (len < 0 && errno == EAGAIN);
		if (len > 0)
			forward_packet(self, slice_of(self->loop.wire, (size_t)len),
				       fds.count ? fd_move(&fds.fd[0]) : -1);
		else if (!len)
			self->is_ready = false;
		else if (self->is_handoff_empty)
			return;
		else
			report("a connection was dropped: %s", strerror(errno));
	}
}

static void send_close(struct forwarder *self)
{
	json_auto_t *message = MOVE(self->held_close);
	deadline_clear(&self->grace);
	bridge_send(&self->bridge, message);
}

static void on_grace(struct deadline *deadline)
{
	send_close(CONTAINER_OF(deadline, struct forwarder, grace));
}

static void tell_of_move(struct forwarder *self)
{
	struct error err;
	self->has_told_of_move = true;
	if (self->bridge.stream &&
	    !control_send(self->bridge.socket, json_pack("{ss}", "type", "moving"), NULL, &err))
		mux_fail(&self->mux, &err);
}

static void on_review(struct task *task)
{
	struct forwarder *self = CONTAINER_OF(task, struct forwarder, review);
	if (self->intake && takes_packets(self))
		event_add(self->intake, NULL);
	else if (self->intake)
		event_del(self->intake);
	if (self->mux.is_leaving && self->intake && !self->has_told_of_move)
		tell_of_move(self);
	if (self->held_close && self->is_handoff_empty && !self->relays.uploading)
		send_close(self);
	self->loop.stopping |= self->has_closed && !self->relays.count;
}

static bool on_launchers_message(struct bridge *bridge, json_t *message, struct packet_fds *fds)
{
	struct forwarder *self = CONTAINER_OF(bridge, struct forwarder, bridge);
	if (control_is(message, "open") && fds->count && self->handoff < 0)
		self->handoff = fd_move(&fds->fd[0]);
	if (!control_is(message, "close") || self->held_close)
		return true;
	self->held_close = json_incref(message);
	deadline_set(&self->loop, &self->grace, UPLOAD_GRACE_SECONDS);
	on_handoff(-1, 0, self);
	return false;
}

static void on_proxys_message(struct bridge *bridge, const json_t *message)
{
	struct forwarder *self = CONTAINER_OF(bridge, struct forwarder, bridge);
	if (!control_is(message, "ready") || self->handoff < 0 || self->intake)
		return;
	self->intake = event_new(self->loop.base, self->handoff, EV_READ | EV_PERSIST, on_handoff, self);
	self->is_ready = self->intake;
	loop_defer(&self->loop, &self->review);
}

static void on_bridge_ended(struct bridge *bridge)
{
	mux_finish(&CONTAINER_OF(bridge, struct forwarder, bridge)->mux);
}

/* The launcher hears why, after whatever the proxy had said. */
static json_t *last_words(struct bridge *bridge)
{
	struct forwarder *self = CONTAINER_OF(bridge, struct forwarder, bridge);
	struct error err = self->mux.failure;
	if (!self->mux.has_failed)
		return NULL;
	error_prefix(&err, "%s", self->address);
	return control_error(&err);
}

static void on_greeted(struct mux *mux)
{
	CONTAINER_OF(mux, struct forwarder, mux)->loop.stopping = true;
}

static void on_changed(struct mux *mux)
{
	struct forwarder *self = CONTAINER_OF(mux, struct forwarder, mux);
	loop_defer(&self->loop, &self->review);
}

static void on_closed(struct mux *mux)
{
	CONTAINER_OF(mux, struct forwarder, mux)->has_closed = true;
	on_changed(mux);
}

static bool try_address(struct forwarder *self, const struct remote_address *address, SSL_CTX *context,
			const char *server_name, struct error *err)
{
	static const struct mux_handler handler = { on_greeted, NULL, on_changed, on_closed };
	static const struct mux_terms terms = { &handler, 0, MOST_BUFFERED, MOST_SILENT_BEATS };
	remote_address_format(address, self->address);
	AUTO(fd_closep) int socket = remote_address_connect(address, CONNECT_MS);
	SSL *ssl = socket < 0 ? NULL : remote_tls_connect(context, server_name);
	if (!ssl)
		return error_errno(err, "%s", self->address);
	self->has_closed = false;
	mux_start(&self->mux, &self->loop, &terms, socket_stream_new(self->loop.base, fd_move(&socket)), ssl);
	while (!self->has_closed && !(self->mux.is_greeted && self->mux.link)) {
		self->loop.stopping = false;
		loop_run(&self->loop);
	}
	*err = self->mux.failure;
	return !self->has_closed || error_prefix(err, "%s", self->address);
}

static bool try_target(struct forwarder *self, const char *text, const char *server_name, SSL_CTX *context,
		       struct buffer *causes)
{
	AUTO(buffer_free) struct buffer addresses = buffer_with_limit(MIB);
	struct remote_target target;
	struct remote_address address;
	struct error err;
	if (!remote_target_parse(text, &target))
		return false;
	if (!remote_target_resolve(&target, &addresses, &err))
		buffer_printf(causes, "; %s", err.cause);
	for (struct slice rest = buffer_slice(&addresses), one; slice_take(&rest, sizeof address, &one);) {
		memcpy(&address, one.at, one.len);
		if (try_address(self, &address, context, server_name ? server_name : target.host, &err))
			return true;
		buffer_printf(causes, "; %s", err.cause);
	}
	return false;
}

static bool dial(struct forwarder *self, const struct remote_options *options, size_t first,
		 struct error *err)
{
	AUTO(buffer_free) struct buffer causes = buffer_with_limit(MIB);
	AUTO(secret_json_freep) json_t *contents = remote_tls_read(&options->files, err);
	AUTO(SSL_CTX_freep) SSL_CTX *context = contents ? remote_tls_context(contents, false, err) : NULL;
	if (!context)
		return false;
	const struct policy_strings *targets = &options->targets;
	for (size_t i = 0; i < targets->count; i++)
		if (try_target(self, targets->items[(first + i) % targets->count], options->server_name,
			       context, &causes))
			return true;
	struct slice all = buffer_slice(&causes);
	slice_skip(&all, SLICE("; "));
	return error_invalid(err, "cannot reach a proxy: %.*s", SLICE_ARGS(all));
}

static bool connect_launcher(struct forwarder *self, int launcher, struct error *err)
{
	struct stream *control = mux_open(&self->mux, SLICE_EMPTY);
	if (!control)
		return error_invalid(err, "%s takes no more sandboxes", self->address);
	return control_send(launcher, json_pack("{ss ss}", "type", "connected", "address", self->address),
			    NULL, err) &&
	       (bridge_start(&self->bridge, &self->loop, control, launcher) || error_memory(err));
}

static void prepare_process(int launcher)
{
	sigset_t all;
	struct rlimit descriptors;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "postern-forward");
	prctl(PR_SET_DUMPABLE, 0);
	streams_release();
	streams_close_others(&launcher, 1);
	if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ descriptors.rlim_max, descriptors.rlim_max });
}

static _Noreturn void become_forwarder(const struct remote_options *options, size_t first, unsigned delay_ms,
				       int launcher)
{
	static struct forwarder self = {
		.bridge = { LONGEST_MESSAGE, on_launchers_message, on_proxys_message, last_words,
			    on_bridge_ended },
		.relays = { .loop = &self.loop, .on_fewer = &self.review },
		.handoff = -1,
		.grace.expire = on_grace,
		.review.run = on_review,
	};
	struct error err;
	prepare_process(launcher);
	usleep(1000 * delay_ms);
	if (!loop_init(&self.loop, &err) || !dial(&self, options, first, &err) ||
	    !proxy_confinement_enter(-1, &err) || !connect_launcher(&self, launcher, &err))
		_exit(control_send(launcher, control_error(&err), NULL, &err) ? EXIT_SUCCESS : EXIT_FAILURE);
	self.loop.stopping = false;
	loop_run(&self.loop);
#ifdef __SANITIZE_ADDRESS__
	__lsan_do_leak_check();
#endif
	_exit(EXIT_SUCCESS);
}

pid_t forwarder_start(const struct remote_options *options, size_t first_target, unsigned delay_ms,
		      int *control_socket, struct error *err)
{
	int pair[2] = { -1, -1 };
	pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0 ? fork() : -1;
	if (child == 0)
		become_forwarder(options, first_target, delay_ms, pair[1]);
	if (child < 0)
		error_errno(err, "cannot start the process that reaches the proxy");
	else
		*control_socket = fd_move(&pair[0]);
	fd_closep(&pair[0]);
	fd_closep(&pair[1]);
	return child;
}
