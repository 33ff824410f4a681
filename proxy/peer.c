#include "proxy/peer.h"

#include "credstore/wallet.h"
#include "proxy/control.h"
#include "proxy/grants.h"
#include "proxy/lease.h"
#include "proxy/remote.h"
#include "proxy/rendezvous.h"

#include <errno.h>

enum { DEFAULT_SANDBOXES_PER_USER = 1024, SPARE_CONNECTIONS = 64, MOST_GROUPS = 1024 };

bool peer_is_in_groups(const struct peer *peer, const json_t *ids)
{
	if (peer->remote)
		return false;
	gid_t groups[1 + MOST_GROUPS] = { peer->credentials.gid };
	socklen_t size = MOST_GROUPS * sizeof *groups;
	if (getsockopt(peer->socket, SOL_SOCKET, SO_PEERGROUPS, groups + 1, &size) != 0)
		size = 0;
	size_t index;
	const json_t *named;
	json_array_foreach (ids, index, named)
		for (size_t i = 0; i <= size / sizeof *groups; i++)
			if (groups[i] == json_integer_value(named))
				return true;
	return false;
}

static bool is_in_groups(const struct peer *peer, const char *setting)
{
	return peer_is_in_groups(peer, json_object_get(peer->server->config->settings, setting));
}

static bool peer_is_admin(const struct peer *peer)
{
	return !peer->remote && (peer->credentials.uid == 0 || peer->credentials.uid == geteuid() ||
				 is_in_groups(peer, "admins"));
}

bool peer_is_reviewer(const struct peer *peer)
{
	return peer_is_admin(peer) || is_in_groups(peer, "reviewers");
}

static bool may_launch(const struct peer *peer)
{
	const struct server *server = peer->server;
	if (!server_is_shared(server))
		return peer->is_owner;
	return peer_is_admin(peer) || !json_array_size(json_object_get(server->config->settings, "users")) ||
	       is_in_groups(peer, "users");
}

static size_t sandboxes_per_user(const struct server *server)
{
	json_int_t limit = json_number_at(server->config->settings, "sandboxes_per_user");
	return limit ? (size_t)limit : DEFAULT_SANDBOXES_PER_USER;
}

static size_t count_users_peers(const struct peer *peer, bool launchers_only)
{
	size_t count = 0;
	LIST_EACH (node, &peer->server->peers) {
		const struct peer *other = CONTAINER_OF(node, struct peer, node);
		count += !other->remote && other->credentials.uid == peer->credentials.uid &&
			 (other->lease || !launchers_only);
	}
	return count;
}

bool peer_offer(struct peer *peer, json_t *message)
{
	struct error err;
	if (!message)
		return false;
	errno = 0;
	if (control_send(peer->socket, message, NULL, &err))
		return true;
	if (errno == ENOMEM || errno == EMFILE || errno == ENFILE)
		return false;
	shutdown(peer->socket, SHUT_RDWR);
	return true;
}

void peer_answer(struct peer *peer, json_t *message)
{
	if (!peer_offer(peer, message))
		shutdown(peer->socket, SHUT_RDWR);
}

struct request {
	struct peer *peer;
	json_t *message;
	struct packet_fds *fds;
};

static bool on_hello(const struct request *request, UNUSED struct error *err)
{
	json_t *settings = request->peer->server->config->settings;
	const struct remote_client *remote = request->peer->remote;
	peer_answer(
		request->peer,
		json_pack("{ss sO* sO* sO* sO* so}", "type", "welcome", "furnishings",
			  remote_client_furnishings(remote), "canary", json_object_get(settings, "canary"),
			  "sentinel", json_object_get(settings, "sentinel"), "files",
			  remote ? NULL : json_object_get(settings, "files"), remote ? "policy" : "offers",
			  remote ? remote_client_policy(remote, NULL) : grants_offered(request->peer)));
	return true;
}

static bool refuse_outsider(const struct peer *peer, struct error *err)
{
	return error_invalid(err, "user %u is not in a group that may use this proxy", peer->credentials.uid);
}

static bool on_open(const struct request *request, struct error *err)
{
	struct peer *peer = request->peer;
	if (!peer->remote && !may_launch(peer))
		return refuse_outsider(peer, err);
	if (peer->server->is_draining)
		return error_invalid(err, "the proxy is shutting down");
	if (peer->remote)
		return remote_client_open(peer, request->message, err);
	if (count_users_peers(peer, true) >= sandboxes_per_user(peer->server))
		return error_limit(err, "you have reached the limit of %zu sandboxes on this proxy",
				   sandboxes_per_user(peer->server));
	return lease_open(peer, request->message, request->fds, err);
}

