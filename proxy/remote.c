#include "proxy/remote.h"

#include "policy/export.h"
#include "proxy/control.h"
#include "proxy/remote_address.h"
#include "proxy/remote_session.h"
#include "proxy/remote_tls.h"

#include <errno.h>

/* Of a client's own, as JSON. They are in each of its records, and in the one list of all sandboxes. */
#define LARGEST_LABELS (4 * KIB)

enum {
	MOST_STRANGERS = 512, /* handshakes under way; one more ends the oldest */
	SPARE_CHANNELS = 16,  /* of a workload, beside its sandboxes */
	OPENING_SECONDS = 30,
	PARTING_SECONDS = 5,
	COMPLAINTS_A_SECOND = 10,
	MOST_LINKS = 1024,
};

struct remote {
	struct server *server;
	SSL_CTX *context;
	struct event *listener;
	struct deadline pause;
	struct list clients, strangers; /* the second are also among the first; oldest first */
	size_t stranger_count, turn;
	uint64_t complaint_second;
	unsigned complaints;
};

struct remote_client {
	struct remote_session session;
	struct remote *remote;
	struct list node, stranger;
	unsigned references;
	char address[REMOTE_ADDRESS_TEXT_SIZE];
	STACK_OF(X509) * chain;
	char *workload; /* NULL until it is let in */
	json_t *seed, *links;
	size_t relinks_left; /* one for each change of the settings, as loading a policy is work */
	bool is_cut, has_ended;
	struct deadline patience; /* while it has no sandbox */
	struct task free;
};

static json_t *settings_of(const struct remote *remote, const char *key)
{
	return json_object_get(json_object_get(remote->server->config->settings, "remote"), key);
}

static json_t *workload_of(const struct remote_client *client)
{
	return json_object_get(settings_of(client->remote, "workloads"), client->workload);
}

static void complain(const struct remote_client *client, const char *verb, const char *cause)
{
	struct remote *remote = client->remote;
	uint64_t second = remote->server->loop.now_ms / 1000;
	remote->complaints = second == remote->complaint_second ? remote->complaints + 1 : 1;
	remote->complaint_second = second;
	if (remote->complaints <= COMPLAINTS_A_SECOND)
		report("%s %s at %s: %s", verb, client->workload ? client->workload : "a remote client",
		       client->address, cause);
}

/* A client's life */

static void on_free(struct task *task)
{
	free(CONTAINER_OF(task, struct remote_client, free));
}

struct remote_client *remote_client_hold(struct remote_client *client)
{
	if (client)
		client->references++;
	return client;
}

void remote_client_release(struct remote_client *client)
{
	if (!client)
		return;
	/* Its channel would stay for as long as it left the last answer unread. */
	if (--client->references == 1 && !client->has_ended)
		deadline_set(&client->remote->server->loop, &client->patience, PARTING_SECONDS);
	if (client->references)
		return;
	list_remove(&client->node);
	sk_X509_pop_free(client->chain, X509_free);
	free(client->workload);
	json_decref(client->seed);
	json_decref(client->links);
	client->free.run = on_free;
	loop_post(&client->session.inlet.worker->loop, &client->free);
}

static void stop_being_stranger(struct remote_client *client)
{
	client->remote->stranger_count -= list_is_linked(&client->stranger);
	list_remove(&client->stranger);
}

static struct peer *peer_of(const struct remote_client *client)
{
	LIST_EACH (node, &client->remote->server->peers)
		if (CONTAINER_OF(node, struct peer, node)->remote == client)
			return CONTAINER_OF(node, struct peer, node);
	return NULL;
}

/* `cause` may be NULL. It may free the client. */
static void cut_off(struct remote_client *client, const char *cause)
{
	if (client->is_cut)
		return;
	if (cause)
		complain(client, "cut off", cause);
	client->is_cut = true;
	stop_being_stranger(client);
	remote_session_cut(&client->session);
	struct peer *peer = client->workload ? peer_of(client) : NULL;
	if (peer)
		peer_free(peer);
}

static void on_impatience(struct deadline *deadline)
{
	cut_off(CONTAINER_OF(deadline, struct remote_client, patience), "it has no sandbox");
}

