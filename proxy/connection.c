#include "proxy/connection.h"

#include "proxy/greeting.h"
#include "proxy/http1_legs.h"
#include "proxy/http2_legs.h"
#include "proxy/report.h"
#include "proxy/tunnel.h"

#include <stdarg.h>
#include <stdio.h>

struct veto {
	struct policy_decision decision;
	char reason[1024];
};

struct connection *connection_hold(struct connection *connection)
{
	connection->references++;
	return connection;
}

/* For one that made no request. A web client that opens a spare connection has asked for nothing. */
static void report_connection(struct connection *connection)
{
	struct report report;
	report_begin(&report, connection);
	const struct policy_connection *access = &report.ruling->access.own;
	if (access->unlisted.code && report.verdict == POLICY_ALLOW)
		report_decide(&report, &access->other_bytes);
	bool is_other_protocol = connection->veto
					 ? draft_could_lift(connection->veto->decision.code)
					 : !connection->is_tls && !connection_is_to_web_port(connection);
	if (is_other_protocol && draft_could_lift(report.record.code))
		report_suggest_host(&report);
	report_end(&report);
}

void connection_release(struct connection *connection)
{
	if (--connection->references)
		return;
	if (connection->ruling && !connection->is_logged)
		report_connection(connection);
	struct tenancy *tenancy = connection->tenancy;
	tenancy->tenant->usage.connections--;
	tenancy->worker->connection_count--;
	if (!--tenancy->connection_count)
		tenancy_emptied(tenancy);
	ruling_release(connection->ruling);
	call_release(connection->call);
	free(connection->veto);
	free(connection);
}

/* This also denies the connections that share the ruling, which is the safe side. */
static const struct policy_decision out_of_memory = { .layer = "connect",
						      .code = "out_of_memory",
						      .reason = SLICE_INIT("out of memory") };

static void rule_again(struct connection *connection)
{
	struct ruling *ruling = connection->veto ? ruling_new(connection->call, &connection->veto->decision)
						 : call_ruling(connection->call);
	if (ruling) {
		ruling_release(connection->ruling);
		connection->ruling = ruling;
	} else {
		connection->ruling->access.own.decision = out_of_memory;
	}
}

struct ruling *connection_ruling(struct connection *connection)
{
	if (connection->ruling->rulebook != connection->tenancy->rulebook)
		rule_again(connection);
	return connection->ruling;
}

void connection_deny(struct connection *connection, const char *layer, const char *code, const char *format,
		     ...)
{
	if (connection->veto)
		return;
	connection->is_logged = false;
	struct veto *veto = connection->veto = malloc(sizeof *veto);
	if (!veto) {
		connection->ruling->access.own.decision = out_of_memory;
		return;
	}
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(veto->reason, sizeof veto->reason, format, arguments);
	va_end(arguments);
	veto->decision = (struct policy_decision){ .layer = layer,
						   .code = code,
						   .reason = slice_of_string(veto->reason) };
	rule_again(connection);
}

bool connection_check_server_name(struct connection *connection, struct slice server_name)
{
	if (server_name.len > 1 && slice_ends_with(server_name, SLICE(".")))
		server_name.len--;
	if (!server_name.len || slice_equal_nocase(server_name, connection->host))
		return true;
	connection_deny(connection, "tls", "sni_mismatch", "the connection is to %.*s, but TLS asks for %.*s",
			SLICE_ARGS(connection->host), SLICE_ARGS(server_name));
	return false;
}

void connection_dispatch(struct connection *connection, struct link *link)
{
	const struct policy_connection *access = connection_access(connection);
	struct slice protocol = tls_protocol(link->ssl);
	bool may_relay = access->handling != POLICY_PARSE || access->other_bytes.verdict == POLICY_ALLOW;
	if (slice_equal(protocol, SLICE("h2")))
		http2_serve(connection, link);
	else if (slice_equal(protocol, SLICE("http/1.1")))
		http1_serve(connection, link);
	else if (connection_is_allowed(connection) && may_relay)
		tunnel_start(connection, link);
	else
		greeting_start(connection, link);
}

static bool take_call(struct connection *connection, struct slice packet, struct error *err)
{
	struct call *call = connection->call = call_from_packet(connection->tenancy, packet, err);
	if (!call)
		return false;
	connection->host = call->host;
	connection->port = call->port;
	return (connection->ruling = call_ruling(call)) || error_memory(err);
}

/* Returns whether the connection is worth an answer, which costs a TLS handshake. */
static bool apply_limits(struct connection *connection)
{
	struct usage *usage = &connection->tenancy->tenant->usage;
	const struct limits *limits = tenancy_limits(connection->tenancy);
	uint64_t now_ms = connection_loop(connection)->now_ms;
	if (usage->connections > limits->connections) {
		connection_deny(connection, "connect", "too_many_connections",
				"the sandbox has reached its limit of %zu open connections",
				limits->connections);
		return false;
	}
	if (!usage_admits_request(usage, limits, now_ms)) {
		connection_deny(connection, "connect", "rate_limited", TOO_FAST, limits->requests_per_second);
		return false;
	}
	struct error err;
	if (connection_is_allowed(connection) &&
	    !usage_admits_name(usage, limits, connection->host, now_ms, &err))
		connection_deny(connection, "connect",
				err.kind == ERROR_MEMORY ? "out_of_memory" : "too_many_names", "%s",
				err.cause);
	return true;
}

bool connection_accept(struct tenancy *tenancy, struct slice packet, struct stream *stream, struct error *err)
{
	struct link *link = link_new(&tenancy->links, stream, NULL, NULL);
	struct connection *connection = link ? calloc(1, sizeof *connection) : NULL;
	if (!connection) {
		link_close(link, LINK_DROP);
		return error_memory(err);
	}
	connection->tenancy = tenancy;
	connection->references = 1;

	tenancy->connection_count++;
	tenancy->worker->connection_count++;
	tenancy->tenant->usage.connections++;

	bool is_judged = take_call(connection, packet, err);
	if (is_judged && apply_limits(connection))
		connection_dispatch(connection, link);
	else
		link_close(link, LINK_DROP);
	connection_release(connection);
	return is_judged;
}
