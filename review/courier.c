#include "review/courier.h"

#include "proxy/control.h"
#include "proxy/rendezvous.h"
#include "review/wire.h"

#include <netdb.h>
#include <poll.h>

enum { CONNECT_SECONDS = 2, RETRY_MS = 500 };

static SSL *dial(const struct courier *courier, struct error *err)
{
	const struct timeval patience = { .tv_sec = CONNECT_SECONDS };
	struct addrinfo *found;
	int failure = getaddrinfo(courier->host, courier->port,
				  &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
	if (failure) {
		error_invalid(err, "%s", gai_strerror(failure));
		return NULL;
	}
	SSL *wire = NULL;
	for (const struct addrinfo *address = found; address && !wire; address = address->ai_next) {
		AUTO(fd_closep) int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
		if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
		    connect(fd, address->ai_addr, address->ai_addrlen) == 0)
			wire = wire_open(fd_move(&fd), false, err);
		else
			error_errno(err, "cannot connect");
	}
	freeaddrinfo(found);
	return wire;
}

/* Takes `request`. */
static json_t *ask_proxy(const struct courier *courier, json_t *request)
{
	json_auto_t *owned = request;
	struct error err;
	AUTO(fd_closep) int socket = rendezvous_connect(courier->proxy, &err);
	json_t *answer = socket < 0 ? NULL : control_ask(socket, MOVE(owned), NULL, &err);
	return answer ? answer : control_error(&err);
}

static bool obey(const struct courier *courier, SSL *wire, struct error *err)
{
	json_auto_t *message = wire_receive(wire, err);
	if (control_is(message, "approvals"))
		return control_send(courier->porter, MOVE(message), NULL, err);
	return message &&
	       wire_send(wire,
			 json_pack("{ss so}", "type", "answer", "answer",
				   ask_proxy(courier, json_incref(json_object_get(message, "request")))),
			 err);
}

static bool carry_news(const struct courier *courier, SSL *wire, struct error *err)
{
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_t *news = control_receive(courier->porter, &fds, err);
	return news && wire_send(wire, json_pack("{ss so}", "type", "news", "news", news), err);
}

static void attend(const struct courier *courier, SSL *wire, struct error *err)
{
	struct pollfd watched[] = { { courier->porter, POLLIN, 0 }, { SSL_get_fd(wire), POLLIN, 0 } };
	for (bool goes_on = true; goes_on;)
		if (poll(watched, COUNT_OF(watched), -1) > 0)
			goes_on = (!watched[1].revents || obey(courier, wire, err)) &&
				  (!watched[0].revents || carry_news(courier, wire, err));
}

static bool porter_ends_within(const struct courier *courier, int ms)
{
	return poll(&(struct pollfd){ courier->porter, POLLRDHUP, 0 }, 1, ms) > 0;
}

/* While there is no connection, news waits in the porter's socket. */
void courier_serve(const struct courier *courier)
{
	bool is_first = true, has_complained = false;
	do {
		struct error err, unsent;
		AUTO(wire_freep) SSL *wire = dial(courier, &err);
		bool has_joined = wire && obey(courier, wire, &err);
		if (has_joined) {
			report("joined the review instance at %s", courier->host);
			attend(courier, wire, &err);
		} else if (is_first && !control_send(courier->porter, json_pack("{ss}", "type", "approvals"),
						     NULL, &unsent)) {
			return;
		}
		if ((has_joined || !has_complained) && !porter_ends_within(courier, 0))
			report("the review instance at %s is out of reach, so its decisions wait: %s",
			       courier->host, err.cause);
		is_first = false;
		has_complained = true;
	} while (!porter_ends_within(courier, RETRY_MS));
}