static void on_ended(struct task *task)
{
	struct remote_client *client = CONTAINER_OF(task, struct remote_client, session.ended);
	const struct mux *mux = &client->session.mux;
	struct server *server = client->remote->server;
	/* A launcher that checks its fence leaves again without asking for a sandbox. */
	bool has_only_looked = client->workload && !client->seed;
	if (mux->has_failed && mux->has_heard_peer && !client->is_cut && !has_only_looked)
		complain(client, client->workload ? "lost" : "refused", mux->failure.cause);
	client->has_ended = true;
	stop_being_stranger(client);
	deadline_clear(&client->patience);
	remote_client_release(client);
	server_check_end(server);
}

/* Who it is */

static bool has_name(const json_t *names, const json_t *wanted)
{
	size_t index;
	const json_t *name;
	json_array_foreach (names, index, name)
		if (json_equal(name, wanted))
			return true;
	return false;
}

/* The name of its workload under the present settings; borrowed from them. */
static const char *identify(const struct remote_client *client, struct error *err)
{
	const char *name, *found = NULL;
	json_t *workload;
	if (!client->remote->context || !client->chain) {
		error_invalid(err, "the proxy takes no remote sandboxes");
		return NULL;
	}
	if (!remote_tls_verify_client(client->remote->context, client->chain, err))
		return NULL;
	json_auto_t *names = remote_tls_names(sk_X509_value(client->chain, 0));
	json_object_foreach (settings_of(client->remote, "workloads"), name, workload) {
		if (!has_name(names, json_object_get(workload, "identity")))
			continue;
		if (found) {
			error_invalid(err, "the certificate names two workloads, %s and %s", found, name);
			return NULL;
		}
		found = name;
	}
	const char *first = json_string_value(json_array_get(names, 0));
	if (!found)
		error_invalid(err, "the certificate, which is for `%.255s`, names no workload of this proxy",
			      first ? first : "");
	return found;
}

static bool is_fellow(const struct remote_client *client, const struct remote_client *other)
{
	return other && other != client && other->workload && strcmp(other->workload, client->workload) == 0;
}

static bool refuse_one_too_many(const struct remote_client *client, struct error *err)
{
	return error_limit(err, "the workload %s has reached its limit of %d sandboxes on this proxy",
			   client->workload, (int)json_number_at(workload_of(client), "sandboxes"));
}

static bool let_in(struct remote_client *client, struct error *err)
{
	const char *workload = identify(client, err);
	if (!workload)
		return false;
	if (!(client->workload = strdup(workload)))
		return error_memory(err);
	json_int_t fellows = 0;
	LIST_EACH (node, &client->remote->clients)
		fellows += is_fellow(client, CONTAINER_OF(node, struct remote_client, node));
	if (fellows < json_number_at(workload_of(client), "sandboxes") + SPARE_CHANNELS)
		return true;
	refuse_one_too_many(client, err);
	free(MOVE(client->workload));
	return false;
}

/* One that is refused stays a stranger while it is told why. */
static void on_greeted(struct task *task)
{
	struct remote_client *client = CONTAINER_OF(task, struct remote_client, session.greeted);
	AUTO(fd_closep) int socket = client->session.control_socket;
	struct error err;
	client->chain = MOVE(client->session.chain);
	if (client->is_cut)
		return;
	if (let_in(client, &err)) {
		stop_being_stranger(client);
		peer_admit_remote(client->remote->server, fd_move(&socket), client);
		return;
	}
	complain(client, "refused", err.cause);
	if (!control_send(socket, control_error(&err), NULL, &err))
		cut_off(client, NULL);
}

/* Its sandbox */

struct inlet *remote_client_inlet(struct remote_client *client)
{
	return client ? &client->session.inlet : NULL;
}

const char *remote_client_workload(const struct remote_client *client)
{
	return client->workload;
}

json_t *remote_client_furnishings(const struct remote_client *client)
{
	return client ? json_object_get(workload_of(client), "furnishings") : NULL;
}

bool remote_client_may_use(const struct remote_client *client, const char *provider)
{
	return json_object_get(json_object_get(workload_of(client), "providers"), provider);
}

json_t *remote_client_policy(const struct remote_client *client, const json_t *current)
{
	return policy_export_rebase(json_object_get(workload_of(client), "policy"), client->links, current);
}

/* Only the client can tell where the paths of programs lead. It also says which program calls, so this adds
 * nothing to what it could claim. */
