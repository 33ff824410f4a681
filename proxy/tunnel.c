#include "proxy/tunnel.h"

#include "inspect/sniff.h"
#include "proxy/greeting.h"
#include "proxy/route.h"

#include <event2/event_struct.h>

/* If a dial for a silent client fails, it has this long to turn out to be one that can be told why. */
enum { SILENCE_MS = 100, FAILED_SILENCE_MS = 1000 };

/* Web servers do not speak first, and curl is silent for a while as it loads its roots. */
enum { WEB_SILENCE_MS = 3000 };

#define LONGEST_HELLO (64 * KIB)

struct tunnel {
	struct connection *connection;
	struct link *client, *server;
	struct report report;
	struct route route;
	struct dial dial;
	struct watcher watcher;
	enum policy_handling handling;
	enum { TUNNEL_UNDIALLED, TUNNEL_DIALLING, TUNNEL_CONNECTED, TUNNEL_FAILED } state;
	bool client_ended, server_ended;

	bool is_screened;
	struct event silence;
	/* Undecided bytes go ahead to a server that is waiting, and stay in the link to be screened. */
	size_t sent_ahead;
	struct tls_greeter greeter;
	SSL *hello;
	size_t hello_len;
	bool has_hello;
};

static void tunnel_free(struct tunnel *tunnel)
{
	tunnel->connection->tenancy->tenant->usage.requests--;
	list_remove(&tunnel->watcher.node);
	event_del(&tunnel->silence);
	route_cancel(&tunnel->route);
	dial_cancel(&tunnel->dial);
	SSL_free(tunnel->hello);
	connection_release(tunnel->connection);
	free(tunnel);
}

static void end_report(struct tunnel *tunnel)
{
	if (tunnel->server) {
		tunnel->report.record.bytes_sent = tunnel->client->bytes_received;
		tunnel->report.record.bytes_received = tunnel->server->bytes_received;
	}
	report_end(&tunnel->report);
}

static void finish(struct tunnel *tunnel, enum link_ending ending)
{
	bool has_spoken = tunnel->server && (tunnel->is_screened || tunnel->server->bytes_received);
	if (has_spoken && tunnel->report.verdict == POLICY_ALLOW &&
	    tunnel->report.ruling->access.own.unlisted.code)
		report_suggest_host(&tunnel->report);
	end_report(tunnel);
	link_close(tunnel->client, ending);
	link_close(tunnel->server, ending);
	tunnel_free(tunnel);
}

/* The connection is to be read after all, so its requests are what is logged. */
static void give_to_greeting(struct tunnel *tunnel)
{
	if (tunnel->sent_ahead || (tunnel->server && tunnel->client->bytes_sent && !tunnel->client->ssl))
		end_report(tunnel);
	else
		report_drop(&tunnel->report);
	link_close(tunnel->server, LINK_DROP);
	greeting_start(tunnel->connection, tunnel->client);
	tunnel_free(tunnel);
}

static void wait_for_client(struct tunnel *tunnel, unsigned ms)
{
	struct timeval wait = milliseconds(ms);
	event_add(&tunnel->silence, &wait);
}

static void fail_to_dial(struct tunnel *tunnel)
{
	tunnel->state = TUNNEL_FAILED;
	wait_for_client(tunnel, tunnel->is_screened ? 0 : FAILED_SILENCE_MS);
}

static struct link *other_link(const struct tunnel *tunnel, const struct link *link)
{
	return link == tunnel->client ? tunnel->server : tunnel->client;
}

static void relay(struct link *from, struct slice *in)
{
	struct link *to = other_link(from->owner, from);
	link_write(to, *in);
	*in = SLICE_EMPTY;
	if (link_is_congested(to))
		link_pause(from, true);
}

static void on_drained(struct link *link)
{
	struct link *source = other_link(link->owner, link);
	if (source)
		link_pause(source, false);
}

