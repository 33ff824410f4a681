#include "proxy/explicit.h"

#include "common/packet.h"
#include "credstore/encoding.h"
#include "inspect/http1.h"
#include "inspect/target.h"
#include "proxy/loop.h"
#include "sandbox-setup/handoff.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/socket.h>

enum { HEAD_SECONDS = 10, MOST_STRANGERS = 512, LONGEST_NAME = 253 };

struct front {
	struct loop loop;
	struct explicit_client *clients;
	size_t client_count;
	struct list strangers; /* oldest first */
	size_t stranger_count;
	struct event *listener;
};

/* A connection whose first request has not arrived whole. */
struct stranger {
	struct front *front;
	struct list node;
	struct event *event;
	struct deadline deadline;
};

static void stranger_free(struct stranger *stranger)
{
	int socket = event_get_fd(stranger->event);
	event_free(stranger->event);
	close(socket);
	deadline_clear(&stranger->deadline);
	list_remove(&stranger->node);
	stranger->front->stranger_count--;
	free(stranger);
}

/* The request was only peeked at, and closing over unread bytes would reset the connection. */
static void discard(int socket, size_t len)
{
	uint8_t bytes[HTTP_MAX_REQUEST_HEAD];
	recv(socket, bytes, size_min(len, sizeof bytes), MSG_DONTWAIT);
}

static void answer(int socket, const char *status_and_fields, struct slice body)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(MIB);
	buffer_printf(
		&text,
		"HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n",
		status_and_fields, body.len);
	buffer_add(&text, body);
	discard(socket, SIZE_MAX);
	send(socket, buffer_slice(&text).at, buffer_len(&text), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* The parser drops this hop's fields, so it is read from the head, whose syntax has been checked. */
static struct slice find_credentials(struct slice head, bool is_for_origin)
{
	struct slice wanted = is_for_origin ? SLICE("authorization") : SLICE("proxy-authorization"), line,
		     name;
	while (slice_cut(&head, '\r', &line) && slice_skip(&head, SLICE("\n")))
		if (slice_cut(&line, ':', &name) && slice_equal_nocase(name, wanted) &&
		    slice_starts_with_nocase(slice_trim(line), SLICE("Basic ")))
			return slice_trim(slice_after(slice_trim(line), strlen("Basic ")));
	return SLICE_EMPTY;
}

static struct explicit_client *authenticate(const struct front *front, struct slice credentials)
{
	AUTO(buffer_free) struct buffer decoded = buffer_for_secrets(HTTP_MAX_REQUEST_HEAD);
	if (!encoding_add_unbase64(&decoded, credentials))
		return NULL;
	struct slice password = buffer_slice(&decoded), name;
	uint8_t digest[SHA256_SIZE];
	if (!slice_cut(&password, ':', &name) || !SHA256(password.at, password.len, digest))
		return NULL;
	for (size_t i = 0; i < front->client_count; i++)
		if (slice_equal(name, slice_of_string(front->clients[i].name)) &&
		    CRYPTO_memcmp(digest, front->clients[i].password_digest, sizeof digest) == 0)
			return &front->clients[i];
	return NULL;
}

/* The proxy checks the packet as it does any supervisor's, so this tries that first. */
static bool write_handoff(struct slice authority, uint16_t default_port, struct arena *arena,
			  struct buffer *packet)
{
	struct handoff handoff = { .kind = HANDOFF_CONNECTION, .program.identity = PROGRAM_ANONYMOUS };
	struct slice host;
	uint8_t name[LONGEST_NAME];
	if (!target_parse_authority(authority, &host, &handoff.port) || !host.len || host.len > sizeof name)
		return false;
	handoff.port = handoff.port ? handoff.port : default_port;
	for (size_t i = 0; i < host.len; i++)
		name[i] = ascii_lower(host.at[i]);
	if (!ip_parse(host, &handoff.address))
		handoff.name = slice_of(name, host.len);
	struct error err;
	return handoff.port && handoff_encode(&handoff, packet) &&
	       handoff_decode(buffer_slice(packet), arena, &handoff, &err);
}

static void hand_over(int socket, const struct explicit_client *client, const struct http_message *request,
		      size_t head_len, struct arena *arena)
{
	AUTO(buffer_free) struct buffer packet = buffer_with_limit(HANDOFF_MAX_SIZE);
	bool is_connect = slice_equal(request->method, SLICE("CONNECT"));
	struct target target = { .authority = request->target };
	struct error err;
	if ((!is_connect && (!target_parse(request->target, arena, &target, &err) ||
			     !slice_equal_nocase(target.scheme, SLICE("http")))) ||
	    !write_handoff(target.authority, is_connect ? 0 : 80, arena, &packet)) {
		answer(socket, "400 Bad Request",
		       SLICE("Send CONNECT HOST:PORT, or a request for an http:// URL.\n"));
		return;
	}
	/* The verdict needs the request inside, and a client shows a denial only once it has its tunnel. */
	struct slice established = SLICE("HTTP/1.1 200 Connection established\r\n\r\n");
	if (is_connect) {
		discard(socket, head_len);
		send(socket, established.at, established.len, MSG_DONTWAIT | MSG_NOSIGNAL);
	}
	if (!packet_send(client->grant.handoff_socket, buffer_slice(&packet),
			 &(struct packet_fds){ { socket }, 1 }) &&
	    !is_connect)
		answer(socket, "503 Service Unavailable", SLICE("This client is frozen or too busy.\n"));
}

static void serve_head(struct front *front, int socket, struct http1_reader *reader, struct slice head)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(MIB);
	struct http_message request = { 0 };
	struct error err;
	arena.wipe = true;
	if (!http1_parse_request(reader, head, &arena, &request, &err)) {
		answer(socket, "400 Bad Request", SLICE("The request is malformed.\n"));
		return;
	}
	bool wants_ca = slice_equal(request.target, SLICE("/ca.pem"));
	const struct explicit_client *client = authenticate(front, find_credentials(head, wants_ca));
	if (!client)
		answer(socket,
		       wants_ca ? "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"postern\""
				: "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic "
				  "realm=\"postern\"",
		       SLICE("Postern needs this client's name and password.\n"));
	else if (!client->proxy)
		answer(socket, "503 Service Unavailable", SLICE("This client is stopped.\n"));
	else if (wants_ca)
		answer(socket, "200 OK", client->grant.ca_pem);
	else
		hand_over(socket, client, &request, head.len, &arena);
}

