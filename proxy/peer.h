/* A control connection, from a launcher or a command: who it is, what it may do, and what it asks. */
#pragma once

#include "proxy/server.h"

struct lease;
struct remote_client;

struct peer {
	struct server *server;
	struct list node;
	int socket;
	struct event *event;
	struct ucred credentials;
	bool is_owner;                /* the launcher of an embedded proxy */
	struct lease *lease;          /* if it is a launcher */
	struct remote_client *remote; /* if so, its credentials are the proxy's own, and grant nothing */

	/* While it waits for a change to hold. */
	struct list waiting;
	struct deadline patience;
	bool needs_launcher;
};

/* Takes the socket. */
void peer_admit(struct server *server, int socket, bool is_owner);
void peer_admit_remote(struct server *server, int socket, struct remote_client *client);
void peer_free(struct peer *peer);

/* Takes the message. A peer that does not read its answers is dropped, later. */
void peer_answer(struct peer *peer, json_t *message);
/* The same for what can be said later. False, with the peer kept, if memory or descriptors have run out. */
MUST_CHECK bool peer_offer(struct peer *peer, json_t *message);

/* By the groups that it had when it connected, and those that the configuration names now. */
bool peer_is_in_groups(const struct peer *peer, const json_t *ids);
bool peer_is_reviewer(const struct peer *peer);
