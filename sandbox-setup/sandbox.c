#include "sandbox-setup/sandbox.h"

#include "common/buffer.h"
#include "sandbox-setup/freezer.h"
#include "sandbox-setup/git_guard.h"
#include "sandbox-setup/init.h"
#include "sandbox-setup/namespaces.h"
#include "sandbox-setup/streams.h"
#include "sandbox-setup/tools.h"
#include "sandbox-setup/trust.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct child {
	pid_t pid;
	int channel;
};

struct sandbox {
	struct plan plan;
	struct job *job;
	struct child init, supervisor;
	/* Were the supervisor's the last copy, its loss would turn each refusal's error into ENOSYS. With
	 * this one, callers wait until the sandbox is ended. */
	int notifier;
	struct freezer freezer;
	int wait_status;
	bool is_frozen, is_stopping, is_empty;
};

static bool start_init(struct sandbox *sandbox, struct error *err)
{
	struct child *init = &sandbox->init;
	AUTO(fd_closep) int theirs = -1;
	if (!liaison_open(&init->channel, &theirs, err))
		return false;
	init->pid = namespaces_fork(err);
	if (init->pid < 0)
		return false;
	if (init->pid == 0)
		init_main(&sandbox->plan, sandbox->job, theirs);
	view_close_trees(&sandbox->plan.view);
	if (!account_map(&sandbox->plan.account, init->pid, err))
		return false;
	liaison_send(init->channel, MESSAGE_MAPPED, 0, NULL);
	return true;
}

/* It ends when the launcher closes the channel, or dies. */
static _Noreturn void supervise(struct supervisor_config *config, int channel)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "postern-super");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	streams_release();
	streams_close_others(&channel, 1);

	struct message message;
	struct packet_fds *fds = &config->capture;
	if (!liaison_receive(channel, &message, fds))
		_exit(EXIT_SUCCESS);
	config->handoff = fds->fd[--fds->count];
	config->notifier = message.number ? fds->fd[--fds->count] : -1;
	config->root = fds->fd[--fds->count];
	struct error err;
	struct supervisor *supervisor = supervisor_start(config, &err);
	if (!supervisor) {
		liaison_send_failure(channel, &err);
		_exit(EXIT_FAILURE);
	}
	liaison_send_ready(channel, &config->shortfall);
	while (liaison_receive(channel, &message, NULL))
		continue;
	supervisor_stop(supervisor);
	close(channel);
	_exit(EXIT_SUCCESS);
}

static bool start_supervisor(struct sandbox *sandbox, struct supervisor_config *config, struct error *err)
{
	struct plan *plan = &sandbox->plan;
	struct child *supervisor = &sandbox->supervisor;
	AUTO(fd_closep) int theirs = -1;
	if (!liaison_open(&supervisor->channel, &theirs, err))
		return false;
	config->hash_cache = plan->state ? arena_printf(&plan->arena, "%s/hashes", plan->state) : NULL;
	config->sentinel.init = sandbox->init.pid;
	supervisor->pid = fork();
	if (supervisor->pid == 0)
		supervise(config, theirs);
	return supervisor->pid > 0 || error_errno(err, "cannot start the supervisor");
}

struct sandbox *sandbox_create(const struct sandbox_request *request, struct supervisor_config supervision,
			       struct job *job, struct error *err)
{
	AUTO(sandbox_freep) struct sandbox *sandbox = calloc(1, sizeof *sandbox);
	if (!sandbox) {
		error_memory(err);
		return NULL;
	}
	sandbox->job = job;
	sandbox->notifier = -1;
	sandbox->init = sandbox->supervisor = (struct child){ -1, -1 };
	sandbox->wait_status = W_EXITCODE(EXIT_NOT_STARTED, 0);
	if (!plan_make(&sandbox->plan, request, err))
		return NULL;
	if (sandbox->plan.account.privileged && sandbox->plan.account.uid != 0)
		streams_give_pipes(sandbox->plan.account.uid);
	return start_init(sandbox, err) && start_supervisor(sandbox, &supervision, err) ? MOVE(sandbox)
											: NULL;
}

bool sandbox_can_steer(struct sandbox *sandbox, const char *path)
{
	return view_can_steer(&sandbox->plan.view, path);
}

static bool fill_trust(int init, struct slice authority_pem, struct error *err)
{
	struct message message;
	AUTO(packet_fds_close) struct packet_fds stores = { .count = 0 };
	/* A limit on the size of files must show as a failed write. */
	sigset_t too_large;
	sigemptyset(&too_large);
	sigaddset(&too_large, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &too_large, NULL);
	return liaison_await_ready(init, "the sandbox's init", &message, &stores, err) &&
	       trust_fill_stores(&stores, authority_pem, err);
}

static bool connect_supervisor(struct sandbox *sandbox, int handoff, struct error *err)
{
	struct message message;
	AUTO(packet_fds_close) struct packet_fds fds = { .count = 0 };
	if (!liaison_await_ready(sandbox->init.channel, "the sandbox's init", &message, &fds, err))
		return false;
	fds.fd[fds.count++] = handoff;
	liaison_send(sandbox->supervisor.channel, MESSAGE_SUPERVISE, message.number, &fds);
	fds.count--;
	if (message.number)
		sandbox->notifier = fd_move(&fds.fd[fds.count - 1]);
	const char *obstacle = supervisor_identity_obstacle(message.number);
	if (!liaison_await_ready(sandbox->supervisor.channel, "the supervisor", &message, NULL, err))
		return false;
	if (*message.error.cause)
		report("%s", message.error.cause);
	if (obstacle)
		report("the log will not name programs: %s", obstacle);
	return true;
}

