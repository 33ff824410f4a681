#include "proxy/client.h"

#include "common/clock.h"
#include "common/file.h"
#include "proxy/control.h"
#include "proxy/dialer.h"
#include "proxy/embedded.h"
#include "proxy/rendezvous.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

enum { RETRY_MS = 100, REMOTE_ANSWER_SECONDS = 30 };

struct proxy_client {
	int socket; /* -1 while the proxy is lost */
	pid_t child;
	const struct wallet *wallet;
	json_t *order; /* as it stands now, without credentials */
	json_t *welcome, *grant;
	bool owes_note, must_stop;
	void (*hear)(void *listener, const json_t *news);
	void (*hear_finding)(void *listener, json_t *finding);
	void *listener;

	/* Only for a shared proxy */
	const char *socket_path;
	uid_t proxy_uid;
	/* The proxy's end of the supervisor's socket. Connections queue in it while there is no proxy. */
	int handoff_socket;
	int retry_fd; /* a timer, or a forwarder that is dialling */
	unsigned window_seconds;
	uint64_t lost_ms;

	/* Only for a remote proxy */
	struct dialer *dialer;
	struct policy_bundle *bundle;
	size_t links_told;
	bool is_moving; /* its replica is draining, and still serves what is under way */
};

static bool is_shared(const struct proxy_client *client)
{
	return client->socket_path || client->dialer;
}

static struct proxy_client *client_new(struct error *err)
{
	struct proxy_client *client = malloc(sizeof *client);
	if (client)
		*client = (struct proxy_client){
			.socket = -1, .child = -1, .handoff_socket = -1, .retry_fd = -1
		};
	else
		error_memory(err);
	return client;
}

struct proxy_client *proxy_client_embed(const struct proxy_options *options, struct error *err)
{
	AUTO(proxy_client_freep) struct proxy_client *client = client_new(err);
	return client && (client->child = embedded_proxy_start(options, &client->socket, err)) > 0
		       ? MOVE(client)
		       : NULL;
}

static bool connect_to_daemon(struct proxy_client *client, uid_t *uid, struct error *err)
{
	struct ucred proxy;
	if ((client->socket = rendezvous_connect(client->socket_path, err)) < 0)
		return false;
	if (!rendezvous_peer(client->socket, &proxy))
		return error_errno(err, "cannot tell who listens on %s", client->socket_path);
	*uid = proxy.uid;
	return true;
}

struct proxy_client *proxy_client_connect(const char *socket_path, unsigned window_seconds, struct error *err)
{
	AUTO(proxy_client_freep) struct proxy_client *client = client_new(err);
	if (!client)
		return NULL;
	client->socket_path = socket_path;
	client->window_seconds = window_seconds;
	if (!connect_to_daemon(client, &client->proxy_uid, err) ||
	    !(client->welcome = control_ask(client->socket, json_pack("{ss}", "type", "hello"), NULL, err)))
		return NULL;
	return MOVE(client);
}

/* Takes over the forwarder that is dialling, and returns the proxy's welcome. */
static json_t *greet_remote(struct proxy_client *client, struct error *err)
{
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	client->socket = fd_move(&client->retry_fd);
	json_auto_t *connected = control_await(client->socket, &fds, err);
	/* The channel's pings do not show whether the proxy's control loop is stuck. */
	setsockopt(client->socket, SOL_SOCKET, SO_RCVTIMEO,
		   &(struct timeval){ .tv_sec = REMOTE_ANSWER_SECONDS }, sizeof(struct timeval));
	json_t *welcome =
		connected ? control_ask(client->socket, json_pack("{ss}", "type", "hello"), NULL, err) : NULL;
	json_object_set(welcome, "address", json_object_get(connected, "address"));
	return welcome;
}

struct proxy_client *proxy_client_dial(const struct remote_options *options, unsigned window_seconds,
				       struct policy_bundle *bundle, struct error *err)
{
	AUTO(proxy_client_freep) struct proxy_client *client = client_new(err);
	if (!client || (!(client->dialer = dialer_new(options)) && !error_memory(err)))
		return NULL;
	client->window_seconds = window_seconds;
	client->bundle = bundle;
	return (client->retry_fd = dialer_dial(client->dialer, err)) >= 0 &&
			       (client->welcome = greet_remote(client, err)) &&
			       policy_bundle_add_export(bundle, json_object_get(client->welcome, "policy"),
							err)
		       ? MOVE(client)
		       : NULL;
}

