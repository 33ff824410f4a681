#include "sandbox-setup/job.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

void job_open(struct job *job)
{
	*job = (struct job){
		.terminal = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK),
		.leads = getpgrp() == getpid(),
		.ignores_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN,
		.signals = -1,
		.wants_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO),
	};
	sigprocmask(SIG_BLOCK, NULL, &job->mask);
}

int job_catch_signals(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	return signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool in_foreground(const struct job *job)
{
	return job->terminal >= 0 && tcgetpgrp(job->terminal) == getpgrp();
}

bool job_begin(struct job *job, int channel, struct error *err)
{
	job->channel = channel;
	job->lent_terminal = job->wants_terminal && in_foreground(job);
	job->signals = job_catch_signals();
	return job->signals >= 0 || error_errno(err, "cannot catch signals");
}

static void take_terminal(struct job *job)
{
	if (job->lent_terminal)
		tcsetpgrp(job->terminal, getpgrp());
	job->lent_terminal = false;
}

static void resume(struct job *job)
{
	if (job->wants_terminal && in_foreground(job)) {
		job->lent_terminal = true;
		liaison_send(job->channel, MESSAGE_FOREGROUND, 0, NULL);
	}
	liaison_send(job->channel, MESSAGE_SIGNAL_GROUP, SIGCONT, NULL);
}

static bool is_terminal_access(int number)
{
	return number == SIGTTIN || number == SIGTTOU;
}

void job_pass_signal(struct job *job)
{
	struct signalfd_siginfo info;
	if (read(job->signals, &info, sizeof info) != sizeof info || info.ssi_signo == SIGCHLD ||
	    (pid_t)info.ssi_pid == getpid())
		return;
	int number = (int)info.ssi_signo;
	bool from_terminal = info.ssi_code == SI_KERNEL;
	if (number == SIGCONT) {
		resume(job);
	} else if (from_terminal && is_terminal_access(number) && job->lent_terminal) {
		/* Another process of the caller's job needs the terminal now. */
		take_terminal(job);
		kill(0, SIGCONT);
	} else {
		job->stop_asked |= number == SIGTSTP || is_terminal_access(number);
		job->interrupted |= from_terminal && number == SIGINT;
		liaison_send(job->channel, from_terminal ? MESSAGE_SIGNAL_GROUP : MESSAGE_SIGNAL, number,
			     NULL);
	}
}

static void act_on(int number, pid_t target)
{
	sigset_t only;
	sigemptyset(&only);
	sigaddset(&only, number);
	kill(target, number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
}

/* Returns whether it did stop. The kernel does not stop a job that has no shell to continue it. */
static bool stop_launcher(int number, bool whole_job)
{
	sigset_t only;
	sigemptyset(&only);
	sigaddset(&only, SIGCONT);
	act_on(number, whole_job ? 0 : getpid());
	return sigtimedwait(&only, NULL, &(struct timespec){ 0 }) == SIGCONT;
}

static void follow_stop(struct job *job, int number)
{
	bool asked = job->stop_asked;
	job->stop_asked = false;
	if (job->terminal < 0 && !asked)
		return;
	if (is_terminal_access(number) && !asked) {
		job->wants_terminal = true;
		job->lent_terminal = false;
		if (in_foreground(job)) {
			resume(job);
			return;
		}
	}
	bool whole_job = job->lent_terminal && number == SIGTSTP;
	take_terminal(job);
	if (!stop_launcher(number, whole_job) && is_terminal_access(number)) {
		/* It will never get the terminal. Treat it as the kernel does a stopped orphan, but once. */
		if (job->hung_up)
			return;
		job->hung_up = true;
		liaison_send(job->channel, MESSAGE_SIGNAL_GROUP, SIGHUP, NULL);
	}
	resume(job);
}

void job_follow(struct job *job, const struct message *message)
{
	int number = message->number;
	if (message->kind == MESSAGE_STOPPED)
		follow_stop(job, number);
	else if (job->lent_terminal && (number == SIGINT || number == SIGQUIT || number == SIGWINCH))
		kill(0, number); /* Unwrapped, the script that started us would have had it too. */
}

int job_end(struct job *job, int wait_status)
{
	bool killed = WIFSIGNALED(wait_status);
	job->interrupted =
		killed && WTERMSIG(wait_status) == SIGINT && (job->interrupted || job->lent_terminal);
	/* If its holder is alive, the shell has taken the terminal meanwhile. */
	if (job->lent_terminal && kill(-tcgetpgrp(job->terminal), 0) != 0 && errno == ESRCH)
		take_terminal(job);
	return killed ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void job_close(struct job *job)
{
	fd_closep(&job->terminal);
	fd_closep(&job->signals);
	if (job->interrupted && getsid(0) != getpid())
		act_on(SIGINT, getpid());
}