static bool take_links(struct remote_client *client, const json_t *links, struct error *err)
{
	if (json_array_size(links) > MOST_LINKS)
		return error_limit(err, "more than %d of the policy's programs are links", MOST_LINKS);
	json_decref(client->links);
	client->links = json_deep_copy(links);
	return true;
}

void remote_client_relink(struct lease *lease, json_t *message)
{
	const json_t *links = json_object_get(message, "links");
	struct remote_client *client = lease->remote;
	struct error err;
	if (!links || !client->relinks_left)
		return;
	client->relinks_left--;
	json_auto_t *policy =
		take_links(client, links, &err) ? remote_client_policy(client, lease->policy) : NULL;
	if (!policy || !lease_reload(lease, policy, &err))
		remote_session_cut(&client->session);
}

static json_t *choose_credentials(const json_t *workload, const json_t *earlier)
{
	json_auto_t *granted = json_object();
	const char *name;
	json_t *nothing;
	json_object_foreach (json_object_get(workload, "providers"), name, nothing) {
		json_t *shapes = json_object_get(earlier, name);
		if (json_object_set(granted, name, json_is_array(shapes) ? shapes : nothing) != 0)
			return NULL;
	}
	return MOVE(granted);
}

static json_t *choose_labels(const json_t *workload, const json_t *wished)
{
	json_auto_t *labels = json_is_object(wished) ? json_deep_copy(wished) : json_object();
	return json_object_update(labels, json_object_get(workload, "labels")) == 0 ? MOVE(labels) : NULL;
}

static json_t *make_order(const struct remote_client *client, const json_t *wishes, enum frozen frozen)
{
	const json_t *workload = workload_of(client);
	return json_pack("{so ss sO sI sI sI so so so sO* sO}", "name",
			 json_sprintf("%s/%s", client->workload, json_text_at(wishes, "name")), "command",
			 json_text_at(wishes, "command"), "seed", client->seed, "started",
			 json_number_at(wishes, "started"), "revision", json_number_at(wishes, "revision"),
			 "frozen",
			 (json_int_t)size_max(
				 frozen, size_min((size_t)json_number_at(wishes, "frozen"), FROZEN_BY_ADMIN)),
			 "policy", remote_client_policy(client, NULL), "granted",
			 choose_credentials(workload, json_object_get(wishes, "granted")), "labels",
			 choose_labels(workload, json_object_get(wishes, "labels")), "sentinel",
			 json_object_get(wishes, "sentinel"), "review", json_object_get(workload, "review"));
}

/* After a silent loss, a sandbox can be back before its old channel is known to be dead. */
static struct lease *find_former_self(const struct remote_client *client, json_int_t *other_sandboxes)
{
	struct lease *former = NULL;
	LIST_EACH (node, &client->remote->server->leases) {
		struct lease *lease = CONTAINER_OF(node, struct lease, node);
		if (lease->is_closing || !is_fellow(client, lease->remote))
			continue;
		if (json_equal(lease->remote->seed, client->seed))
			former = lease;
		else
			++*other_sandboxes;
	}
	return former;
}

bool remote_client_open(struct peer *peer, json_t *wishes, struct error *err)
{
	struct remote_client *client = peer->remote;
	if (client->seed)
		return error_invalid(err, "a channel can ask for only one sandbox");
	if (!(client->seed = json_string(json_text_at(wishes, "seed"))))
		return error_memory(err);
	if (!control_is_plain_name(json_text_at(wishes, "name")))
		return error_invalid(err, "the sandbox's name is malformed");
	if (json_dumpb(json_object_get(wishes, "labels"), NULL, 0, JSON_COMPACT) > LARGEST_LABELS)
		return error_limit(err, "the sandbox's labels take more than %zu bytes", LARGEST_LABELS);
	if (!take_links(client, json_object_get(wishes, "links"), err))
		return false;
	json_int_t others = 0;
	struct lease *former = find_former_self(client, &others);
	if (others >= json_number_at(workload_of(client), "sandboxes"))
		return refuse_one_too_many(client, err);
	bool must_stop = former && former->is_stopping;
	json_auto_t *order = make_order(client, wishes, former ? former->frozen : NOT_FROZEN);
	if (former)
		cut_off(former->remote, "it has connected anew");
	if (!lease_open(peer, order, &(struct packet_fds){ { -1 }, 0 }, err))
		return false;
	deadline_clear(&client->patience);
	if (must_stop)
		lease_stop(peer->lease);
	return true;
}

