#include "sandbox-setup/init.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "sandbox-setup/enclosure.h"
#include "sandbox-setup/namespaces.h"
#include "sandbox-setup/sentinel.h"
#include "sandbox-setup/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { STOP_GRACE_MS = 2000, REFREEZE_MS = 100 };

struct init {
	const struct plan *plan;
	const struct job *job;
	int channel, signals;
	struct enclosure enclosure;
	pid_t command;
	/* The launcher cannot tell a signal to itself from one to its group. When it leads that group, init
	 * stays in it, and so gets only the second kind. */
	sigset_t sent_to_group;
	bool is_frozen;
	uint64_t ends_at_ms; /* 0 unless it is being stopped */
};

static bool set_environment(const struct plan *plan, struct slice placeholders, struct error *err)
{
	bool set = clearenv() == 0;
	for (const struct plan_variable *variable = plan->variables; variable; variable = variable->next)
		set = set && setenv(variable->name, variable->value, 1) == 0;
	for (struct slice assignment; slice_cut(&placeholders, '\0', &assignment);)
		set = set && putenv((char *)assignment.at) == 0;
	return set || error_errno(err, "cannot set the environment");
}

/* It gets ready while the supervisor starts, and then waits at the gate. */
static _Noreturn void become_command(const struct init *init, int gate, struct slice placeholders)
{
	const struct job *job = init->job;
	struct error err;
	bool foreground, is_ready = set_environment(init->plan, placeholders, &err) &&
				    enclosure_enter(&init->enclosure, &err);
	if (read(gate, &foreground, sizeof foreground) != sizeof foreground)
		_exit(EXIT_NOT_STARTED);
	if (!is_ready) {
		liaison_send_failure(init->channel, &err);
		_exit(EXIT_NOT_STARTED);
	}
	if (foreground)
		tcsetpgrp(job->terminal, getpgrp());
	/* The supervisor must be able to look at the process that makes the first exec. */
	prctl(PR_SET_DUMPABLE, 1);
	if (job->ignores_children)
		signal(SIGCHLD, SIG_IGN);
	sigprocmask(SIG_SETMASK, &job->mask, NULL);
	execvp(init->plan->command[0], (char **)init->plan->command);
	int number = errno;
	liaison_send(init->channel, MESSAGE_NOT_RUN, number, NULL);
	_exit(number == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE);
}

/* This process is a copy of the launcher, and /proc would show what that was started with. */
static void forget_launcher(const struct plan *plan)
{
	for (char **variable = environ; variable && *variable; variable++)
		explicit_bzero(*variable, strlen(*variable));
	for (char **argument = plan->launcher_arguments; argument && *argument; argument++)
		explicit_bzero(*argument, strlen(*argument));
	explicit_bzero(program_invocation_name, strlen(program_invocation_name));
	prctl(PR_SET_NAME, "sandbox-init");
	prctl(PR_SET_DUMPABLE, 0);
}

static bool await(const struct init *init, enum message_kind kind, struct message *message, struct error *err)
{
	return (liaison_receive(init->channel, message, NULL) && message->kind == kind) ||
	       error_invalid(err, "the launcher is gone");
}

static bool fork_command(struct init *init, int gate, struct error *err)
{
	static uint8_t grant[LIAISON_MAX_START_SIZE];
	struct message message;
	struct packet_fds none;
	if (!await(init, MESSAGE_GRANT, &message, err))
		return false;
	ssize_t len = packet_receive(init->channel, grant, sizeof grant, &none);
	if (len <= 0)
		return error_invalid(err, "the launcher is gone");
	struct slice placeholders = slice_of(grant, (size_t)len - 1);
	if (!init->job->leads)
		setpgid(0, 0);
	init->command = fork();
	if (init->command == 0)
		become_command(init, gate, placeholders);
	if (init->command < 0)
		return error_errno(err, "cannot start the command");
	if (init->job->leads)
		setpgid(init->command, init->command);
	return true;
}

static bool start_command(struct init *init, struct error *err)
{
	struct message message;
	int gate[2];
	if (pipe2(gate, O_CLOEXEC) != 0)
		return error_errno(err, "cannot start the command");
	if (!fork_command(init, gate[0], err) || !await(init, MESSAGE_START, &message, err))
		return false;
	if (write(gate[1], &(bool){ message.number }, sizeof(bool)) < 0)
		return error_errno(err, "cannot start the command");
	streams_release();
	streams_close_others((int[]){ init->channel, init->signals, init->job->terminal }, 3);
	sentinel_start_heartbeat();
	return true;
}

static void note_signals(struct init *init)
{
	struct signalfd_siginfo info;
	while (read(init->signals, &info, sizeof info) == sizeof info) {
		if (init->job->leads && info.ssi_code == SI_USER && info.ssi_pid == 0)
			sigaddset(&init->sent_to_group, (int)info.ssi_signo);
		if (!init->job->leads && info.ssi_code == SI_KERNEL)
			liaison_send(init->channel, MESSAGE_TERMINAL_SIGNAL, (int)info.ssi_signo, NULL);
	}
}