static bool on_noted(const struct request *request, UNUSED struct error *err)
{
	if (request->peer->remote)
		remote_client_relink(request->peer->lease, request->message);
	lease_noted(request->peer->lease);
	return true;
}

static bool on_close(const struct request *request, UNUSED struct error *err)
{
	lease_close(request->peer->lease);
	return true;
}

static bool may_see(const struct peer *peer, const struct lease *lease)
{
	return !lease->is_closing && (lease->uid == peer->credentials.uid || peer_is_reviewer(peer));
}

static bool on_list(const struct request *request, struct error *err)
{
	json_auto_t *sandboxes = json_array();
	LIST_EACH (node, &request->peer->server->leases) {
		struct lease *lease = CONTAINER_OF(node, struct lease, node);
		if (may_see(request->peer, lease) &&
		    json_array_append_new(sandboxes, lease_describe(lease)) != 0)
			return error_memory(err);
	}
	peer_answer(request->peer, json_pack("{sssO}", "type", "sandboxes", "sandboxes", sandboxes));
	return true;
}

/* Another user's sandbox is as absent as one that never was. */
static struct lease *find_lease(const struct request *request, struct error *err)
{
	const char *id = json_text_at(request->message, "id");
	LIST_EACH (node, &request->peer->server->leases) {
		struct lease *lease = CONTAINER_OF(node, struct lease, node);
		if (strcmp(lease->id, id) == 0 && may_see(request->peer, lease))
			return lease;
	}
	error_invalid(err, "there is no sandbox %s", id);
	return NULL;
}

static struct lease *find_lease_to_steer(const struct request *request, struct error *err)
{
	struct lease *lease = find_lease(request, err);
	if (!lease || lease->uid == request->peer->credentials.uid || peer_is_admin(request->peer))
		return lease;
	error_invalid(err, "only its owner or an administrator may steer %s", lease->tenant->name);
	return NULL;
}

static bool on_events(const struct request *request, struct error *err)
{
	struct lease *lease = find_lease(request, err);
	if (lease)
		peer_answer(request->peer, json_pack("{ssso}", "type", "events", "sentinel",
						     sentry_describe(&lease->tenant->sentry, true)));
	return lease;
}

static bool on_review(const struct request *request, struct error *err)
{
	struct lease *lease = find_lease(request, err);
	if (lease)
		peer_answer(request->peer, desk_describe(lease, json_text_at(request->message, "subject")));
	return lease;
}

static bool on_decide(const struct request *request, struct error *err)
{
	struct lease *lease = find_lease(request, err);
	if (!lease || !desk_decide(lease, request->peer, request->message, err))
		return false;
	/* A remote launcher keeps no approval, and must not be able to hold up an undo for its whole
	 * workload. But another user's decision reaches the history only with the news that the launcher is
	 * sent. */
	lease_await(lease, request->peer, !lease->remote || request->peer->credentials.uid != lease->uid);
	lease_announce(lease);
	return true;
}

static bool on_steer(const struct request *request, struct error *err)
{
	struct lease *lease = find_lease_to_steer(request, err);
	const json_t *message = request->message;
	if (!lease)
		return false;
	if (control_is(message, "set_policy")) {
		if (!lease_set_policy(lease, json_object_get(message, "policy"), err))
			return false;
	} else if (control_is(message, "stop")) {
		lease_stop(lease);
	} else if (control_is(message, "freeze")) {
		lease_freeze(lease, lease->uid == request->peer->credentials.uid ? FROZEN_BY_OWNER
										 : FROZEN_BY_ADMIN);
	} else if (lease->frozen == FROZEN_BY_ADMIN && !peer_is_admin(request->peer)) {
		return error_invalid(err, "an administrator froze %s, so only one can resume it",
				     lease->tenant->name);
	} else {
		lease_freeze(lease, NOT_FROZEN);
	}
	lease_await(lease, request->peer, true);
	return true;
}

/* Another user's lineage is as absent as one that never was. */
static bool on_why(const struct request *request, struct error *err)
{
	struct peer *peer = request->peer;
	int store = lineage_store_fd(audit_log_lineages(peer->server->workforce.log));
	AUTO(lineage_shelf_free) struct lineage_shelf shelf = { 0 };
	json_auto_t *lineage = lineage_shelf_find(
		&shelf, store, slice_of_string(json_text_at(request->message, "lineage")), err);
	if (!lineage || (json_number_at(lineage, "uid") != peer->credentials.uid && !peer_is_reviewer(peer)))
		return error_invalid(err, "there is no such lineage");
	peer_answer(peer, json_pack("{sssO}", "type", "why", "why", lineage));
	return true;
}

