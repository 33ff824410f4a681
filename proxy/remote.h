/* Remote sandboxes on the control loop: who may connect, and which workload's policy and credentials each
 * gets. A client is a peer that can only open, note and close its own sandbox.
 *
 * The settings have them under "remote": {"tls": as remote_tls_read gives it, "workloads": {NAME:
 * {"identity", "policy", "providers": {NAME: null}, "sandboxes", "labels", "review", "furnishings"}}}. */
#pragma once

#include "proxy/lease.h"

struct remote;
struct remote_client;

/* Takes the listener. NULL on failure. */
struct remote *remote_start(struct server *server, int listener, struct error *err);

/* These accept NULL. */

/* Under new settings: cuts off each client that they would not let in, or would take for another workload. */
MUST_CHECK bool remote_adopt_settings(struct remote *remote, struct error *err);
/* Takes no more, and sends those that it has to other replicas. */
void remote_drain(struct remote *remote);
bool remote_has_clients(const struct remote *remote);
void remote_free(struct remote *remote);

/* A peer and a lease each hold their client. */
struct remote_client *remote_client_hold(struct remote_client *client);
void remote_client_release(struct remote_client *client);

struct inlet *remote_client_inlet(struct remote_client *client);
const char *remote_client_workload(const struct remote_client *client);
/* What its presets put in the sandbox: {"variables": [TEXT...], "files": [{"path", "content"}...]}. Accepts
 * NULL. */
json_t *remote_client_furnishings(const struct remote_client *client);
bool remote_client_may_use(const struct remote_client *client, const char *provider);

/* Its workload's, with the links that it has told of and the approvals of `current`, which may be NULL. */
json_t *remote_client_policy(const struct remote_client *client, const json_t *current);

/* lease_open, with an order that takes from `wishes` only what a client may choose. */
MUST_CHECK bool remote_client_open(struct peer *peer, json_t *wishes, struct error *err);

/* Takes the "links" of a `noted`, if there are any. */
void remote_client_relink(struct lease *lease, json_t *message);