static void on_ended(struct link *link)
{
	struct tunnel *tunnel = link->owner;
	if (!tunnel->server) {
		/* What the client sent still waits for the server; this is repeated once that is there. */
		if (tunnel->state != TUNNEL_DIALLING && (!buffer_len(&link->input) || tunnel->hello))
			finish(tunnel, LINK_FINISH);
		return;
	}
	*(link == tunnel->client ? &tunnel->client_ended : &tunnel->server_ended) = true;
	link_end_output(other_link(tunnel, link));
	if (tunnel->client_ended && tunnel->server_ended)
		finish(tunnel, LINK_FINISH);
}

static void on_failed(struct link *link, const struct error *err)
{
	struct tunnel *tunnel = link->owner;
	/* Many programs end a finished conversation with a reset. */
	if (link == tunnel->server && !tunnel->client_ended && !tunnel->server_ended)
		report_error(&tunnel->report, true, err->cause);
	finish(tunnel, LINK_CUT);
}

static void on_dialled(struct dial *dial, struct link *link, const struct ip *address,
		       const struct error *err)
{
	static const struct link_handler handler = { relay, on_ended, on_failed, on_drained, NULL };
	struct tunnel *tunnel = CONTAINER_OF(dial, struct tunnel, dial);
	if (!link) {
		report_error(&tunnel->report, true, err->cause);
		fail_to_dial(tunnel);
		return;
	}
	tunnel->state = TUNNEL_CONNECTED;
	tunnel->server = link;
	if (address)
		report_address(&tunnel->report, address);
	report_watch(&tunnel->report);
	if (!report_address_holds(&tunnel->report)) {
		finish(tunnel, LINK_DROP);
		return;
	}
	link_hand_over(link, &handler, tunnel);
	link_splice(link, tunnel->client);
	link_replay(tunnel->client);
}

static void on_routed(struct route *route, const struct way *way)
{
	struct tunnel *tunnel = CONTAINER_OF(route, struct tunnel, route);
	struct connection *connection = tunnel->connection;
	struct slice protocol = tls_protocol(tunnel->client->ssl);
	uint8_t alpn[1 + UINT8_MAX] = { (uint8_t)protocol.len };
	memcpy(alpn + 1, protocol.at, protocol.len);
	const struct dial_target target = {
		.host = connection->host,
		.port = connection->port,
		.tls = connection->is_tls ? tenancy_tls(connection->tenancy) : NULL,
		.alpn = slice_of(alpn, protocol.len ? 1 + protocol.len : 0),
	};
	if (way && dial_start(&tunnel->dial, &connection->tenancy->links, &target, way))
		return;
	report_error(&tunnel->report, false, "out of memory");
	fail_to_dial(tunnel);
}

static void dial_server(struct tunnel *tunnel)
{
	if (tunnel->state != TUNNEL_UNDIALLED)
		return;
	tunnel->state = TUNNEL_DIALLING;
	if (report_check_log(&tunnel->report))
		route_find(&tunnel->route, &tunnel->report, false);
	else
		fail_to_dial(tunnel);
}

static void on_silence(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct tunnel *tunnel = argument;
	if (tunnel->state == TUNNEL_FAILED)
		finish(tunnel, LINK_DROP);
	else
		dial_server(tunnel);
}

static bool on_hello(struct tls_greeter *greeter, UNUSED SSL *ssl, struct slice server_name)
{
	struct tunnel *tunnel = CONTAINER_OF(greeter, struct tunnel, greeter);
	tunnel->has_hello = true;
	connection_check_server_name(tunnel->connection, server_name);
	return false;
}

enum screening { SCREEN_READ, SCREEN_UNDECIDED, SCREEN_HOLD, SCREEN_RELAY };

static enum screening screen_hello(struct tunnel *tunnel, struct slice first)
{
	struct connection *connection = tunnel->connection;
	if (!tunnel->hello)
		tunnel->hello = tls_accept(tenancy_tls(connection->tenancy), &tunnel->greeter);
	bool is_incomplete = tunnel->hello && tls_peek(tunnel->hello, slice_after(first, tunnel->hello_len));
	tunnel->hello_len = first.len;
	if (is_incomplete && first.len < LONGEST_HELLO)
		return SCREEN_HOLD;
	SSL_free(MOVE(tunnel->hello));
	if (!tunnel->has_hello)
		connection_deny(connection, "tls", "malformed_hello",
				"the TLS hello cannot be read to check its name");
	return connection_is_allowed(connection) ? SCREEN_RELAY : SCREEN_READ;
}