static bool dispatch(const struct request *request, struct error *err)
{
	static const struct {
		const char *type;
		bool (*serve)(const struct request *request, struct error *err);
		bool is_from_launcher, may_be_remote;
	} requests[] = {
		{ "hello", on_hello, false, true },    { "open", on_open, false, true },
		{ "noted", on_noted, true, true },     { "close", on_close, true, true },
		{ "list", on_list, false, false },     { "set_policy", on_steer, false, false },
		{ "freeze", on_steer, false, false },  { "resume", on_steer, false, false },
		{ "stop", on_steer, false, false },    { "events", on_events, false, false },
		{ "review", on_review, false, false }, { "decide", on_decide, false, false },
		{ "why", on_why, false, false },
	};
	const struct peer *peer = request->peer;
	for (size_t i = 0; i < COUNT_OF(requests) && !list_is_linked(&peer->waiting); i++)
		if (control_is(request->message, requests[i].type) &&
		    requests[i].is_from_launcher == !!peer->lease &&
		    (!peer->remote || requests[i].may_be_remote))
			return requests[i].serve(request, err);
	return error_invalid(err, "a control message is unknown or out of turn");
}

static void on_message(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct peer *peer = argument;
	struct error err;
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	AUTO(wallet_order_freep) json_t *message = control_receive(peer->socket, &fds, &err);
	if (!message && err.number == EAGAIN)
		return;
	bool is_served = message && dispatch(&(struct request){ peer, message, &fds }, &err);
	if (!is_served)
		peer_answer(peer, control_error(&err));
	if (!message || (!is_served && peer->remote))
		peer_free(peer);
}

/* An accepted Unix socket belongs to the network namespace of the one that connected. A sandbox has its own,
 * so it cannot steer itself even if it can see the socket's file. */
static bool check_stranger(const struct peer *peer, struct error *err)
{
	const struct server *server = peer->server;
	uint64_t network;
	if (getsockopt(peer->socket, SOL_SOCKET, SO_NETNS_COOKIE, &network, &(socklen_t){ sizeof network }) !=
		    0 ||
	    network != server->network)
		return error_invalid(err,
				     "the proxy takes no orders from a sandbox or another network namespace");
	if (!server_is_shared(server) && !peer_is_admin(peer))
		return error_invalid(err, "this proxy is another user's");
	if (!may_launch(peer) && !peer_is_reviewer(peer))
		return refuse_outsider(peer, err);
	if (count_users_peers(peer, false) > sandboxes_per_user(server) + SPARE_CONNECTIONS)
		return error_limit(err, "you have too many connections to this proxy");
	return true;
}

static void admit(struct server *server, int socket, bool is_owner, struct remote_client *remote)
{
	struct peer *peer = malloc(sizeof *peer);
	if (!peer) {
		close(socket);
		server->loop.stopping |= is_owner;
		return;
	}
	*peer = (struct peer){
		.server = server, .socket = socket, .is_owner = is_owner, .remote = remote_client_hold(remote)
	};
	list_append(&server->peers, &peer->node);
	peer->event = event_new(server->loop.base, socket, EV_READ | EV_PERSIST, on_message, peer);
	struct error err;
	bool is_watched = peer->event && event_add(peer->event, NULL) == 0 &&
			  rendezvous_peer(socket, &peer->credentials) &&
			  evutil_make_socket_nonblocking(socket) == 0;
	if (is_watched ? is_owner || remote || check_stranger(peer, &err)
		       : error_errno(&err, "cannot take a connection"))
		return;
	peer_answer(peer, control_error(&err));
	peer_free(peer);
}

void peer_admit(struct server *server, int socket, bool is_owner)
{
	admit(server, socket, is_owner, NULL);
}

void peer_admit_remote(struct server *server, int socket, struct remote_client *client)
{
	admit(server, socket, false, client);
}

void peer_free(struct peer *peer)
{
	struct server *server = peer->server;
	if (peer->lease) {
		peer->lease->launcher = NULL;
		lease_close(peer->lease);
	}
	list_remove(&peer->node);
	list_remove(&peer->waiting);
	deadline_clear(&peer->patience);
	if (peer->event)
		event_free(peer->event);
	close(peer->socket);
	server->is_draining |= peer->is_owner;
	remote_client_release(peer->remote);
	free(peer);
	server_check_end(server);
}
