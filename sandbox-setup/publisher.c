/* Only the host can open these connections, and they are few, so each direction has a thread that blocks. */
#include "sandbox-setup/publisher.h"

#include "common/file.h"
#include "common/ip.h"
#include "sandbox-setup/namespaces.h"
#include "sandbox-setup/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { FAMILIES = 2, MAX_RELAYS = 400, FAREWELL_SECONDS = 1 };

/* A server that listens on "localhost" may have taken either. */
static const struct ip loopbacks[FAMILIES] = {
	{ { [10] = 0xff, 0xff, 127, 0, 0, 1 } },
	{ { [15] = 1 } },
};

struct publisher {
	pid_t child;
	int control; /* the child answers on it once, and ends when it closes */
	/* The listeners, with room for the child's end of `control` after them */
	struct pollfd watched[FAMILIES * PUBLISHER_MAX_PORTS + 1];
	uint16_t inside_ports[FAMILIES * PUBLISHER_MAX_PORTS];
	size_t listener_count;
	sem_t free_relays;
};

struct relay {
	struct publisher *publisher;
	int host, inside;
	uint16_t port;
};

static bool take_port(struct slice text, uint16_t *port)
{
	uint64_t number;
	if (!slice_to_uint(text, UINT16_MAX, &number))
		return false;
	*port = (uint16_t)number;
	return number;
}

bool publisher_parse_port(const char *text, struct published_port *port, struct error *err)
{
	struct slice inside = slice_of_string(text), host;
	if (!slice_cut(&inside, ':', &host))
		inside = host;
	return (take_port(host, &port->host) && take_port(inside, &port->inside)) ||
	       error_invalid(err, "%s is not [HOSTPORT:]PORT, with ports from 1 to 65535", text);
}

/* A failure in either direction resets both connections, so that it is not taken for the end of a reply. */
static void copy_stream(int from, int to)
{
	uint8_t block[64 * KIB];
	ssize_t len;
	setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	do
		len = read(from, block, sizeof block);
	while (len > 0 && file_write_all(to, slice_of(block, (size_t)len)));
	if (len == 0) {
		shutdown(to, SHUT_WR);
		return;
	}
	const struct sockaddr disconnect = { .sa_family = AF_UNSPEC };
	/* After a failed write, the other direction may still have a reply to pass on. */
	if (len < 0 && connect(to, &disconnect, sizeof disconnect) < 0)
		shutdown(to, SHUT_RDWR);
}

static void *copy_inward(void *context)
{
	const struct relay *relay = context;
	copy_stream(relay->host, relay->inside);
	return NULL;
}

static int dial_inside(uint16_t port)
{
	for (size_t i = 0; i < FAMILIES; i++) {
		struct sockaddr_storage address;
		socklen_t len = ip_to_sockaddr(&loopbacks[i], port, &address);
		AUTO(fd_closep) int fd = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
		if (fd >= 0 && connect(fd, (struct sockaddr *)&address, len) == 0)
			return fd_move(&fd);
	}
	return -1;
}

static void end_relay(struct relay *relay)
{
	fd_closep(&relay->host);
	fd_closep(&relay->inside);
	sem_post(&relay->publisher->free_relays);
	free(relay);
}

static void *run_relay(void *context)
{
	struct relay *relay = context;
	relay->inside = dial_inside(relay->port);
	pthread_t inward;
	if (relay->inside >= 0 && pthread_create(&inward, NULL, copy_inward, relay) == 0) {
		copy_stream(relay->inside, relay->host);
		pthread_join(inward, NULL);
	}
	end_relay(relay);
	return NULL;
}

static void accept_relay(struct publisher *publisher, size_t index)
{
	AUTO(fd_closep) int host = accept4(publisher->watched[index].fd, NULL, NULL, SOCK_CLOEXEC);
	struct relay *relay = host >= 0 ? malloc(sizeof *relay) : NULL;
	if (!relay || sem_trywait(&publisher->free_relays) < 0) {
		free(relay);
		return;
	}
	*relay = (struct relay){ publisher, fd_move(&host), -1, publisher->inside_ports[index] };
	pthread_t thread;
	if (pthread_create(&thread, NULL, run_relay, relay) == 0)
		pthread_detach(thread);
	else
		end_relay(relay);
}

