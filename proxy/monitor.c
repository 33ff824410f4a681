/* One request for each connection, of which only the first line matters. libevent's HTTP server cannot limit
 * its connections, and is one more library for every `postern run` to load. */
#include "config.h"

#include "proxy/monitor.h"

#include "common/clock.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>

#define HEAD_LIMIT (8 * KIB)
#define ANSWER_LIMIT MIB

enum { MOST_CLIENTS = 16, CLIENT_TIMEOUT_MS = 10000, ACCEPT_PAUSE_MS = 200 };

struct monitor {
	struct monitor_options options;
	struct evconnlistener *listener;
	struct event *accept_timer;
	uint64_t start_time;

	/* A ring: a new client takes the place of the oldest, so idle ones cannot shut out a probe. */
	struct client {
		struct monitor *monitor;
		struct bufferevent *stream;
	} clients[MOST_CLIENTS];
	size_t next_client;
};

static void write_metrics(struct buffer *body, const struct monitor *monitor,
			  const struct monitor_status *status)
{
	const struct workforce *workforce = monitor->options.workforce;
	struct metrics total = { 0 };
	size_t connections = 0;
	for (size_t i = 0; i < workforce->count; i++) {
		metrics_merge(&total, &workforce->workers[i].metrics);
		connections += workforce->workers[i].connection_count;
	}
	metrics_write(body, &total);
	metrics_write_value(body, "sandboxes", "Sandboxes that are open.", status->sandboxes);
	metrics_write_value(body, "connections", "Connections from sandboxes that are open.", connections);
	metrics_write_value(body, "ready", "1 while sandboxes are taken on and served.", !status->not_ready);
	metrics_write_value(body, "log_failed", "1 while all is denied because the log cannot be written.",
			    audit_log_failure(workforce->log) != NULL);
	metrics_write_value(body, "start_time_seconds", "When the proxy started.", monitor->start_time);
	buffer_add(body, SLICE("# HELP postern_build_info The version.\n# TYPE postern_build_info gauge\n"
			       "postern_build_info{version=\"" PACKAGE_VERSION "\"} 1\n"));
}

/* Fills the body, and returns the status. */
static const char *get(const struct monitor *monitor, struct slice path, struct buffer *body)
{
	struct monitor_status status = { 0 };
	monitor->options.get_status(monitor->options.context, &status, body);
	const struct error *failure = audit_log_failure(monitor->options.workforce->log);
	if (failure)
		status.not_ready = failure->cause;
	if (slice_equal(path, SLICE("/metrics"))) {
		write_metrics(body, monitor, &status);
		return "200 OK";
	}
	buffer_clear(body);
	bool asks_ready = slice_equal(path, SLICE("/readyz"));
	if (!asks_ready && !slice_equal(path, SLICE("/healthz"))) {
		buffer_add(body, SLICE("There are /metrics, /healthz and /readyz.\n"));
		return "404 Not Found";
	}
	const char *trouble = asks_ready ? status.not_ready : NULL;
	buffer_printf(body, "%s\n", trouble ? trouble : "ok");
	return trouble ? "503 Service Unavailable" : "200 OK";
}

static bool answer(const struct monitor *monitor, struct slice head, struct evbuffer *out)
{
	struct slice method, target, path;
	slice_cut(&head, ' ', &method);
	slice_cut(&head, ' ', &target);
	slice_cut(&target, '?', &path);
	AUTO(buffer_free) struct buffer body = buffer_with_limit(ANSWER_LIMIT);
	bool is_head = slice_equal(method, SLICE("HEAD"));
	const char *status = is_head || slice_equal(method, SLICE("GET")) ? get(monitor, path, &body)
									  : "405 Method Not Allowed";
	return !body.failed &&
	       evbuffer_add_printf(out,
				   "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
				   "Allow: GET, HEAD\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%.*s",
				   status, buffer_len(&body),
				   SLICE_ARGS(is_head ? SLICE_EMPTY : buffer_slice(&body))) > 0;
}

