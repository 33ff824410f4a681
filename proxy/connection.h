/* A connection from the sandbox: who made it, to where, and what the policy says of that. Whatever serves it
 * holds a reference. All of it stays on one worker. */
#pragma once

#include "proxy/call.h"
#include "proxy/tenant.h"

struct connection {
	struct tenancy *tenancy;
	unsigned references;
	struct call *call;
	struct slice host; /* the call's, as is the port */
	uint16_t port;

	bool is_tls, is_http2;
	bool is_logged; /* otherwise its own decision is, when it ends */

	struct ruling *ruling;
	struct veto *veto; /* a denial that no reload lifts; may be NULL */
};

/* Judges the connection that a supervisor's packet describes, and starts to serve it. Takes the stream, which
 * may be NULL. False if it could not even be judged. */
MUST_CHECK bool connection_accept(struct tenancy *tenancy, struct slice packet, struct stream *stream,
				  struct error *err);

struct connection *connection_hold(struct connection *connection);
void connection_release(struct connection *connection);

static inline struct loop *connection_loop(const struct connection *connection)
{
	return &connection->tenancy->worker->loop;
}

static inline bool connection_is_to_web_port(const struct connection *connection)
{
	return connection->port == 80 || connection->port == 443;
}

/* The ruling of the current rulebook. Hold it to keep it past this callback. */
struct ruling *connection_ruling(struct connection *connection);

static inline const struct policy_connection *connection_access(struct connection *connection)
{
	return &connection_ruling(connection)->access.own;
}

static inline bool connection_is_allowed(struct connection *connection)
{
	return connection_access(connection)->decision.verdict == POLICY_ALLOW;
}

/* `layer` and `code` are constants. An earlier denial stands. */
PRINTF(4)
void connection_deny(struct connection *connection, const char *layer, const char *code, const char *format,
		     ...);

/* Denies the connection if a TLS client asked for another host. Returns whether it asked for this one or for
 * none. */
bool connection_check_server_name(struct connection *connection, struct slice server_name);

/* Gives the link, at its start or just after its TLS handshake, to whatever should read it. */
void connection_dispatch(struct connection *connection, struct link *link);
