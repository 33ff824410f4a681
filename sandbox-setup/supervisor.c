#include "sandbox-setup/supervisor.h"

#include "common/file.h"
#include "sandbox-setup/capture.h"
#include "sandbox-setup/nameserver.h"
#include "sandbox-setup/notifier.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

enum { LISTENERS = 2, ACCEPT_PAUSE_MICROSECONDS = 100000 };

struct supervisor {
	struct event_base *loop;
	pthread_t thread;
	bool running, anonymous;
	struct packet_fds capture;
	int stop, reserve;
	struct event *on_stop, *on_pause_end, *on_connection[LISTENERS], *on_notifier, *on_heartbeat;
	struct names *names;
	struct outbox *outbox;
	struct nameserver *nameserver;
	struct notifier *notifier;
	struct sentinel *sentinel;
	struct tags tags;
	struct publisher *publisher;
};

DEFINE_CLEANUP(struct event_config *, event_config_free)

/* Meanwhile connections wait in the kernel's backlog, and then in their clients. */
static void pause_accepting(struct supervisor *supervisor)
{
	for (size_t i = 0; i < LISTENERS && supervisor->on_connection[i]; i++)
		event_del(supervisor->on_connection[i]);
}

static void resume_accepting(void *context)
{
	struct supervisor *supervisor = context;
	for (size_t i = 0; i < LISTENERS && supervisor->on_connection[i]; i++)
		event_add(supervisor->on_connection[i], NULL);
}

static void on_pause_end(UNUSED int fd, UNUSED short what, void *context)
{
	resume_accepting(context);
}

static void hand_over(struct supervisor *supervisor, int connection, const struct sockaddr_storage *peer)
{
	struct handoff handoff = { .kind = HANDOFF_CONNECTION };
	struct sockaddr_storage dialled;
	bool known =
		getsockname(connection, (struct sockaddr *)&dialled, &(socklen_t){ sizeof dialled }) == 0 &&
		ip_from_sockaddr((struct sockaddr *)&dialled, &handoff.address, &handoff.port);
	if (known && handoff.port == CAPTURE_DNS_PORT) {
		nameserver_serve_stream(supervisor->nameserver, connection);
		return;
	}
	if (!known || capture_is_local(&handoff.address)) {
		close(connection);
		return;
	}
	handoff.name = names_dialled(supervisor->names, &handoff.address);

	AUTO(image_releasep) struct image *image = NULL;
	struct program_image images[PROGRAM_MAX_IMAGES];
	uint64_t cookie;
	uint32_t pid;
	if (supervisor->anonymous)
		handoff.program.identity = PROGRAM_ANONYMOUS;
	else if (capture_peer_cookie(supervisor->capture.fd[CAPTURE_DIAG], peer, &dialled, &cookie))
		image = tags_take(&supervisor->tags, cookie, &pid);
	AUTO(buffer_free) struct buffer pedigree = buffer_with_limit(PEDIGREE_MAX_SIZE);
	if (image) {
		handoff.program = image_describe(image, pid, images);
		pedigree_encode(image->pedigree, &pedigree);
		handoff.pedigree = pedigree.failed ? SLICE_EMPTY : buffer_slice(&pedigree);
	}
	outbox_send(supervisor->outbox, &handoff, connection);
}

/* On failure errno says why. */
static bool accept_one(struct supervisor *supervisor, int listener)
{
	struct sockaddr_storage peer;
	int connection = accept4(listener, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer },
				 SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (connection >= 0)
		hand_over(supervisor, connection, &peer);
	return connection >= 0;
}

/* A connection needs its descriptor only until it is handed over, so one in reserve keeps them moving. */
static bool accept_with_reserve(struct supervisor *supervisor, int listener)
{
	if (accept_one(supervisor, listener))
		return true;
	if (errno != EMFILE && errno != ENFILE)
		return errno == EAGAIN || errno == ECONNABORTED;
	fd_closep(&supervisor->reserve);
	bool has_accepted = accept_one(supervisor, listener);
	supervisor->reserve = fcntl(supervisor->stop, F_DUPFD_CLOEXEC, 0);
	return has_accepted;
}

static void on_connection(int listener, UNUSED short what, void *context)
{
	struct supervisor *supervisor = context;
	if (outbox_is_full(supervisor->outbox)) {
		pause_accepting(supervisor);
	} else if (!accept_with_reserve(supervisor, listener)) {
		/* Out of descriptors or memory */
		pause_accepting(supervisor);
		evtimer_add(supervisor->on_pause_end,
			    &(struct timeval){ .tv_usec = ACCEPT_PAUSE_MICROSECONDS });
	}
}

static void on_stop(UNUSED int fd, UNUSED short what, void *context)
{
	struct supervisor *supervisor = context;
	event_base_loopbreak(supervisor->loop);
}