/* The kernel would do this at our exit, but then the launcher would also wait for the mounts to go. */
static void end_the_others(void)
{
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0 || errno == EINTR)
		continue;
}

static void reap(struct init *init)
{
	int status;
	for (pid_t child; (child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
		if (child != init->command)
			continue;
		note_signals(init);
		if (!WIFSTOPPED(status)) {
			end_the_others();
			liaison_send(init->channel, MESSAGE_ENDED, status, NULL);
			_exit(EXIT_SUCCESS);
		}
		if (!init->is_frozen)
			liaison_send(init->channel, MESSAGE_STOPPED, WSTOPSIG(status), NULL);
	}
}

static void obey(struct init *init, const struct message *message)
{
	pid_t group = getpgid(init->command);
	if (message->kind == MESSAGE_FREEZE) {
		init->is_frozen = message->number;
		kill(-1, init->is_frozen ? SIGSTOP : SIGCONT);
		return;
	}
	if (message->kind == MESSAGE_STOP) {
		/* A frozen workload is not woken for its last words. */
		init->ends_at_ms = clock_coarse_ms() + STOP_GRACE_MS;
		kill(-1, init->is_frozen ? SIGKILL : SIGTERM);
		return;
	}
	if (message->kind == MESSAGE_FOREGROUND) {
		tcsetpgrp(init->job->terminal, group);
		return;
	}
	note_signals(init);
	bool to_group =
		message->kind == MESSAGE_SIGNAL_GROUP || sigismember(&init->sent_to_group, message->number);
	sigdelset(&init->sent_to_group, message->number);
	/* Group 1 is our own, and -1 would mean every process. */
	kill(!to_group || group <= 0 ? init->command : group == 1 ? 0 : -group, message->number);
}

static _Noreturn void serve(struct init *init)
{
	for (;;) {
		struct pollfd events[] = { { init->channel, POLLIN, 0 }, { init->signals, POLLIN, 0 } };
		struct message message;
		poll(events, COUNT_OF(events), init->is_frozen || init->ends_at_ms ? REFREEZE_MS : -1);
		/* A timer that sends SIGCONT undoes a stop. */
		if (init->is_frozen)
			kill(-1, SIGSTOP);
		if (init->ends_at_ms && clock_coarse_ms() >= init->ends_at_ms)
			kill(-1, SIGKILL);
		note_signals(init);
		reap(init);
		if (!events[0].revents)
			continue;
		if (!liaison_receive(init->channel, &message, NULL))
			_exit(EXIT_FAILURE);
		obey(init, &message);
		/* Obeying reads the signals, and a SIGCHLD may have been among them. */
		reap(init);
	}
}

static bool prepare(struct init *init, struct plan *plan, struct error *err)
{
	struct message message;
	AUTO(packet_fds_close) struct packet_fds for_supervisor = { .count = 0 }, stores = { .count = 0 };
	int notifiers = 0;
	if (!namespaces_unshare(err) || !liaison_receive(init->channel, &message, NULL) ||
	    !enclosure_build(&init->enclosure, plan, &for_supervisor, &stores, err))
		return false;
	liaison_send(init->channel, MESSAGE_READY, 0, &stores);
	if (!enclosure_lock(&init->enclosure, &for_supervisor, &notifiers, err))
		return false;
	forget_launcher(plan);
	/* Set late, as a change of user clears it. Until now a lost launcher showed on the channel. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	liaison_send(init->channel, MESSAGE_READY, notifiers, &for_supervisor);
	return true;
}

/* Nothing of the launcher's or the caller's may stay open in here. */
static void close_inherited(const struct plan *plan, const struct job *job, int channel)
{
	AUTO(buffer_free) struct buffer keep = buffer_with_limit(MIB);
	buffer_add(&keep, slice_of((int[]){ channel, job->terminal }, 2 * sizeof(int)));
	for (const struct view_entry *entry = plan->view.entries; entry; entry = entry->next)
		if (entry->tree >= 0)
			buffer_add(&keep, slice_of(&entry->tree, sizeof entry->tree));
	if (keep.failed)
		_exit(EXIT_FAILURE);
	streams_close_others((const int *)(const void *)buffer_slice(&keep).at,
			     buffer_len(&keep) / sizeof(int));
}

void init_main(struct plan *plan, const struct job *job, int channel)
{
	close_inherited(plan, job, channel);
	struct init init = { .plan = plan, .job = job, .channel = channel, .signals = job_catch_signals() };
	struct error err = { .cause = "cannot catch signals" };
	if (init.signals >= 0 && prepare(&init, plan, &err) && start_command(&init, &err))
		serve(&init);
	liaison_send_failure(channel, &err);
	_exit(EXIT_FAILURE);
}
