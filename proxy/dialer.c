#include "proxy/dialer.h"

#include "common/clock.h"
#include "common/list.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 1000 };

struct child {
	struct list node;
	pid_t pid;
	int socket; /* -1 unless it is retired */
	bool has_connected;
};

struct dialer {
	const struct remote_options *options;
	struct list children; /* newest first */
	size_t turn;
	unsigned pause_ms;
};

struct dialer *dialer_new(const struct remote_options *options)
{
	struct dialer *dialer = malloc(sizeof *dialer);
	if (dialer) {
		*dialer = (struct dialer){ .options = options };
		list_init(&dialer->children);
	}
	return dialer;
}

static void reap(struct dialer *dialer, int flags)
{
	LIST_EACH (node, &dialer->children) {
		struct child *child = CONTAINER_OF(node, struct child, node);
		if (TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, flags)) == 0)
			continue;
		list_remove(node);
		fd_closep(&child->socket);
		free(child);
	}
}

int dialer_dial(struct dialer *dialer, struct error *err)
{
	AUTO(freep) struct child *child = malloc(sizeof *child);
	int socket = -1;
	if (!child) {
		error_memory(err);
		return -1;
	}
	reap(dialer, WNOHANG);
	/* The sandboxes of a lost replica should not all come back at one moment. */
	unsigned half = dialer->pause_ms / 2, delay_ms = half + clock_us(CLOCK_MONOTONIC) % (half + 1);
	*child = (struct child){
		.pid = forwarder_start(dialer->options, dialer->turn++, delay_ms, &socket, err), .socket = -1
	};
	dialer->pause_ms =
		(unsigned)size_min(size_max(2UL * dialer->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
	if (child->pid > 0)
		list_prepend(&dialer->children, &MOVE(child)->node);
	return socket;
}

static struct child *newest(const struct dialer *dialer)
{
	return CONTAINER_OF(dialer->children.next, struct child, node);
}

void dialer_succeed(struct dialer *dialer)
{
	if (!dialer)
		return;
	newest(dialer)->has_connected = true;
	dialer->pause_ms = 0;
}

void dialer_retire(struct dialer *dialer, int socket)
{
	newest(dialer)->socket = socket;
}

bool dialer_has_old_channel(const struct dialer *dialer)
{
	LIST_EACH (node, &dialer->children) {
		struct pollfd end = { CONTAINER_OF(node, struct child, node)->socket, POLLRDHUP, 0 };
		if (end.fd >= 0 && poll(&end, 1, 0) == 0)
			return true;
	}
	return false;
}

void dialer_free(struct dialer *dialer)
{
	if (!dialer)
		return;
	LIST_EACH (node, &dialer->children) {
		const struct child *child = CONTAINER_OF(node, struct child, node);
		if (child->has_connected)
			shutdown(child->socket, SHUT_RDWR);
		else
			kill(child->pid, SIGKILL);
	}
	reap(dialer, 0);
	free(dialer);
}
