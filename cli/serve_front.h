/* The process that holds the explicit proxy's listener (proxy/explicit.h). It reads its clients' files once
 * and then confines itself, so a reload that changes them replaces it. */
#pragma once

#include "cli/serve_config.h"

struct serve_front {
	pid_t pid; /* 0 when there is none */
	int socket;
	json_t *fingerprint; /* of its clients */
};

/* *listener stays -1 unless the configuration has an `explicit_proxy`. With NULL, it only checks. */
MUST_CHECK bool serve_front_listen(const struct serve_config *config, int *listener, struct error *err);

/* Starts one that has read its files and waits. Does nothing unless the configuration has clients. */
MUST_CHECK bool serve_front_prepare(struct serve_front *front, struct serve_config *config, int listener,
				    const char *socket_path, struct error *err);

/* Puts *next, which may be none, in the place of *running, unless that is the same. Empties *next. */
void serve_front_replace(struct serve_front *running, struct serve_front *next);

/* Makes it give up the listener. */
void serve_front_drain(const struct serve_front *front);

void serve_front_stop(struct serve_front *front);