/* What a program sent just before it ended is still judged and logged. */
static void hand_over_the_rest(struct supervisor *supervisor)
{
	for (size_t i = 0; i < LISTENERS && supervisor->on_connection[i]; i++) {
		do
			outbox_flush(supervisor->outbox);
		while (accept_one(supervisor, event_get_fd(supervisor->on_connection[i])));
	}
	nameserver_report_omissions(supervisor->nameserver);
	sentinel_note_end(supervisor->sentinel);
	outbox_flush(supervisor->outbox);
}

static void *run(void *context)
{
	struct supervisor *supervisor = context;
	event_base_dispatch(supervisor->loop);
	hand_over_the_rest(supervisor);
	return NULL;
}

const char *supervisor_identity_obstacle(bool has_notifier)
{
	if (!has_notifier)
		return "another program already receives this process's seccomp notifications (on WSL2, set "
		       "networkingMode=nat in .wslconfig)";
	AUTO(buffer_free) struct buffer scope = buffer_with_limit(16 * KIB);
	struct error absent;
	if (file_read("/proc/sys/kernel/yama/ptrace_scope", &scope, &absent) &&
	    slice_starts_with(buffer_slice(&scope), SLICE("3")))
		return "kernel.yama.ptrace_scope is 3 (set it to 2 or less, and reboot)";
	return NULL;
}

static bool start_identifying(struct supervisor *supervisor, struct supervisor_config *config,
			      struct error *err)
{
	const char *obstacle = supervisor_identity_obstacle(config->notifier >= 0);
	if (obstacle && config->binary_count)
		return error_set(err, ERROR_SYSTEM,
				 "the policy names %s, but programs cannot be told apart here: %s",
				 config->binaries[0], obstacle);
	supervisor->anonymous = obstacle;
	if (config->notifier < 0)
		return true;
	supervisor->notifier = notifier_new(supervisor->loop, config, obstacle ? NULL : &supervisor->tags,
					    supervisor->sentinel, err);
	return supervisor->notifier;
}

static bool start_sentinel(struct supervisor *supervisor, struct supervisor_config *config, struct error *err)
{
	const struct sentinel_options *options = &config->sentinel;
	if (options->is_required && config->notifier < 0)
		return error_invalid(err, "the sentinel is required, but %s",
				     supervisor_identity_obstacle(false));
	if (!options->uses_ebpf || sentinel_watch_kernel(supervisor->sentinel, options->init, err))
		return true;
	config->shortfall = *err;
	return !options->is_required;
}

/* There are few descriptors, and only poll lets the kernel run us on the core of a caller that waits. */
static struct event_base *new_loop(void)
{
	AUTO(event_config_freep) struct event_config *config = event_config_new();
	if (!config || event_config_avoid_method(config, "epoll") < 0 ||
	    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV) < 0)
		return NULL;
	return event_base_new_with_config(config);
}

static struct event *watch(struct supervisor *supervisor, int fd, event_callback_fn on_readable)
{
	struct event *event = event_new(supervisor->loop, fd, EV_READ | EV_PERSIST, on_readable, supervisor);
	if (!event || event_add(event, NULL) == 0)
		return event;
	event_free(event);
	return NULL;
}

static bool watch_capture(struct supervisor *supervisor)
{
	static const struct {
		enum capture_socket listener, dns, icmp;
	} families[LISTENERS] = {
		{ CAPTURE_LISTENER_IPV4, CAPTURE_DNS_IPV4, CAPTURE_ICMP_IPV4 },
		{ CAPTURE_LISTENER_IPV6, CAPTURE_DNS_IPV6, CAPTURE_ICMP_IPV6 },
	};
	int *sockets = supervisor->capture.fd;
	for (size_t i = 0; i < LISTENERS && families[i].icmp < supervisor->capture.count; i++) {
		supervisor->on_connection[i] =
			watch(supervisor, sockets[families[i].listener], on_connection);
		if (!supervisor->on_connection[i] ||
		    !sentinel_watch_datagrams(supervisor->sentinel, sockets[families[i].icmp]) ||
		    !nameserver_serve_datagrams(supervisor->nameserver, fd_move(&sockets[families[i].dns])))
			return false;
	}
	return true;
}

