#include "proxy/dial.h"

#include "inspect/http1.h"

#include <errno.h>
#include <event2/event_struct.h>
#include <netinet/tcp.h>

enum { NEXT_ADDRESS_MS = 250, DIAL_SECONDS = 15, KEEPALIVE_SECONDS = 30, LONGEST_NAME = 255 };

struct dial_attempt {
	struct dial *dial;
	struct link_group *group;
	SSL *ssl; /* until the link takes it */
	char host[LONGEST_NAME + 1];
	uint16_t port;

	char gateway[LONGEST_NAME + 1];
	uint16_t first_port;
	struct buffer connect_request;

	struct address_set addresses;
	size_t tried, connecting, winner;
	struct event *sockets[ADDRESS_SET_MAX];
	struct event next_address;
	int last_errno;
	struct deadline deadline;
	struct link *link;
};

static int release_socket(struct dial_attempt *attempt, size_t index)
{
	int fd = event_get_fd(attempt->sockets[index]);
	event_free(MOVE(attempt->sockets[index]));
	attempt->connecting--;
	return fd;
}

static void stop_connecting(struct dial_attempt *attempt)
{
	event_del(&attempt->next_address);
	for (size_t i = 0; i < attempt->tried; i++)
		if (attempt->sockets[i])
			close(release_socket(attempt, i));
}

void dial_cancel(struct dial *dial)
{
	struct dial_attempt *attempt = MOVE(dial->attempt);
	if (!attempt)
		return;
	stop_connecting(attempt);
	deadline_clear(&attempt->deadline);
	link_close(attempt->link, LINK_DROP);
	SSL_free(attempt->ssl);
	buffer_free(&attempt->connect_request);
	free(attempt);
}

static void fail(struct dial_attempt *attempt, const struct error *cause)
{
	struct dial *dial = attempt->dial;
	struct error err = *cause;
	error_prefix(&err, "cannot connect to %s:%u%s%s", attempt->host, attempt->port,
		     *attempt->gateway ? " through " : "", attempt->gateway);
	dial_cancel(dial);
	dial->done(dial, NULL, NULL, &err);
}

static void fail_with(struct dial_attempt *attempt, int number)
{
	struct error err;
	char text[128];
	error_set(&err, ERROR_SYSTEM, "%s", strerror_r(number, text, sizeof text));
	err.number = number;
	fail(attempt, &err);
}

static void on_secured(struct link *link)
{
	struct dial_attempt *attempt = link->owner;
	struct dial *dial = attempt->dial;
	struct ip address = attempt->addresses.items[attempt->winner];
	bool is_direct = !*attempt->gateway;
	attempt->link = NULL;
	dial_cancel(dial);
	dial->done(dial, link, is_direct ? &address : NULL, NULL);
}

static void on_ended(struct link *link)
{
	struct error err;
	error_invalid(&err, link->ssl ? "the server hung up during the TLS handshake" : "it hung up");
	fail(link->owner, &err);
}

static void on_failed(struct link *link, const struct error *err)
{
	fail(link->owner, err);
}

static void secure(struct dial_attempt *attempt)
{
	if (!attempt->ssl)
		on_secured(attempt->link);
	else if (!link_start_tls(attempt->link, MOVE(attempt->ssl)))
		fail_with(attempt, ENOMEM);
}

static bool check_gateway_answer(struct http1_reader *reader, struct slice head, struct error *err)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(MIB);
	struct http_message answer = { 0 };
	if (!http1_parse_response(reader, head, true, &arena, &answer, err))
		return false;
	return answer.status / 100 == 2 ||
	       error_invalid(err, "it answered %u %.*s", answer.status, SLICE_ARGS(answer.reason));
}

static void on_gateway_data(struct link *link, struct slice *in)
{
	struct http1_reader reader = { 0 };
	struct slice head;
	struct error err;
	enum http1_step step = http1_find_head(&reader, in, HTTP_MAX_RESPONSE_HEAD, &head, &err);
	if (step == HTTP1_DONE && check_gateway_answer(&reader, head, &err))
		secure(link->owner);
	else if (step != HTTP1_NEED_MORE)
		fail(link->owner, &err);
}

