#include "proxy/server.h"

#include "conf/json.h"
#include "proxy/control.h"
#include "proxy/grants.h"
#include "proxy/lease.h"
#include "proxy/monitor.h"
#include "proxy/remote.h"
#include "proxy/standing.h"
#include "sandbox-setup/proxy_confinement.h"

#include <errno.h>
#include <signal.h>

#include <sys/resource.h>

enum { DRAIN_TICK_MS = 50, ACCEPT_PAUSE_MS = 100 };

static void notify(const struct server *server, const char *state)
{
	if (server->config->notify >= 0)
		send(server->config->notify, state, strlen(state), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void tell_porter(const struct server *server, const char *type)
{
	struct error err;
	if (!control_send(server->config->porter, json_pack("{ss}", "type", type), NULL, &err))
		report("cannot reach the process that reads the configuration: %s", err.cause);
}

void server_check_end(struct server *server)
{
	if (server->is_draining && list_is_empty(&server->leases) && !remote_has_clients(server->remote))
		server->loop.stopping = true;
}

static void on_listener(evutil_socket_t fd, UNUSED short events, void *argument)
{
	int socket = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (socket >= 0)
		peer_admit(argument, socket, false);
	else if (errno == EMFILE || errno == ENFILE)
		usleep(ACCEPT_PAUSE_MS * 1000); /* it stays readable, and the loop must not spin */
}

static void on_drain_tick(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct server *server = argument;
	LIST_EACH (node, &server->leases)
		lease_drain(CONTAINER_OF(node, struct lease, node),
			    server->loop.now_ms >= server->drain_ends_ms);
	server_check_end(server);
}

/* A second signal does not wait. */
static void on_terminate(UNUSED evutil_socket_t signal, UNUSED short events, void *argument)
{
	struct server *server = argument;
	uint64_t seconds = (uint64_t)json_number_at(server->config->settings, "drain_seconds");
	struct timeval tick = milliseconds(DRAIN_TICK_MS);
	server->drain_ends_ms = server->is_draining ? 0 : server->loop.now_ms + 1000 * seconds;
	server->is_draining = true;
	notify(server, "STOPPING=1");
	tell_porter(server, "drain");
	/* The next proxy can then take the socket's place while this one finishes. */
	for (size_t i = 0; i < SERVER_LISTENERS; i++) {
		if (server->listener_events[i])
			event_free(MOVE(server->listener_events[i]));
		fd_closep(&server->config->listeners[i]);
	}
	remote_drain(server->remote);
	event_add(server->drain_timer, &tick);
	on_drain_tick(-1, 0, server);
}

static void on_hang_up(UNUSED evutil_socket_t signal, UNUSED short events, void *argument)
{
	struct server *server = argument;
	struct error err;
	if (!audit_log_reopen(server->workforce.log, &err))
		report("%s", err.cause);
	tell_porter(server, "reload");
}

static bool adopt_settings(struct server *server, json_t *document, struct error *err)
{
	struct settings *settings = settings_import(document, err);
	if (!settings)
		return false;
	settings_release(server->settings);
	server->settings = settings;
	json_incref(document);
	json_decref(server->config->settings);
	server->config->settings = document;
	if (!remote_adopt_settings(server->remote, err))
		return false;
	LIST_EACH (node, &server->leases)
		lease_adopt_settings(CONTAINER_OF(node, struct lease, node));
	return true;
}

static void give_up(struct server *server)
{
	server->has_failed = true;
	event_del(event_base_get_running_event(server->loop.base));
	on_terminate(SIGTERM, 0, server);
}

static void on_porter(evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct server *server = argument;
	struct error err;
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	AUTO(secret_json_freep) json_t *message = control_receive(fd, &fds, &err);
	if (!message) {
		report("the process that reads the configuration is lost, so this one stops: %s", err.cause);
		give_up(server);
		return;
	}
	if (control_is(message, "values")) {
		grants_share_out(server, json_object_get(message, "answer"));
	} else if (control_is(message, "approvals")) {
		standing_adopt(server, json_object_get(message, "approvals"));
	} else if (control_is(message, "error")) {
		report("the old configuration stays: %s", json_text_at(message, "cause"));
	} else if (adopt_settings(server, json_object_get(message, "settings"), &err)) {
		tell_porter(server, "adopted");
		report("reloaded the configuration");
	} else {
		/* The porter has moved on to the new credentials, which the old grants must not receive. */
		report("cannot take the new configuration, so the proxy stops: %s", err.cause);
		give_up(server);
	}
}

static struct event *watch(struct server *server, int fd, short kind, event_callback_fn callback)
{
	struct event *event = event_new(server->loop.base, fd, kind | EV_PERSIST, callback, server);
	if (event && event_add(event, NULL) != 0)
		event_free(MOVE(event));
	return event;
}

static bool watch_all(struct server *server)
{
	const struct server_config *config = server->config;
	for (size_t i = 0; i < SERVER_LISTENERS; i++)
		if (config->listeners[i] >= 0 &&
		    !(server->listener_events[i] = watch(server, config->listeners[i], EV_READ, on_listener)))
			return false;
	if (!server_is_shared(server))
		return true;
	struct event **event = server->daemon_events;
	return evutil_make_socket_nonblocking(config->porter) == 0 &&
	       (*event++ = watch(server, SIGTERM, EV_SIGNAL, on_terminate)) &&
	       (*event++ = watch(server, SIGINT, EV_SIGNAL, on_terminate)) &&
	       (*event++ = watch(server, SIGHUP, EV_SIGNAL, on_hang_up)) &&
	       (*event = watch(server, config->porter, EV_READ, on_porter)) &&
	       (server->drain_timer = event_new(server->loop.base, -1, EV_PERSIST, on_drain_tick, server));
}

static void get_status(void *context, struct monitor_status *status, struct buffer *more)
{
	const struct server *server = context;
	*status = (struct monitor_status){ .not_ready = server->is_draining ? "it is shutting down" : NULL };
	LIST_EACH (node, &server->leases)
		status->sandboxes++;
	metrics_write_value(more, "approvals", "Approvals that it holds for remote sandboxes.",
			    standing_count(server));
}

static bool start_monitor(struct server *server, struct error *err)
{
	const struct server_config *config = server->config;
	const struct monitor_options options = { config->metrics, &server->workforce, get_status, server };
	if (!config->metrics || (server->monitor = monitor_start(server->loop.base, &options, err)))
		return true;
	if (config->metrics_is_optional)
		report("there are no metrics: %s; set `metrics` to another port, or to `off`", err->cause);
	return config->metrics_is_optional;
}

static void prepare_process(void)
{
	/* Both must show as failed writes. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	struct rlimit descriptors;
	if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ descriptors.rlim_max, descriptors.rlim_max });
}

static bool start(struct server *server, struct error *err)
{
	const struct server_config *config = server->config;
	if (getsockopt(config->listeners[0], SOL_SOCKET, SO_NETNS_COOKIE, &server->network,
		       &(socklen_t){ sizeof server->network }) != 0)
		return error_errno(err, "cannot tell network namespaces apart, which needs Linux 5.14");
	return adopt_settings(server, config->settings, err) && start_monitor(server, err) &&
	       (!config->remote_listener ||
		(server->remote = remote_start(server, fd_move(config->remote_listener), err))) &&
	       proxy_confinement_enter(audit_log_directory_fd(config->log), err) &&
	       workforce_start(&server->workforce, config->worker_count, err) &&
	       (watch_all(server) || error_memory(err));
}

static void free_events(struct event **events, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (events[i])
			event_free(events[i]);
}

static void stop(struct server *server)
{
	for (struct peer *peer; (peer = LIST_FRONT(&server->peers, struct peer, node));)
		peer_free(peer);
	if (server->monitor)
		monitor_stop(server->monitor);
	remote_free(server->remote);
	workforce_stop(&server->workforce);
	free_events(server->listener_events, COUNT_OF(server->listener_events));
	free_events(server->daemon_events, COUNT_OF(server->daemon_events));
	free_events(&server->drain_timer, 1);
	settings_release(server->settings);
	json_decref(server->undone_approvals);
	loop_free(&server->loop);
}

bool server_run(struct server_config *config, struct error *err)
{
	struct server server = { .config = config, .workforce.log = config->log };
	struct error unsent;
	prepare_process();
	list_init(&server.peers);
	list_init(&server.leases);
	bool has_started = loop_init(&server.loop, err) && start(&server, err);
	if (has_started) {
		if (server_is_shared(&server)) {
			tell_porter(&server, "adopted");
			report("ready on %s", config->socket_path);
		} else {
			peer_admit(&server, config->launcher, true);
		}
		notify(&server, "READY=1");
		loop_run(&server.loop);
	} else if (!server_is_shared(&server) &&
		   !control_send(config->launcher, control_error(err), NULL, &unsent)) {
		report("%s", err->cause);
	}
	stop(&server);
	return has_started && (!server.has_failed || error_invalid(err, "stopped after that failure"));
}