bool sandbox_start(struct sandbox *sandbox, struct slice authority_pem, json_t *placeholders, int handoff,
		   struct error *err)
{
	AUTO(buffer_free) struct buffer start = buffer_with_limit(LIAISON_MAX_START_SIZE);
	const char *name;
	json_t *value;
	json_object_foreach (placeholders, name, value)
		buffer_printf(&start, "%s=%s%c", name, json_string_value(value), '\0');
	if (!buffer_add_byte(&start, '\0'))
		return error_limit(err, "the placeholders take more than %zu bytes", start.limit);

	int channel = sandbox->init.channel;
	/* If init has failed, what it says next tells why. */
	liaison_send(channel, MESSAGE_GRANT, 0, NULL);
	if (!packet_send(channel, buffer_slice(&start), NULL) && errno != EPIPE && errno != ECONNRESET)
		return error_errno(err, "cannot start the command");
	if (!fill_trust(channel, authority_pem, err) || !connect_supervisor(sandbox, handoff, err) ||
	    !job_begin(sandbox->job, channel, err))
		return false;
	liaison_send(channel, MESSAGE_START, sandbox->job->lent_terminal, NULL);
	streams_release();
	return true;
}

static void explain_not_run(struct plan *plan, int number)
{
	const char *command = plan->command[0];
	const char *on_host = number == ENOENT ? tools_find(&plan->view, command) : NULL;
	if (on_host && !view_showing(&plan->view, on_host))
		report("cannot run %s: the sandbox does not show it; pass --read %s", command,
		       view_parent(&plan->view, on_host));
	else if (on_host)
		report("cannot run %s: the sandbox does not show its interpreter or a link to it; pass "
		       "--read "
		       "with that path",
		       command);
	else
		report("cannot run %s: %s", command, strerror(number));
}

/* Returns whether the workload has ended. */
static bool hear_init(struct sandbox *sandbox)
{
	struct message message;
	if (!liaison_receive(sandbox->init.channel, &message, NULL)) {
		sandbox->wait_status = W_EXITCODE(0, SIGKILL);
		return true;
	}
	switch (message.kind) {
	case MESSAGE_ENDED:
		sandbox->wait_status = message.number;
		sandbox->is_empty = true;
		return true;
	case MESSAGE_FAILED:
		report("%s", message.error.cause);
		return true;
	case MESSAGE_NOT_RUN:
		explain_not_run(&sandbox->plan, message.number);
		return false;
	default:
		job_follow(sandbox->job, &message);
		return false;
	}
}

bool sandbox_wait(struct sandbox *sandbox, int watched)
{
	for (;;) {
		enum { SIGNALS, SUPERVISOR, INIT, WATCHED };
		struct pollfd events[] = {
			[SIGNALS] = { sandbox->job->signals, POLLIN, 0 },
			[SUPERVISOR] = { sandbox->supervisor.channel, POLLIN, 0 },
			[INIT] = { sandbox->init.channel, POLLIN, 0 },
			[WATCHED] = { watched, POLLIN, 0 },
		};
		poll(events, COUNT_OF(events), -1);
		if (events[SIGNALS].revents)
			job_pass_signal(sandbox->job);
		if (events[SUPERVISOR].revents) {
			report("the supervisor was lost, so the sandbox is ended");
			return true;
		}
		if (events[WATCHED].revents)
			return false;
		if (events[INIT].revents && hear_init(sandbox))
			return true;
	}
}

void sandbox_freeze(struct sandbox *sandbox, bool is_frozen)
{
	if (is_frozen == sandbox->is_frozen)
		return;
	sandbox->is_frozen = is_frozen;
	freezer_thaw(&sandbox->freezer);
	liaison_send(sandbox->init.channel, MESSAGE_FREEZE, is_frozen, NULL);
	if (is_frozen)
		freezer_freeze(&sandbox->freezer, sandbox->init.pid);
}

void sandbox_stop(struct sandbox *sandbox)
{
	if (!sandbox->is_stopping)
		liaison_send(sandbox->init.channel, MESSAGE_STOP, 0, NULL);
	sandbox->is_stopping = true;
}

static void await_end(struct child *child)
{
	fd_closep(&child->channel);
	if (child->pid > 0)
		TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
	child->pid = -1;
}

/* It closes its channel once it has handed everything over. */
static void dismiss_supervisor(int channel)
{
	struct message message;
	shutdown(channel, SHUT_WR);
	while (channel >= 0 && liaison_receive(channel, &message, NULL))
		continue;
}

/* Init and the supervisor may still be exiting afterwards. */
static void end_workload(struct sandbox *sandbox)
{
	if (!sandbox->is_empty && sandbox->init.pid > 0) {
		kill(sandbox->init.pid, SIGKILL);
		/* Init is reaped only once every process in its namespace is gone. */
		await_end(&sandbox->init);
	}
	dismiss_supervisor(sandbox->supervisor.channel);
	freezer_thaw(&sandbox->freezer);
	fd_closep(&sandbox->notifier);
}

int sandbox_finish(struct sandbox *sandbox)
{
	end_workload(sandbox);
	/* Init may be the last of the group that holds the terminal. */
	if (sandbox->job->lent_terminal)
		await_end(&sandbox->init);
	int status = job_end(sandbox->job, sandbox->wait_status);
	git_guard_check(&sandbox->plan);
	return status;
}

void sandbox_free(struct sandbox *sandbox)
{
	if (!sandbox)
		return;
	end_workload(sandbox);
	await_end(&sandbox->init);
	await_end(&sandbox->supervisor);
	plan_free(&sandbox->plan);
	free(sandbox);
}