static enum screening screen(struct tunnel *tunnel, struct slice first)
{
	enum sniff_result kind = sniff(first);
	if (kind == SNIFF_UNDECIDED)
		return SCREEN_UNDECIDED;
	if (tunnel->handling == POLICY_PARSE)
		return kind == SNIFF_OTHER ? SCREEN_RELAY : SCREEN_READ;
	return kind == SNIFF_TLS ? screen_hello(tunnel, first) : SCREEN_RELAY;
}

static void on_client_data(struct link *link, struct slice *in)
{
	struct tunnel *tunnel = link->owner;
	enum screening screening = tunnel->is_screened ? SCREEN_RELAY : screen(tunnel, *in);
	if (screening == SCREEN_READ) {
		give_to_greeting(tunnel);
	} else if (screening == SCREEN_UNDECIDED && tunnel->server) {
		link_write(tunnel->server, slice_after(*in, tunnel->sent_ahead));
		tunnel->sent_ahead = in->len;
	} else if (screening == SCREEN_RELAY && tunnel->server) {
		tunnel->is_screened = true;
		*in = slice_after(*in, tunnel->sent_ahead);
		tunnel->sent_ahead = 0;
		relay(link, in);
		link_splice(link, tunnel->server);
	} else if (screening == SCREEN_RELAY) {
		tunnel->is_screened = true;
		dial_server(tunnel);
	}
}

static void on_reload(struct watcher *watcher)
{
	struct tunnel *tunnel = CONTAINER_OF(watcher, struct tunnel, watcher);
	struct connection *connection = tunnel->connection;
	const struct policy_connection *access = connection_access(connection);
	struct link *client = tunnel->client;
	if (!tunnel->is_screened && tunnel->state == TUNNEL_UNDIALLED) {
		report_drop(&tunnel->report);
		connection_dispatch(connection, client);
		tunnel_free(tunnel);
		return;
	}
	struct policy_decision decision = access->decision;
	if (decision.verdict == POLICY_ALLOW && access->handling < tunnel->handling)
		decision = (struct policy_decision){
			.layer = "connect",
			.reason = SLICE("it was relayed unread, and the new rules would read it")
		};
	else if (decision.verdict == POLICY_ALLOW && access->handling == POLICY_PARSE)
		decision = access->other_bytes;
	if (report_still_holds(&tunnel->report, &decision))
		return;
	/* A client that has yet to speak may be about to make a request that is allowed. */
	if (tunnel->is_screened)
		finish(tunnel, LINK_DROP);
	else
		give_to_greeting(tunnel);
}

void tunnel_start(struct connection *connection, struct link *link)
{
	static const struct link_handler handler = { on_client_data, on_ended, on_failed, on_drained, NULL };
	struct tunnel *tunnel = calloc(1, sizeof *tunnel);
	if (!tunnel) {
		report_out_of_memory(connection);
		link_close(link, LINK_DROP);
		return;
	}
	tunnel->connection = connection_hold(connection);
	tunnel->client = link;
	tunnel->route.done = on_routed;
	tunnel->dial.done = on_dialled;
	tunnel->greeter.hello = on_hello;
	tunnel->handling = connection_access(connection)->handling;
	tunnel->is_screened = tunnel->handling == POLICY_TCP;
	connection->tenancy->tenant->usage.requests++;
	tenancy_watch(connection->tenancy, &tunnel->watcher, on_reload);
	report_begin(&tunnel->report, connection);
	evtimer_assign(&tunnel->silence, connection_loop(connection)->base, on_silence, tunnel);
	link_hand_over(link, &handler, tunnel);

	if (tunnel->is_screened)
		dial_server(tunnel);
	else
		wait_for_client(tunnel, connection_is_to_web_port(connection) ? WEB_SILENCE_MS : SILENCE_MS);
}