/* A remote proxy cannot see where the paths of the policy's programs lead. */
static void add_links(struct proxy_client *client, json_t *message)
{
	json_auto_t *exported = policy_bundle_export(client->bundle);
	json_t *links = json_object_get(exported, "links");
	if (json_array_size(links) > client->links_told && json_object_set(message, "links", links) == 0)
		client->links_told = json_array_size(links);
}

const json_t *proxy_client_files(const struct proxy_client *client)
{
	return json_object_get(client->welcome, "files");
}

const json_t *proxy_client_offers(const struct proxy_client *client)
{
	return json_object_get(client->welcome, "offers");
}

const json_t *proxy_client_furnishings(const struct proxy_client *client)
{
	return json_object_get(client->welcome, "furnishings");
}

const char *proxy_client_address(const struct proxy_client *client)
{
	return json_text_at(client->welcome, "address");
}

uint16_t proxy_client_canary(const struct proxy_client *client)
{
	return (uint16_t)json_number_at(client->welcome, "canary");
}

bool proxy_client_requires_sentinel(const struct proxy_client *client)
{
	return json_is_true(json_object_get(json_object_get(client->welcome, "sentinel"), "required"));
}

static json_t *place_order(struct proxy_client *client, struct error *err)
{
	AUTO(wallet_order_freep) json_t *credentials = NULL;
	if (!wallet_export(client->wallet, &credentials, err))
		return NULL;
	json_t *request = json_copy(client->order);
	if (credentials && json_object_set(request, "credentials", credentials) != 0)
		json_decref(MOVE(request));
	json_t *granted =
		client->grant ? json_object_get(client->grant, "granted") : wallet_granted(client->wallet);
	if (json_object_set(request, "granted", granted) != 0)
		json_decref(MOVE(request));
	if (client->dialer) {
		client->links_told = 0;
		add_links(client, request);
		json_object_del(request, "policy");
		json_object_del(request, "review");
	}
	int broker = wallet_broker_socket(client->wallet);
	const struct packet_fds fds = { { client->handoff_socket, broker }, broker >= 0 ? 2 : 1 };
	return control_ask(client->socket, request, &fds, err);
}