static void on_stranger(evutil_socket_t socket, short events, void *argument)
{
	struct stranger *stranger = argument;
	uint8_t *space = stranger->front->loop.wire;
	ssize_t len = recv(socket, space, HTTP_MAX_REQUEST_HEAD, MSG_PEEK | MSG_DONTWAIT);
	if (len < 0 && errno == EAGAIN)
		return;
	struct slice in = slice_of(space, len > 0 ? (size_t)len : 0), head;
	struct http1_reader reader = { 0 };
	struct error err;
	enum http1_step step = http1_find_head(&reader, &in, HTTP_MAX_REQUEST_HEAD, &head, &err);
	if (step == HTTP1_NEED_MORE && len > 0 && !(events & EV_CLOSED))
		return;
	if (step == HTTP1_DONE && head.at == space)
		serve_head(stranger->front, socket, &reader, head);
	else if (len > 0)
		answer(socket, "400 Bad Request", SLICE("The request is malformed.\n"));
	stranger_free(stranger);
}

static void on_deadline(struct deadline *deadline)
{
	stranger_free(CONTAINER_OF(deadline, struct stranger, deadline));
}

static void on_listener(evutil_socket_t listener, UNUSED short events, void *argument)
{
	struct front *front = argument;
	if (front->stranger_count == MOST_STRANGERS)
		stranger_free(CONTAINER_OF(front->strangers.next, struct stranger, node));
	AUTO(fd_closep) int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct stranger *stranger = socket < 0 ? NULL : malloc(sizeof *stranger);
	/* Edge-triggered, because what is peeked at stays readable. */
	struct event *event =
		stranger ? event_new(front->loop.base, socket, EV_READ | EV_CLOSED | EV_ET | EV_PERSIST,
				     on_stranger, stranger)
			 : NULL;
	if (!event) {
		free(stranger);
		return;
	}
	*stranger = (struct stranger){ .front = front, .event = event, .deadline.expire = on_deadline };
	fd_move(&socket);
	list_append(&front->strangers, &stranger->node);
	front->stranger_count++;
	deadline_set(&front->loop, &stranger->deadline, HEAD_SECONDS);
	event_add(event, NULL);
}

static void on_proxy(evutil_socket_t fd, short events, void *argument);

static bool watch_proxy(struct explicit_client *client)
{
	return event_base_once(client->base, proxy_client_fd(client->proxy), EV_READ, on_proxy, client,
			       NULL) == 0;
}

/* There is no workload to freeze: the proxy stops the traffic. */
static void on_proxy(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct explicit_client *client = argument;
	if (!proxy_client_follow(client->proxy) || !watch_proxy(client)) {
		proxy_client_free(MOVE(client->proxy));
		fd_closep(&client->grant.handoff_socket);
		client->grant.ca_pem = SLICE_EMPTY;
	}
}

bool explicit_open(struct explicit_client *clients, size_t count, const char *socket_path, struct error *err)
{
	for (struct explicit_client *client = clients; client < clients + count; client++) {
		json_auto_t *policy = policy_bundle_export(client->bundle);
		/* Its clients load the CA once, so the seed is the same at every start. */
		const struct sandbox_order order = {
			.name = client->name,
			.command = "(explicit proxy)",
			.seed = client->name,
			.policy = policy,
			.wallet = client->wallet,
		};
		if (!(client->proxy = proxy_client_connect(socket_path, 0, err)) ||
		    !proxy_client_open(client->proxy, &order, &client->grant, err))
			return error_prefix(err, "the explicit proxy's client %s", client->name);
		evutil_make_socket_nonblocking(client->grant.handoff_socket);
	}
	return true;
}

static void on_parent(evutil_socket_t parent, UNUSED short events, void *argument)
{
	struct front *front = argument;
	front->loop.stopping = recv(parent, &(char){ 0 }, 1, 0) <= 0;
	if (!front->listener)
		return;
	int listener = event_get_fd(front->listener);
	event_free(MOVE(front->listener));
	close(listener);
}

bool explicit_serve(int listener, int parent, struct explicit_client *clients, size_t count,
		    struct error *err)
{
	static struct front front;
	front.clients = clients;
	front.client_count = count;
	list_init(&front.strangers);
	if (!loop_init(&front.loop, err))
		return false;
	for (size_t i = 0; i < count; i++) {
		clients[i].base = front.loop.base;
		if (!watch_proxy(&clients[i]))
			return error_memory(err);
	}
	front.listener = event_new(front.loop.base, listener, EV_READ | EV_PERSIST, on_listener, &front);
	struct event *news = event_new(front.loop.base, parent, EV_READ | EV_PERSIST, on_parent, &front);
	if (!front.listener || !news || event_add(front.listener, NULL) != 0 || event_add(news, NULL) != 0)
		return error_memory(err);
	loop_run(&front.loop);
	return true;
}
