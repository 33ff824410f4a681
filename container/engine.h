/* The command that starts a container: Podman's, Docker's or runc's. */
#pragma once

#include "container/berth.h"

#include <signal.h>

enum engine_kind { ENGINE_PODMAN, ENGINE_DOCKER, ENGINE_RUNC };

struct engine {
	enum engine_kind kind;
	const char *const *command;
	size_t verb; /* the place of `run` */
	pid_t pid;   /* 0 unless it runs */
	int pidfd;
	int status; /* to exit with, once it has been waited for */
};

/* Borrows the command. */
MUST_CHECK bool engine_recognise(struct engine *engine, const char *const *command, struct error *err);

/* Starts it with networking off and Postern as its runtime. `mask` is the signals that it has blocked. */
MUST_CHECK bool engine_start(struct engine *engine, const struct berth *berth, const sigset_t *mask,
			     struct error *err);

void engine_wait(struct engine *engine);

/* For a container that the launcher has no right to signal. */
void engine_kill_container(const struct engine *engine, const char *id);
