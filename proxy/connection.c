#include "proxy/connection.h"

#include "proxy/greeting.h"
#include "proxy/http1_legs.h"
#include "proxy/http2_legs.h"
#include "proxy/report.h"
#include "proxy/tunnel.h"
#include "sandbox-setup/handoff.h"

#include <stdarg.h>
#include <stdio.h>

#define ARENA_LIMIT (16 * MIB)

struct connection *connection_hold(struct connection *connection)
{
	connection->references++;
	return connection;
}

void connection_release(struct connection *connection)
{
	if (--connection->references)
		return;
	if (!connection->is_logged) {
		struct report report;
		report_begin(&report, connection);
		report_end(&report);
	}
	struct tenancy *tenancy = connection->tenancy;
	tenancy->tenant->connection_count--;
	tenancy->worker->connection_count--;
	if (!--tenancy->connection_count)
		tenancy_emptied(tenancy);
	arena_free(&connection->arena);
	free(connection);
}

void connection_deny(struct connection *connection, const char *layer, const char *code, const char *format,
		     ...)
{
	if (!connection_is_allowed(connection))
		return;
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	const char *reason = arena_string(&connection->arena, slice_of_string(text));
	struct policy_decision *decision = &connection->access.decision;
	decision->verdict = POLICY_DENY;
	decision->layer = layer;
	decision->code = code;
	decision->reason = slice_of_string(reason ? reason : code);
}

bool connection_check_server_name(struct connection *connection, struct slice server_name)
{
	struct slice host = connection->access.host;
	if (server_name.len > 1 && slice_ends_with(server_name, SLICE(".")))
		server_name.len--;
	if (!server_name.len || slice_equal_nocase(server_name, host))
		return true;
	connection_deny(connection, "tls", "sni_mismatch", "the connection is to %.*s, but TLS asks for %.*s",
			SLICE_ARGS(host), SLICE_ARGS(server_name));
	return false;
}

void connection_dispatch(struct connection *connection, struct link *link)
{
	const struct policy_connection *access = &connection->access;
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

/* Where bytes go unread, a placeholder cannot be filled and a stranger's key cannot be seen. */
static void guard_credentials(struct connection *connection)
{
	struct policy_connection *access = &connection->access;
	const struct keyring *keyring = connection->tenancy->tenant->keyring;
	if (!keyring || access->allow_uninspected_credentials ||
	    !keyring_is_bound(keyring, access->host, access->port))
		return;
	const struct policy_decision refusal = {
		.layer = "connect",
		.code = "uninspected_credentials",
		.reason = SLICE(
			"a credential is bound to this host, so bytes that cannot be read as HTTP are not "
			"relayed unless its endpoint sets allow_uninspected_credentials"),
		.entry = access->decision.entry,
	};
	if (access->handling != POLICY_PARSE)
		access->decision = refusal;
	else if (access->other_bytes.verdict == POLICY_ALLOW)
		access->other_bytes = refusal;
}

static void judge(struct connection *connection, const struct handoff *handoff)
{
	struct tenant *tenant = connection->tenancy->tenant;
	struct policy_connection *access = &connection->access;
	char address[IP_TEXT_SIZE];
	struct slice host =
		handoff->name.len ? handoff->name : slice_of_string(ip_format(&handoff->address, address));
	connection->program = handoff->program;
	connection->address = handoff->address;
	connection->is_to_address = !handoff->name.len;
	policy_judge_connection(tenant->policy, &connection->program, host, handoff->port, &connection->arena,
				access);
	if (connection_is_allowed(connection))
		guard_credentials(connection);
	else
		access->decision.reason = redirects_explain(&tenant->redirects, host, access->decision.reason,
							    &connection->arena);
}

/* Should memory run out, each record renders the subject for itself. */
static void describe(struct connection *connection)
{
	struct audit_subject *subject = &connection->subject;
	*subject = (struct audit_subject){
		.sandbox = slice_of_string(connection->tenancy->tenant->name),
		.program = &connection->program,
		.host = connection->access.host,
		.port = connection->access.port,
	};
	AUTO(buffer_free) struct buffer text = buffer_with_limit(MIB);
	audit_subject_write(&text, subject);
	if (text.failed || !arena_copy(&connection->arena, buffer_slice(&text), &subject->rendered))
		subject->rendered = SLICE_EMPTY;
}

static bool read_packet(struct connection *connection, struct slice packet, struct error *err)
{
	struct handoff handoff;
	if (!arena_copy(&connection->arena, packet, &packet))
		return error_memory(err);
	if (!handoff_decode(packet, &connection->arena, &handoff, err))
		return false;
	if (handoff.kind != HANDOFF_CONNECTION)
		return error_invalid(err, "the supervisor's packet is malformed");
	judge(connection, &handoff);
	describe(connection);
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
	connection->arena = arena_on(connection->first_space, sizeof connection->first_space, ARENA_LIMIT);
	tenancy->connection_count++;
	tenancy->worker->connection_count++;
	bool is_too_many = ++tenancy->tenant->connection_count > TENANT_MAX_CONNECTIONS;

	bool is_judged = read_packet(connection, packet, err);
	connection->is_logged = !is_judged;
	if (is_judged && is_too_many)
		connection_deny(connection, "connect", "too_many_connections",
				"the sandbox has reached its limit of %d open connections",
				TENANT_MAX_CONNECTIONS);
	if (is_judged && !is_too_many)
		connection_dispatch(connection, link);
	else
		link_close(link, LINK_DROP);
	connection_release(connection);
	return is_judged;
}