static void drop(struct client *client)
{
	if (client->stream)
		bufferevent_free(MOVE(client->stream));
}

static void on_readable(struct bufferevent *stream, void *argument)
{
	struct client *client = argument;
	struct evbuffer *in = bufferevent_get_input(stream);
	struct slice head = slice_of(evbuffer_pullup(in, -1), evbuffer_get_length(in));
	if (!head.at || head.len > HEAD_LIMIT) {
		drop(client);
	} else if (slice_find(head, SLICE("\n\r\n"), NULL) || slice_find(head, SLICE("\n\n"), NULL)) {
		bufferevent_disable(stream, EV_READ);
		if (!answer(client->monitor, head, bufferevent_get_output(stream)))
			drop(client);
	}
}

static void on_written(UNUSED struct bufferevent *stream, void *client)
{
	drop(client);
}

static void on_broken(UNUSED struct bufferevent *stream, UNUSED short events, void *client)
{
	drop(client);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, UNUSED struct sockaddr *peer,
		      UNUSED int peer_len, void *argument)
{
	struct monitor *monitor = argument;
	struct client *client = &monitor->clients[monitor->next_client++ % MOST_CLIENTS];
	drop(client);
	client->monitor = monitor;
	client->stream = bufferevent_socket_new(evconnlistener_get_base(listener), fd, BEV_OPT_CLOSE_ON_FREE);
	if (!client->stream) {
		close(fd);
		return;
	}
	struct timeval timeout = milliseconds(CLIENT_TIMEOUT_MS);
	bufferevent_setcb(client->stream, on_readable, on_written, on_broken, client);
	bufferevent_set_timeouts(client->stream, &timeout, &timeout);
	bufferevent_enable(client->stream, EV_READ);
}

/* Out of descriptors, the listener would stay readable and spin. */
static void on_accept_failed(struct evconnlistener *listener, void *argument)
{
	struct timeval pause = milliseconds(ACCEPT_PAUSE_MS);
	if (evtimer_add(((struct monitor *)argument)->accept_timer, &pause) == 0)
		evconnlistener_disable(listener);
}

static void on_pause_over(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	evconnlistener_enable(((struct monitor *)argument)->listener);
}

static bool start_listening(struct monitor *monitor, struct event_base *base, struct error *err)
{
	const char *text = monitor->options.address;
	struct sockaddr_storage address;
	socklen_t len = ip_parse_listener(text, &address);
	if (!len)
		return error_invalid(err, "the address for metrics, `%s`, is not PORT or IP:PORT", text);
	monitor->listener = evconnlistener_new_bind(
		base, on_accept, monitor, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
		-1, (struct sockaddr *)&address, (int)len);
	if (!monitor->listener)
		return error_errno(err, "cannot listen for metrics on %s", text);
	evconnlistener_set_error_cb(monitor->listener, on_accept_failed);
	monitor->accept_timer = evtimer_new(base, on_pause_over, monitor);
	return monitor->accept_timer || error_memory(err);
}

struct monitor *monitor_start(struct event_base *base, const struct monitor_options *options,
			      struct error *err)
{
	struct monitor *monitor = malloc(sizeof *monitor);
	if (!monitor) {
		error_memory(err);
		return NULL;
	}
	*monitor = (struct monitor){ .options = *options, .start_time = clock_us(CLOCK_REALTIME) / 1000000 };
	if (start_listening(monitor, base, err))
		return monitor;
	monitor_stop(monitor);
	return NULL;
}

void monitor_stop(struct monitor *monitor)
{
	if (!monitor)
		return;
	for (size_t i = 0; i < MOST_CLIENTS; i++)
		drop(&monitor->clients[i]);
	if (monitor->listener)
		evconnlistener_free(monitor->listener);
	if (monitor->accept_timer)
		event_free(monitor->accept_timer);
	free(monitor);
}
