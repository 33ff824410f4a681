#include "container/keeper.h"

#include "common/clock.h"
#include "common/file.h"
#include "container/berth.h"
#include "container/interfaces.h"
#include "container/spec.h"
#include "proxy/control.h"
#include "proxy/rendezvous.h"
#include "sandbox-setup/capture.h"
#include "sandbox-setup/liaison.h"
#include "sandbox-setup/namespaces.h"
#include "sandbox-setup/streams.h"
#include "sandbox-setup/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { STOP_GRACE_MS = 2000, REFREEZE_MS = 100 };

struct keeper {
	const char *berth;
	const json_t *supervision;
	int launcher, hooks, runtimes;
	/* From the hook on */
	json_t *container; /* {id, pid} */
	int init, fence;
	/* From the first listener on */
	int root, notifier, further_notifiers[2];
	struct supervisor_config config;
	struct supervisor *supervisor;
	bool is_frozen;
	uint64_t ends_at_ms; /* 0 unless it is being stopped */
};

json_t *keeper_describe(const struct supervisor_config *config)
{
	json_auto_t *binaries = json_array(), *ports = json_array();
	for (size_t i = 0; i < config->binary_count; i++)
		if (json_array_append_new(binaries, json_string(config->binaries[i])) != 0)
			return NULL;
	for (size_t i = 0; i < config->published_count; i++)
		if (json_array_append_new(ports, json_pack("{sisi}", "host", config->published[i].host,
							   "inside", config->published[i].inside)) != 0)
			return NULL;
	return json_pack("{sO sO ss* ss* sb sb}", "binaries", binaries, "ports", ports, "ipv4",
			 config->ipv4_range, "ipv6", config->ipv6_range, "required",
			 config->sentinel.is_required, "ebpf", config->sentinel.uses_ebpf);
}

static void read_description(const json_t *description, const char **binaries,
			     struct supervisor_config *config)
{
	config->binaries = binaries;
	JSON_EACH (binary, json_object_get(description, "binaries"))
		binaries[config->binary_count++] = json_string_value(binary);
	JSON_EACH (port, json_object_get(description, "ports"))
		if (config->published_count < COUNT_OF(config->published))
			config->published[config->published_count++] =
				(struct published_port){ .host = (uint16_t)json_number_at(port, "host"),
							 .inside = (uint16_t)json_number_at(port, "inside") };
	config->ipv4_range = json_string_value(json_object_get(description, "ipv4"));
	config->ipv6_range = json_string_value(json_object_get(description, "ipv6"));
	config->sentinel.is_required = json_is_true(json_object_get(description, "required"));
	config->sentinel.uses_ebpf = json_is_true(json_object_get(description, "ebpf"));
}

/* A launcher that is gone shows at the next receive. */
static bool tell(const struct keeper *keeper, json_t *message, const struct packet_fds *fds)
{
	struct error ignored;
	return control_send(keeper->launcher, message, fds, &ignored);
}

static void send_signal(int process, int number)
{
	syscall(SYS_pidfd_send_signal, process, number, NULL, 0);
}

/* A process's directory in the container's /proc serves as its pidfd. */
static void signal_all(const struct keeper *keeper, int number)
{
	AUTO(closedirp) DIR *directory = walk_open(keeper->root, "proc");
	for (const struct dirent *entry; directory && (entry = walk_next(directory));) {
		uint64_t pid;
		if (!slice_to_uint(slice_of_string(entry->d_name), INT32_MAX, &pid))
			continue;
		AUTO(fd_closep) int process = openat(dirfd(directory), entry->d_name, O_RDONLY | O_CLOEXEC);
		send_signal(process, number);
	}
}

static bool hear_launcher(struct keeper *keeper, struct error *err)
{
	AUTO(packet_fds_close) struct packet_fds none = { 0 };
	json_auto_t *state = control_receive(keeper->launcher, &none, err);
	if (!state)
		return false;
	bool is_frozen = json_is_true(json_object_get(state, "frozen"));
	if (!json_is_true(json_object_get(state, "stop"))) {
		if (is_frozen != keeper->is_frozen)
			signal_all(keeper, is_frozen ? SIGSTOP : SIGCONT);
		keeper->is_frozen = is_frozen;
	} else if (!keeper->ends_at_ms) {
		/* A frozen workload is not woken for its last words. */
		keeper->ends_at_ms = clock_coarse_ms() + (keeper->is_frozen ? 0 : STOP_GRACE_MS);
		signal_all(keeper, SIGTERM);
	}
	tell(keeper, json_pack("{ss}", "type", "noted"), NULL);
	return true;
}