/* The listener */

static void on_pause_over(struct deadline *deadline)
{
	event_add(CONTAINER_OF(deadline, struct remote, pause)->listener, NULL);
}

static void welcome(struct remote *remote, int socket, const struct remote_address *address)
{
	struct server *server = remote->server;
	struct remote_client *client = calloc(1, sizeof *client);
	SSL *ssl = client && remote->context ? remote_tls_accept(remote->context) : NULL;
	if (!ssl) {
		close(socket);
		free(client);
		return;
	}
	if (remote->stranger_count == MOST_STRANGERS)
		cut_off(CONTAINER_OF(remote->strangers.next, struct remote_client, stranger),
			"too many handshakes are under way");
	client->session = (struct remote_session){
		.inlet.worker = &server->workforce.workers[remote->turn++ % server->workforce.count],
		.control_loop = &server->loop,
		.limits = server->settings->limits,
		.greeted.run = on_greeted,
		.ended.run = on_ended,
		.socket = socket,
		.ssl = ssl,
	};
	client->remote = remote;
	client->references = 1;
	client->patience.expire = on_impatience;
	remote_address_format(address, client->address);
	list_append(&remote->clients, &client->node);
	list_append(&remote->strangers, &client->stranger);
	remote->stranger_count++;
	deadline_set(&server->loop, &client->patience, OPENING_SECONDS);
	remote_session_start(&client->session);
}

static void on_listener(evutil_socket_t listener, UNUSED short events, void *argument)
{
	struct remote *remote = argument;
	struct remote_address address = { .size = sizeof address.socket };
	int socket = accept4(listener, (struct sockaddr *)&address.socket, &address.size,
			     SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (socket >= 0) {
		welcome(remote, socket, &address);
	} else if (errno == EMFILE || errno == ENFILE) {
		event_del(remote->listener);
		deadline_set(&remote->server->loop, &remote->pause, 0);
	}
}

static void stop_listening(struct remote *remote)
{
	deadline_clear(&remote->pause);
	if (!remote->listener)
		return;
	int listener = event_get_fd(remote->listener);
	event_free(MOVE(remote->listener));
	close(listener);
}

void remote_free(struct remote *remote)
{
	if (!remote)
		return;
	stop_listening(remote);
	SSL_CTX_free(remote->context);
	free(remote);
}

struct remote *remote_start(struct server *server, int listener, struct error *err)
{
	struct remote *remote = malloc(sizeof *remote);
	if (remote) {
		*remote = (struct remote){ .server = server, .pause.expire = on_pause_over };
		list_init(&remote->clients);
		list_init(&remote->strangers);
		remote->listener =
			event_new(server->loop.base, listener, EV_READ | EV_PERSIST, on_listener, remote);
	}
	if (remote && remote->listener && event_add(remote->listener, NULL) == 0
		    ? remote_adopt_settings(remote, err)
		    : error_memory(err))
		return remote;
	remote_free(remote);
	return NULL;
}

bool remote_adopt_settings(struct remote *remote, struct error *err)
{
	if (!remote)
		return true;
	const json_t *tls = settings_of(remote, "tls");
	SSL_CTX_free(remote->context);
	remote->context = tls ? remote_tls_context(tls, true, err) : NULL;
	LIST_EACH (node, &remote->clients) {
		struct remote_client *client = CONTAINER_OF(node, struct remote_client, node);
		struct error cause;
		if (!client->workload)
			continue;
		client->relinks_left++;
		const char *workload = identify(client, &cause);
		if (!workload || strcmp(workload, client->workload) != 0)
			cut_off(client,
				workload ? "its certificate now names another workload" : cause.cause);
	}
	return remote->context || !tls;
}

void remote_drain(struct remote *remote)
{
	if (!remote)
		return;
	stop_listening(remote);
	LIST_EACH (node, &remote->clients) {
		struct remote_client *client = CONTAINER_OF(node, struct remote_client, node);
		if (list_is_linked(&client->patience.node))
			cut_off(client, NULL);
		else
			remote_session_send_away(&client->session);
	}
}

bool remote_has_clients(const struct remote *remote)
{
	return remote && !list_is_empty(&remote->clients);
}