static void serve(struct publisher *publisher)
{
	size_t count = publisher->listener_count;
	sem_init(&publisher->free_relays, 0, MAX_RELAYS);
	while (poll(publisher->watched, count + 1, -1) >= 0 && !publisher->watched[count].revents)
		for (size_t i = 0; i < count; i++)
			if (publisher->watched[i].revents)
				accept_relay(publisher, i);

	struct timespec deadline;
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += FAREWELL_SECONDS;
	for (size_t i = 0; i < MAX_RELAYS; i++)
		sem_clockwait(&publisher->free_relays, CLOCK_MONOTONIC, &deadline);
}

static bool join_network(int sandbox_socket)
{
	AUTO(fd_closep) int network = ioctl(sandbox_socket, SIOCGSKNS);
	return network >= 0 && namespaces_join_network(network);
}

/* The supervisor's peers learn of its end when its descriptors close, so no copy of them may stay here. */
static void close_unwatched(const struct publisher *publisher)
{
	int kept[COUNT_OF(publisher->watched)];
	size_t count = publisher->listener_count + 1;
	for (size_t i = 0; i < count; i++)
		kept[i] = publisher->watched[i].fd;
	streams_close_others(kept, count);
}

static _Noreturn void run_child(struct publisher *publisher, int control, int sandbox_socket)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "postern-publish");
	int failure = join_network(sandbox_socket) && prctl(PR_SET_DUMPABLE, 0) == 0 ? 0 : errno;
	publisher->watched[publisher->listener_count] = (struct pollfd){ .fd = control, .events = POLLIN };
	close_unwatched(publisher);
	if (file_write_all(control, slice_of(&failure, sizeof failure)) && !failure)
		serve(publisher);
	_exit(0);
}

static bool add_listener(struct publisher *publisher, const struct ip *ip, const struct published_port *port)
{
	struct sockaddr_storage address;
	socklen_t len = ip_to_sockaddr(ip, port->host, &address);
	AUTO(fd_closep) int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, len) < 0 || listen(fd, SOMAXCONN) < 0)
		return !ip_is_v4(ip) && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL); /* no IPv6 here */
	publisher->inside_ports[publisher->listener_count] = port->inside;
	publisher->watched[publisher->listener_count++] =
		(struct pollfd){ .fd = fd_move(&fd), .events = POLLIN };
	return true;
}

static bool listen_on_host(struct publisher *publisher, const struct published_port *ports, size_t count,
			   struct error *err)
{
	for (size_t i = 0; i < count; i++)
		for (size_t family = 0; family < FAMILIES; family++)
			if (!add_listener(publisher, &loopbacks[family], &ports[i]))
				return error_errno(err, "cannot publish on the host's port %u",
						   ports[i].host);
	return true;
}

static bool start_child(struct publisher *publisher, int sandbox_socket)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return false;
	publisher->control = ends[0];
	publisher->child = fork();
	if (publisher->child == 0)
		run_child(publisher, ends[1], sandbox_socket);
	close(ends[1]);
	int failure = ECHILD;
	if (publisher->child < 0 ||
	    TEMP_FAILURE_RETRY(read(publisher->control, &failure, sizeof failure)) < 0)
		return false;
	errno = failure;
	return !failure;
}

struct publisher *publisher_start(const struct published_port *ports, size_t count, int sandbox_socket,
				  struct error *err)
{
	AUTO(publisher_stopp) struct publisher *publisher = malloc(sizeof *publisher);
	if (!publisher) {
		error_memory(err);
		return NULL;
	}
	*publisher = (struct publisher){ .control = -1 };
	bool started = listen_on_host(publisher, ports, count, err) &&
		       (start_child(publisher, sandbox_socket) ||
			error_errno(err, "cannot join the sandbox's network to publish its ports"));
	while (publisher->listener_count)
		close(publisher->watched[--publisher->listener_count].fd);
	return started ? MOVE(publisher) : NULL;
}

void publisher_stop(struct publisher *publisher)
{
	if (!publisher)
		return;
	fd_closep(&publisher->control);
	if (publisher->child > 0)
		TEMP_FAILURE_RETRY(waitpid(publisher->child, NULL, 0));
	free(publisher);
}