static bool start_serving(struct supervisor *supervisor, struct supervisor_config *config)
{
	supervisor->loop = new_loop();
	supervisor->stop = eventfd(0, EFD_CLOEXEC);
	supervisor->reserve = fcntl(supervisor->stop, F_DUPFD_CLOEXEC, 0);
	if (!supervisor->loop || supervisor->reserve < 0)
		return false;
	supervisor->on_stop = watch(supervisor, supervisor->stop, on_stop);
	supervisor->on_pause_end = evtimer_new(supervisor->loop, on_pause_end, supervisor);
	supervisor->outbox =
		outbox_new(supervisor->loop, fd_move(&config->handoff), resume_accepting, supervisor);
	supervisor->nameserver = nameserver_new(supervisor->loop, supervisor->names, supervisor->outbox);
	supervisor->sentinel = sentinel_new(supervisor->loop, supervisor->names, supervisor->outbox);
	return supervisor->sentinel && supervisor->on_stop && supervisor->on_pause_end &&
	       supervisor->outbox && supervisor->nameserver && watch_capture(supervisor);
}

static void on_notifier(int socket, UNUSED short what, void *context)
{
	struct supervisor *supervisor = context;
	AUTO(packet_fds_close) struct packet_fds fds = { .count = 0 };
	uint8_t byte;
	/* With its listener closed, a command's first exec fails. */
	if (packet_receive_now(socket, &byte, sizeof byte, &fds) > 0 && fds.count &&
	    !notifier_add(supervisor->notifier, fd_move(&fds.fd[0])))
		report("a command could not be supervised, so it does not start");
}

static void on_heartbeat(UNUSED int fd, UNUSED short what, void *context)
{
	struct supervisor *supervisor = context;
	sentinel_note_heartbeat(supervisor->sentinel);
}

static bool serve_container(struct supervisor *supervisor, const struct supervisor_config *config,
			    struct error *err)
{
	if (!config->further_notifiers)
		return true;
	supervisor->on_notifier = watch(supervisor, *config->further_notifiers, on_notifier);
	supervisor->on_heartbeat = event_new(supervisor->loop, -1, EV_PERSIST, on_heartbeat, supervisor);
	return (supervisor->on_notifier && supervisor->on_heartbeat &&
		event_add(supervisor->on_heartbeat,
			  &(struct timeval){ .tv_sec = SENTINEL_HEARTBEAT_SECONDS }) == 0) ||
	       error_memory(err);
}

static bool start_publishing(struct supervisor *supervisor, const struct supervisor_config *config,
			     struct error *err)
{
	if (!config->published_count)
		return true;
	supervisor->publisher = publisher_start(config->published, config->published_count,
						supervisor->capture.fd[CAPTURE_DIAG], err);
	return supervisor->publisher;
}

static bool start_thread(struct supervisor *supervisor, struct error *err)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&supervisor->thread, NULL, run, supervisor);
	supervisor->running = errno == 0 || error_errno(err, "cannot start the supervisor's thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return supervisor->running;
}

static bool start(struct supervisor *supervisor, struct supervisor_config *config, struct error *err)
{
	*supervisor = (struct supervisor){ .capture = config->capture, .stop = -1, .reserve = -1 };
	config->capture.count = 0;
	tags_init(&supervisor->tags);
	supervisor->names = names_new(config->ipv4_range, config->ipv6_range, err);
	return supervisor->names && start_publishing(supervisor, config, err) &&
	       (start_serving(supervisor, config) || error_errno(err, "cannot start the supervisor")) &&
	       start_sentinel(supervisor, config, err) && start_identifying(supervisor, config, err) &&
	       serve_container(supervisor, config, err) && start_thread(supervisor, err);
}

struct supervisor *supervisor_start(struct supervisor_config *config, struct error *err)
{
	AUTO(supervisor_stopp) struct supervisor *supervisor = malloc(sizeof *supervisor);
	bool started = supervisor ? start(supervisor, config, err) : error_memory(err);
	packet_fds_close(&config->capture);
	fd_closep(&config->notifier);
	fd_closep(&config->root);
	fd_closep(&config->handoff);
	return started ? MOVE(supervisor) : NULL;
}

void supervisor_stop(struct supervisor *supervisor)
{
	if (!supervisor)
		return;
	if (supervisor->running) {
		eventfd_write(supervisor->stop, 1);
		pthread_join(supervisor->thread, NULL);
	}
	publisher_stop(supervisor->publisher);
	notifier_free(supervisor->notifier);
	sentinel_free(supervisor->sentinel);
	nameserver_free(supervisor->nameserver);
	outbox_free(supervisor->outbox);
	names_free(supervisor->names);
	tags_free(&supervisor->tags);
	struct event *events[] = { supervisor->on_stop,          supervisor->on_pause_end,
				   supervisor->on_connection[0], supervisor->on_connection[1],
				   supervisor->on_notifier,      supervisor->on_heartbeat };
	for (size_t i = 0; i < COUNT_OF(events); i++)
		if (events[i])
			event_free(events[i]);
	if (supervisor->loop)
		event_base_free(supervisor->loop);
	packet_fds_close(&supervisor->capture);
	fd_closep(&supervisor->stop);
	fd_closep(&supervisor->reserve);
	free(supervisor);
}
