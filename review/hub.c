#include "review/hub.h"

#include "common/ip.h"
#include "proxy/control.h"
#include "proxy/rendezvous.h"
#include "review/clerk.h"
#include "review/wire.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { MOST_REPLICAS = 512, CHECK_MS = 200 };

struct replica {
	SSL *wire;
	struct clerk clerk; /* it sends no notices, as the replica has done that */
	json_int_t mark;
};

static bool send_approvals(struct replica *replica, struct error *err)
{
	json_t *approvals = clerk_new_approvals(&replica->clerk, &replica->mark);
	return !approvals ||
	       wire_send(replica->wire, json_pack("{ss so}", "type", "approvals", "approvals", approvals),
			 err);
}

static json_t *hear(struct replica *replica, struct error *err)
{
	json_t *message = wire_receive(replica->wire, err);
	if (control_is(message, "news"))
		clerk_hear(&replica->clerk, json_object_get(message, "news"));
	return message;
}

/* The replica takes these as its own user's, so nobody else may send them. */
static json_t *take_request(int command)
{
	const struct timeval patience = { .tv_sec = 1 };
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	struct error ignored;
	struct ucred peer;
	return rendezvous_peer(command, &peer) && peer.uid == geteuid() &&
			       setsockopt(command, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0
		       ? control_receive(command, &fds, &ignored)
		       : NULL;
}

static bool relay(struct replica *replica, int listener, struct error *err)
{
	AUTO(fd_closep) int command = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	json_t *request = take_request(command);
	if (!request)
		return true;
	if (!wire_send(replica->wire, json_pack("{ss so}", "type", "request", "request", request), err))
		return false;
	for (;;) {
		json_auto_t *message = hear(replica, err);
		if (!message)
			return false;
		if (!control_is(message, "answer"))
			continue;
		if (!control_send(command, json_incref(json_object_get(message, "answer")), NULL, err))
			report("a command left before its answer came: %s", err->cause);
		return true;
	}
}

static void attend(struct replica *replica, struct error *err)
{
	AUTO(fd_closep) int listener = rendezvous_announce(err);
	struct pollfd watched[] = { { SSL_get_fd(replica->wire), POLLIN, 0 }, { listener, POLLIN, 0 } };
	while (listener >= 0 && send_approvals(replica, err)) {
		if (poll(watched, COUNT_OF(watched), CHECK_MS) <= 0)
			continue;
		json_auto_t *message = watched[0].revents ? hear(replica, err) : NULL;
		if ((watched[0].revents && !message) ||
		    (watched[1].revents && !relay(replica, listener, err)))
			return;
	}
}

static _Noreturn void stand_in(int socket, const struct sockaddr_storage *address)
{
	struct error err;
	struct ip ip = { 0 };
	char name[IP_TEXT_SIZE] = "?";
	if (ip_from_sockaddr((const struct sockaddr *)address, &ip, NULL))
		ip_format(&ip, name);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* A stranger must not keep a place by sending a byte now and then. */
	alarm(WIRE_SECONDS);
	struct replica replica = { wire_open(socket, true, &err), clerk_for_all(), -1 };
	alarm(0);
	if (replica.wire) {
		report("the replica at %s has joined", name);
		attend(&replica, &err);
	}
	report("the replica at %s %s: %s", name, replica.wire ? "has left" : "is refused", err.cause);
	_exit(EXIT_SUCCESS);
}

void hub_serve(int listener, int porter)
{
	struct pollfd watched[] = { { listener, POLLIN, 0 }, { porter, POLLIN, 0 } };
	for (size_t replicas = 0; !watched[1].revents;) {
		if (poll(watched, COUNT_OF(watched), -1) <= 0)
			continue;
		while (waitpid(-1, NULL, WNOHANG) > 0)
			replicas--;
		struct sockaddr_storage address = { 0 };
		AUTO(fd_closep)
		int socket = accept4(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof address },
				     SOCK_CLOEXEC);
		pid_t child = socket >= 0 && replicas < MOST_REPLICAS ? fork() : -1;
		if (child == 0) {
			close(listener);
			close(porter);
			stand_in(socket, &address);
		}
		replicas += child > 0;
	}
}