static void on_connected(struct dial_attempt *attempt, int fd)
{
	static const struct link_handler handshake = { on_gateway_data, on_ended, on_failed, NULL,
						       on_secured };
	stop_connecting(attempt);
	/* A reply may be silent for any time, so only this notices a server that has vanished. */
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_SECONDS }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){ KEEPALIVE_SECONDS }, sizeof(int));

	struct link_group *group = attempt->group;
	struct link *link = attempt->link =
		link_new(group, socket_stream_new(group->loop->base, fd), &handshake, attempt);
	if (!link)
		fail_with(attempt, ENOMEM);
	else if (buffer_len(&attempt->connect_request))
		link_write(link, buffer_slice(&attempt->connect_request));
	else
		secure(attempt);
}

static void try_next_address(struct dial_attempt *attempt);

static void on_writable(evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct dial_attempt *attempt = argument;
	size_t index = 0;
	while (!attempt->sockets[index] || event_get_fd(attempt->sockets[index]) != fd)
		index++;
	release_socket(attempt, index);
	int result = 0;
	if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &result, &(socklen_t){ sizeof result }) == 0 && !result) {
		attempt->winner = index;
		on_connected(attempt, fd);
		return;
	}
	close(fd);
	attempt->last_errno = result;
	try_next_address(attempt);
}

static bool start_connecting(struct dial_attempt *attempt, size_t index)
{
	struct sockaddr_storage address;
	socklen_t size = ip_to_sockaddr(&attempt->addresses.items[index], attempt->first_port, &address);
	AUTO(fd_closep) int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || (connect(fd, (struct sockaddr *)&address, size) != 0 && errno != EINPROGRESS)) {
		/* A family that this machine lacks is a worse explanation than any other. */
		attempt->last_errno = attempt->last_errno ? attempt->last_errno : errno;
		return false;
	}
	attempt->sockets[index] = event_new(attempt->group->loop->base, fd, EV_WRITE, on_writable, attempt);
	if (!attempt->sockets[index] || event_add(attempt->sockets[index], NULL) != 0) {
		if (attempt->sockets[index])
			event_free(MOVE(attempt->sockets[index]));
		attempt->last_errno = ENOMEM;
		return false;
	}
	fd_move(&fd);
	attempt->connecting++;
	return true;
}

static void try_next_address(struct dial_attempt *attempt)
{
	while (attempt->tried < attempt->addresses.count) {
		if (start_connecting(attempt, attempt->tried++)) {
			struct timeval wait = milliseconds(NEXT_ADDRESS_MS);
			event_add(&attempt->next_address, &wait);
			return;
		}
	}
	if (!attempt->connecting)
		fail_with(attempt, attempt->last_errno);
}

static void on_next_address(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	try_next_address(argument);
}

static void on_deadline(struct deadline *deadline)
{
	fail_with(CONTAINER_OF(deadline, struct dial_attempt, deadline), ETIMEDOUT);
}

static bool write_connect_request(struct buffer *out, const struct dial_target *target, const struct way *way)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(MIB);
	char text[IP_TEXT_SIZE];
	struct slice host = way->pinned ? slice_of_string(ip_format(way->pinned, text)) : target->host;
	struct http_message request = { .method = SLICE("CONNECT") };
	request.target = request.authority = http_authority(host, target->port, &arena);
	if (!request.target.len || !gateway_authorize(way->gateway, &request, &arena))
		return false;
	http1_write_request(out, &request);
	return !out->failed;
}

bool dial_start(struct dial *dial, struct link_group *group, const struct dial_target *target,
		const struct way *way)
{
	struct dial_attempt *attempt = calloc(1, sizeof *attempt);
	if (!attempt || !slice_to_string(target->host, attempt->host, sizeof attempt->host) ||
	    (target->tls && !(attempt->ssl = tls_connect(target->tls, attempt->host, target->alpn)))) {
		free(attempt);
		return false;
	}
	dial->attempt = attempt;
	attempt->dial = dial;
	attempt->group = group;

	attempt->port = target->port;

	attempt->first_port = way->gateway ? way->gateway->port : target->port;
	attempt->addresses = *way->addresses;
	attempt->connect_request = buffer_for_secrets(4 * KIB);
	if (way->gateway)
		memcpy(attempt->gateway, way->gateway->host, sizeof attempt->gateway);
	attempt->deadline.expire = on_deadline;
	deadline_set(group->loop, &attempt->deadline, DIAL_SECONDS);
	evtimer_assign(&attempt->next_address, group->loop->base, on_next_address, attempt);
	if (way->gateway && !target->stops_at_gateway &&
	    !write_connect_request(&attempt->connect_request, target, way)) {
		dial_cancel(dial);
		return false;
	}
	event_active(&attempt->next_address, EV_TIMEOUT, 0);
	return true;
}
