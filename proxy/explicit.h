/* The listener for clients that are told to use a proxy (HTTPS_PROXY). It runs in a process of its own, and
 * to the proxy it is the launcher and supervisor of one sandbox for each client, whose programs are all
 * anonymous. So nothing is judged here: it checks the password, reads the destination, and hands the socket
 * over. */
#pragma once

#include "policy/bundle.h"
#include "proxy/client.h"

struct explicit_client {
	const char *name;
	uint8_t password_digest[SHA256_SIZE];
	struct policy_bundle *bundle; /* finished */
	struct wallet *wallet;        /* gathered */

	struct proxy_client *proxy;
	struct sandbox_grant grant;
	struct event_base *base;
};

/* Registers each client with the proxy at `socket_path`. */
MUST_CHECK bool explicit_open(struct explicit_client *clients, size_t count, const char *socket_path,
			      struct error *err);

/* Takes the listener, and closes it when a packet comes on `parent`. Returns when that socket ends. */
MUST_CHECK bool explicit_serve(int listener, int parent, struct explicit_client *clients, size_t count,
			       struct error *err);