bool proxy_client_open(struct proxy_client *client, const struct sandbox_order *order,
		       struct sandbox_grant *grant, struct error *err)
{
	int pair[2];
	uint64_t seed[2];
	if (getrandom(seed, sizeof seed, 0) != sizeof seed ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		return error_errno(err, "cannot prepare the sandbox for its proxy");
	AUTO(fd_closep) int supervisor_end = pair[0];
	client->handoff_socket = pair[1];
	client->wallet = order->wallet;
	client->order = json_pack("{ss ss so so sI si sO sO* s{sbsb} sO*}", "type", "open", "name",
				  order->name, "command", control_printable(order->command), "seed",
				  order->seed ? json_string(order->seed)
					      : json_sprintf("%016" PRIx64 "%016" PRIx64, seed[0], seed[1]),
				  "started", (json_int_t)time(NULL), "revision", 1, "policy", order->policy,
				  "labels", order->labels, "sentinel", "quarantine", order->quarantines,
				  "required", order->requires_sentinel, "review", order->review);
	client->hear = client->dialer ? NULL : order->hear; /* its review is on the proxy's side */
	client->hear_finding = order->hear_finding;
	client->listener = order->listener;
	client->grant = place_order(client, err);
	if (!is_shared(client))
		fd_closep(&client->handoff_socket);
	if (!client->grant)
		return false;
	dialer_succeed(client->dialer);
	*grant = (struct sandbox_grant){
		.ca_pem = slice_of_string(json_text_at(client->grant, "ca")),
		.environment = json_object_get(client->grant, "environment"),
		.handoff_socket = fd_move(&supervisor_end),
	};
	return true;
}

int proxy_client_fd(const struct proxy_client *client)
{
	return client->socket >= 0 ? client->socket : client->retry_fd;
}

static enum proxy_wish standing_wish(const struct proxy_client *client)
{
	return client->must_stop                         ? PROXY_STOP
	       : json_number_at(client->order, "frozen") ? PROXY_FREEZE
							 : PROXY_RUN;
}

static enum proxy_wish abandon(struct proxy_client *client, const char *cause)
{
	report("the sandbox is stopped, because its proxy has not come back: %s", cause);
	fd_closep(&client->socket);
	fd_closep(&client->retry_fd);
	return PROXY_ABANDON;
}

static enum proxy_wish wish_while_away(const struct proxy_client *client)
{
	return client->is_moving ? standing_wish(client) : client->must_stop ? PROXY_STOP : PROXY_FREEZE;
}

static enum proxy_wish dial_again(struct proxy_client *client)
{
	struct error err;
	return (client->retry_fd = dialer_dial(client->dialer, &err)) < 0 ? abandon(client, err.cause)
									  : wish_while_away(client);
}

static enum proxy_wish move_on(struct proxy_client *client)
{
	dialer_retire(client->dialer, fd_move(&client->socket));
	client->is_moving = true;
	return dial_again(client);
}

static void begin_waiting(struct proxy_client *client, const char *cause)
{
	report("the proxy was lost%s%s%s: the sandbox is frozen, and waits %u s for it", *cause ? " (" : "",
	       cause, *cause ? ")" : "", client->window_seconds);
	client->is_moving = false;
	client->lost_ms = clock_coarse_ms();
}

static enum proxy_wish lose_proxy(struct proxy_client *client, const char *cause)
{
	fd_closep(&client->socket);
	if (!is_shared(client)) {
		report("the proxy was lost: the command goes on, but nothing more leaves the sandbox");
		/* Nobody could resume it any more. */
		return client->must_stop                       ? PROXY_STOP
		       : standing_wish(client) == PROXY_FREEZE ? PROXY_ABANDON
							       : PROXY_RUN;
	}
	begin_waiting(client, cause);
	if (client->dialer)
		return dial_again(client);
	const struct timespec interval = { .tv_nsec = RETRY_MS * 1000000L };
	client->retry_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (timerfd_settime(client->retry_fd, 0, &(struct itimerspec){ interval, interval }, NULL) != 0)
		return abandon(client, strerror(errno));
	return wish_while_away(client);
}

static bool reconnect(struct proxy_client *client, struct error *err)
{
	if (client->dialer) {
		json_auto_t *welcome = greet_remote(client, err);
		return welcome &&
		       policy_bundle_follow_links_of(client->bundle, json_object_get(welcome, "policy"), err);
	}
	uid_t uid;
	uint64_t ticks;
	if (read(client->retry_fd, &ticks, sizeof ticks) < 0)
		return error_errno(err, "cannot read a timer");
	/* Whoever has taken the socket's place is about to be sent the secrets. */
	return connect_to_daemon(client, &uid, err) &&
	       (uid == client->proxy_uid ||
		error_invalid(err, "another user now listens on %s", client->socket_path));
}

static bool reopen(struct proxy_client *client, struct error *err)
{
	json_auto_t *grant = reconnect(client, err) ? place_order(client, err) : NULL;
	if (!grant)
		return false;
	/* The id derives from the same key as the CA and the placeholders. */
	return strcmp(json_text_at(grant, "id"), json_text_at(client->grant, "id")) == 0 ||
	       error_invalid(err, "the proxy has a new key, so the sandbox would not trust it");
}

static enum proxy_wish retry(struct proxy_client *client)
{
	struct error err;
	if (reopen(client, &err)) {
		if (!client->is_moving)
			report("the proxy is back");
		client->is_moving = false;
		dialer_succeed(client->dialer);
		fd_closep(&client->retry_fd);
		return standing_wish(client);
	}
	fd_closep(&client->socket);
	if (client->is_moving && !dialer_has_old_channel(client->dialer))
		begin_waiting(client, "");
	if (!client->is_moving && clock_coarse_ms() - client->lost_ms >= 1000ULL * client->window_seconds)
		return abandon(client, err.cause);
	return client->dialer ? dial_again(client) : wish_while_away(client);
}

static void pass_on_finding(const struct proxy_client *client, json_t *finding)
{
	if (!finding)
		return;
	report("finding %s: %s", json_text_at(finding, "id"), json_text_at(finding, "reason"));
	if (json_object_get(finding, "advice"))
		report("%s", json_text_at(finding, "advice"));
	if (client->hear_finding)
		client->hear_finding(client->listener, finding);
}

/* Passes on any news for review. Returns whether the message was a `state`. */
static bool note_state(struct proxy_client *client, json_t *message)
{
	static const char *const kept[] = { "revision", "policy", "frozen" };
	pass_on_finding(client, json_object_get(message, "finding"));
	if (client->hear && json_object_get(message, "review"))
		client->hear(client->listener, json_object_get(message, "review"));
	if (!control_is(message, "state"))
		return false;
	struct error err;
	bool has_new_rules = json_number_at(message, "revision") != json_number_at(client->order, "revision");
	for (size_t i = 0; i < COUNT_OF(kept); i++)
		if (json_object_get(message, kept[i]))
			json_object_set(client->order, kept[i], json_object_get(message, kept[i]));
	if (client->dialer && has_new_rules &&
	    !policy_bundle_follow_links_of(client->bundle, json_object_get(message, "policy"), &err))
		report("%s", err.cause);
	client->must_stop |= json_is_true(json_object_get(message, "stop"));
	return true;
}

enum proxy_wish proxy_client_attend(struct proxy_client *client)
{
	if (client->socket < 0)
		return retry(client);
	struct error err;
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_auto_t *message = control_receive(client->socket, &fds, &err);
	client->owes_note = note_state(client, message);
	if (client->owes_note)
		return standing_wish(client);
	if (client->dialer && control_is(message, "moving"))
		return move_on(client);
	/* A proxy that has drained leaves its summary so far. */
	file_write_all(STDERR_FILENO, slice_of_string(json_text_at(message, "summary")));
	return lose_proxy(client, client->dialer ? json_text_at(message, "cause") : "");
}

void proxy_client_confirm(struct proxy_client *client)
{
	if (!client->owes_note)
		return;
	struct error err;
	json_t *note = json_pack("{ss}", "type", "noted");
	if (client->dialer)
		add_links(client, note);
	/* If this fails the proxy is lost, which its socket will show. */
	if (control_send(client->socket, note, NULL, &err))
		client->owes_note = false;
}

bool proxy_client_follow(struct proxy_client *client)
{
	struct error err;
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_auto_t *message = control_receive(client->socket, &fds, &err);
	bool goes_on = client->owes_note = note_state(client, message);
	proxy_client_confirm(client);
	return goes_on && !client->must_stop;
}

void proxy_client_stop_waiting(struct proxy_client *client)
{
	fd_closep(&client->handoff_socket);
	fd_closep(&client->retry_fd);
}

bool proxy_client_close(struct proxy_client *client, struct error *err)
{
	if (client->socket < 0)
		return true;
	json_auto_t *answer = control_ask(client->socket, json_pack("{ss}", "type", "close"), NULL, err);
	while (note_state(client, answer) || control_is(answer, "moving")) {
		AUTO(packet_fds_close) struct packet_fds fds = { 0 };
		json_decref(answer);
		answer = control_await(client->socket, &fds, err);
	}
	if (!answer)
		return false;
	file_write_all(STDERR_FILENO, slice_of_string(json_text_at(answer, "summary")));
	const char *cause = json_text_at(answer, "cause");
	return !*cause || error_invalid(err, "%s", cause);
}

void proxy_client_free(struct proxy_client *client)
{
	if (!client)
		return;
	/* Forked processes may hold copies of the socket, so closing it is not enough. */
	shutdown(client->socket, SHUT_RDWR);
	fd_closep(&client->socket);
	proxy_client_stop_waiting(client);
	dialer_free(client->dialer);
	if (client->child > 0)
		TEMP_FAILURE_RETRY(waitpid(client->child, NULL, 0));
	json_decref(client->order);
	json_decref(client->welcome);
	json_decref(client->grant);
	free(client);
}
