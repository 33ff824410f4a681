/* Signals, stops and the terminal, as the launcher sees them.
 *
 * The workload has a process group of its own, so that kill(0, ...) stays inside. The launcher stands in
 * for it in the caller's job: it passes signals on, stops when the workload stops, and lends it the
 * terminal. An interactive workload gets the terminal at once. Any other gets it when it first needs it,
 * so that a pager at the end of a pipeline keeps it. */
#pragma once

#include "sandbox-setup/liaison.h"

#include <signal.h>

struct job {
	/* Init reads these four. */
	int terminal;  /* the controlling one, or -1 */
	bool leads;    /* the launcher leads its process group, so the command will lead its own */
	sigset_t mask; /* the caller's */
	bool ignores_children;

	int signals; /* a signalfd, once the job has begun */
	int channel; /* to init; borrowed */
	bool wants_terminal, lent_terminal;
	bool stop_asked, hung_up;
	bool interrupted; /* by the terminal */
};

/* Notes what the caller left us. Call it before any child is started. */
void job_open(struct job *job);

/* From here on signals are for the workload. Sets `lent_terminal` if it is to start with it. */
MUST_CHECK bool job_begin(struct job *job, int channel, struct error *err);

/* Call it when `signals` is readable. */
void job_pass_signal(struct job *job);

/* MESSAGE_TERMINAL_SIGNAL and MESSAGE_STOPPED */
void job_follow(struct job *job, const struct message *message);

/* Call it once the sandbox is gone. Takes the terminal back, and returns the status to exit with. */
int job_end(struct job *job, int wait_status);

/* Call it last. A shell leaves a loop or a script on Ctrl-C only if its child died of it, so this does. */
void job_close(struct job *job);

/* Blocks every signal, and returns a signalfd for them, or -1. */
int job_catch_signals(void);
