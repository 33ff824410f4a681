/* A connection from the sandbox: who made it, to where, and what the policy says of that. Whatever serves it
 * holds a reference. All of it stays on one worker. */
#pragma once

#include "proxy/tenant.h"

struct connection {
	struct tenancy *tenancy;
	unsigned references;
	struct program program;
	struct policy_connection access;
	struct audit_subject subject;
	struct ip address;
	bool is_to_address; /* the workload dialled `address` itself, not a name */
	bool is_tls, is_http2;
	bool is_logged; /* otherwise its own decision is, when it ends */

	struct arena arena;
	max_align_t first_space[KIB / sizeof(max_align_t)];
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

static inline bool connection_is_allowed(const struct connection *connection)
{
	return connection->access.decision.verdict == POLICY_ALLOW;
}

/* Unless it is denied already. `layer` and `code` are constants. */
PRINTF(4)
void connection_deny(struct connection *connection, const char *layer, const char *code, const char *format,
		     ...);

/* Denies the connection if a TLS client asked for another host. Returns whether it asked for this one or for
 * none. */
bool connection_check_server_name(struct connection *connection, struct slice server_name);

/* Gives the link, at its start or just after its TLS handshake, to whatever should read it. */
void connection_dispatch(struct connection *connection, struct link *link);
