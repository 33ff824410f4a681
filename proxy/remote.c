/* Listens for remote launchers, and lets in those whose certificates name a workload. */
#include "proxy/control.h"
#include "proxy/remote_client.h"
#include "proxy/remote_tls.h"

#include <errno.h>

enum {
	MOST_STRANGERS = 512, /* handshakes under way; one more ends the oldest */
	SPARE_CHANNELS = 16,  /* of a workload, beside its sandboxes */
	OPENING_SECONDS = 30,
	PARTING_SECONDS = 5,
	COMPLAINTS_A_SECOND = 10,
};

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

void remote_client_cut_off(struct remote_client *client, const char *cause)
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
	remote_client_cut_off(CONTAINER_OF(deadline, struct remote_client, patience), "it has no sandbox");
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
	json_object_foreach (remote_setting(client->remote, "workloads"), name, workload) {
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

bool remote_client_refuse_extra(const struct remote_client *client, struct error *err)
{
	return error_limit(err, "the workload %s has reached its limit of %d sandboxes on this proxy",
			   client->workload,
			   (int)json_number_at(remote_client_settings(client), "sandboxes"));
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
		fellows += remote_client_is_fellow(client, CONTAINER_OF(node, struct remote_client, node));
	if (fellows < json_number_at(remote_client_settings(client), "sandboxes") + SPARE_CHANNELS)
		return true;
	remote_client_refuse_extra(client, err);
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
		remote_client_cut_off(client, NULL);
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
		remote_client_cut_off(CONTAINER_OF(remote->strangers.next, struct remote_client, stranger),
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
	const json_t *tls = remote_setting(remote, "tls");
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
			remote_client_cut_off(client, workload ? "its certificate now names another workload"
							       : cause.cause);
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
			remote_client_cut_off(client, NULL);
		else
			remote_session_send_away(&client->session);
	}
}

bool remote_has_clients(const struct remote *remote)
{
	return remote && !list_is_empty(&remote->clients);
}