static bool hear_hook(struct keeper *keeper, struct error *err)
{
	AUTO(fd_closep) int hook = accept4(keeper->hooks, NULL, NULL, SOCK_CLOEXEC);
	struct packet_fds *fds = &keeper->config.capture;
	fd_closep(&keeper->hooks);
	if (!(keeper->container = control_await(hook, fds, err)))
		return false;
	if (!fds->count)
		return error_invalid(err, "the hook sent no sockets");
	keeper->fence = fds->fd[--fds->count];
	/* The runtime is waiting for the hook, so the id is still the container's. */
	keeper->config.sentinel.init = (pid_t)json_number_at(keeper->container, "pid");
	keeper->init = (int)syscall(SYS_pidfd_open, keeper->config.sentinel.init, 0);
	return (keeper->init >= 0 || error_errno(err, "cannot find its first process")) &&
	       control_send(hook, json_pack("{ss}", "type", "noted"), NULL, err);
}

/* The runtime loads the filter last, so the root is now as the workload will see it. */
static bool supervise(struct keeper *keeper, int notifier, struct error *err)
{
	struct supervisor_config *config = &keeper->config;
	char path[32];
	snprintf(path, sizeof path, "/proc/%d/root", config->sentinel.init);
	keeper->notifier = notifier;
	if ((keeper->root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ||
	    (config->root = fcntl(keeper->root, F_DUPFD_CLOEXEC, 0)) < 0 ||
	    (config->notifier = fcntl(notifier, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_errno(err, "cannot open its root");
	AUTO(freep)
	const char **binaries = calloc(json_array_size(json_object_get(keeper->supervision, "binaries")) + 1,
				       sizeof *binaries);
	if (!binaries)
		return error_memory(err);
	read_description(keeper->supervision, binaries, config);
	config->further_notifiers = &keeper->further_notifiers[0];
	if (!liaison_open(&keeper->further_notifiers[0], &keeper->further_notifiers[1], err) ||
	    !(keeper->supervisor = supervisor_start(config, err)))
		return false;
	const char *obstacle = supervisor_identity_obstacle(true);
	if (*config->shortfall.cause)
		tell(keeper,
		     json_pack("{ss so}", "type", "notice", "text",
			       control_printable(config->shortfall.cause)),
		     NULL);
	if (obstacle)
		tell(keeper,
		     json_pack("{ss ss+}", "type", "notice", "text",
			       "the log will not name programs: ", obstacle),
		     NULL);
	tell(keeper, json_pack("{ss ss}", "type", "running", "id", json_text_at(keeper->container, "id")),
	     &(struct packet_fds){ { keeper->init, keeper->root }, 2 });
	return true;
}

struct state_reader {
	int socket;
	struct packet_fds *fds;
};

static size_t read_state(void *bytes, size_t size, void *context)
{
	const struct state_reader *reader = context;
	return (size_t)(reader->fds->count ? read(reader->socket, bytes, size)
					   : packet_receive(reader->socket, bytes, size, reader->fds));
}

/* A listener comes with the container's state, which the hook has given already. It is parsed only to find
 * its end, as runc leaves the connection open. */
static bool hear_runtime(struct keeper *keeper, struct error *err)
{
	AUTO(fd_closep) int runtime = accept4(keeper->runtimes, NULL, NULL, SOCK_CLOEXEC);
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_decref(json_load_callback(read_state, &(struct state_reader){ runtime, &fds },
				       JSON_DISABLE_EOF_CHECK, NULL));
	if (!fds.count)
		return true;
	if (keeper->supervisor)
		return packet_send(keeper->further_notifiers[1], SLICE("+"), &fds) ||
		       error_errno(err, "cannot supervise a further command");
	return keeper->init >= 0 ? supervise(keeper, fd_move(&fds.fd[0]), err)
				 : error_invalid(err, "the runtime did not run Postern's hook");
}

/* True once the container has ended by itself. */
static bool serve(struct keeper *keeper, struct error *err)
{
	for (;;) {
		enum { FENCE, INIT, LAUNCHER, HOOKS, RUNTIMES };
		struct pollfd events[] = {
			[FENCE] = { keeper->fence, POLLIN, 0 },       [INIT] = { keeper->init, POLLIN, 0 },
			[LAUNCHER] = { keeper->launcher, POLLIN, 0 }, [HOOKS] = { keeper->hooks, POLLIN, 0 },
			[RUNTIMES] = { keeper->runtimes, POLLIN, 0 },
		};
		poll(events, COUNT_OF(events), keeper->is_frozen || keeper->ends_at_ms ? REFREEZE_MS : -1);
		if (events[INIT].revents)
			return true;
		/* A timer that sends SIGCONT undoes a stop. */
		if (keeper->is_frozen)
			signal_all(keeper, SIGSTOP);
		if (keeper->ends_at_ms && clock_coarse_ms() >= keeper->ends_at_ms)
			send_signal(keeper->init, SIGKILL);
		if ((events[FENCE].revents && !interfaces_lead_nowhere(keeper->fence, err)) ||
		    (events[LAUNCHER].revents && !hear_launcher(keeper, err)) ||
		    (events[HOOKS].revents && !hear_hook(keeper, err)) ||
		    (events[RUNTIMES].revents && !hear_runtime(keeper, err)))
			return false;
	}
}

static _Noreturn void keep(struct keeper *keeper)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	prctl(PR_SET_NAME, "postern-super");
	/* All three are the container's, and the engine waits for their end. */
	streams_release();
	dup2(STDOUT_FILENO, STDERR_FILENO);
	streams_close_others(
		(int[]){ keeper->launcher, keeper->hooks, keeper->runtimes, keeper->config.handoff }, 4);

	struct error err = { .cause = "cannot leave the bundle" };
	if (chdir("/") != 0 || !serve(keeper, &err)) {
		send_signal(keeper->init, SIGKILL);
		tell(keeper, control_error(&err), NULL);
	}
	fd_closep(&keeper->runtimes);
	if (!tell(keeper, json_pack("{ss}", "type", "ended"), NULL))
		berth_remove(keeper->berth);
	supervisor_stop(keeper->supervisor);
	_exit(EXIT_SUCCESS);
}

static int listen_for_runtimes(const char *path, struct error *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO(fd_closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd >= 0 && slice_to_string(slice_of_string(path), address.sun_path, sizeof address.sun_path) &&
	    bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd_move(&fd);
	error_errno(err, "cannot listen on %s", path);
	return -1;
}

bool keeper_start(const char *berth, int launcher, int handoff, const json_t *terms, struct error *err)
{
	AUTO(fd_closep) int hooks = rendezvous_listen(berth_file(berth, BERTH_HOOK).text, err);
	AUTO(fd_closep)
	int runtimes = hooks < 0 ? -1 : listen_for_runtimes(berth_file(berth, BERTH_SECCOMP).text, err);
	if (runtimes < 0)
		return false;
	/* Twice, so that runc, which this process becomes, has no child that it does not know. */
	pid_t child = fork();
	if (child == 0) {
		pid_t keeper = setsid() < 0 ? -1 : fork();
		if (keeper == 0)
			keep(&(struct keeper){ .berth = berth,
					       .supervision = json_object_get(terms, "supervision"),
					       .launcher = launcher,
					       .hooks = hooks,
					       .runtimes = runtimes,
					       .init = -1,
					       .fence = -1,
					       .root = -1,
					       .notifier = -1,
					       .config.handoff = handoff });
		_exit(keeper < 0);
	}
	int status;
	return (child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0) ||
	       error_set(err, ERROR_SYSTEM, "cannot start the supervisor");
}

/* Docker turns it off. A kernel without IPv6 lacks the setting. */
static bool enable_ipv6(struct error *err)
{
	AUTO(fd_closep) int fd = open("/proc/sys/net/ipv6/conf/lo/disable_ipv6", O_WRONLY | O_CLOEXEC);
	return (fd < 0 ? errno == ENOENT : file_write_all(fd, SLICE("0"))) ||
	       error_errno(err, "cannot turn on its IPv6");
}

static bool open_listeners(json_int_t pid, struct packet_fds *fds, struct error *err)
{
	char path[48];
	snprintf(path, sizeof path, "/proc/%" JSON_INTEGER_FORMAT "/ns/net", pid);
	AUTO(fd_closep) int network = open(path, O_RDONLY | O_CLOEXEC);
	if (network < 0 || !namespaces_join_network(network))
		return error_errno(err, "cannot enter its network namespace");
	/* First, so that no namespace is changed that is in use. */
	AUTO(fd_closep) int fence = interfaces_watch(err);
	if (fence < 0 || !enable_ipv6(err) || !capture_open(fds, err))
		return false;
	fds->fd[fds->count++] = fd_move(&fence);
	return true;
}

bool keeper_hook(const char *berth, struct error *err)
{
	AUTO(fd_closep) int keeper = rendezvous_connect(berth_file(berth, BERTH_HOOK).text, err);
	if (keeper < 0)
		return false;
	json_auto_t *state = json_loadfd(STDIN_FILENO, 0, NULL);
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_int_t pid = json_number_at(state, "pid");
	json_t *message = open_listeners(pid, &fds, err) ? json_pack("{ss ss sI}", "type", "listeners", "id",
								     json_text_at(state, "id"), "pid", pid)
							 : control_error(err);
	struct error ignored;
	json_auto_t *answer = control_ask(keeper, message, &fds, fds.count ? err : &ignored);
	return answer;
}
