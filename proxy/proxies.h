/* The running proxies that the caller can reach, and their sandboxes. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <jansson.h>

struct proxies {
	/* What each proxy says of its sandboxes, with "proxy": the address to ask. */
	json_t *sandboxes;
};

/* Asks `daemon` alone, if it is not NULL. Otherwise $POSTERN_DAEMON, the usual shared proxy, and the caller's
 * own proxies of this state directory. Free it even after a failure. */
MUST_CHECK bool proxies_list(struct proxies *proxies, const char *daemon, struct error *err);
void proxies_free(struct proxies *proxies);

/* By name or id; the caller's own comes before another user's. Borrowed. */
json_t *proxies_find(const struct proxies *proxies, const char *name, struct error *err);

/* Takes `request`, adds the sandbox's id, and returns the answer. */
json_t *proxies_ask(const json_t *sandbox, json_t *request, struct error *err);

/* Takes `request`, puts it to the proxies that proxies_list would ask, and returns the first answer that is
 * no error, or NULL. */
json_t *proxies_ask_any(const char *daemon, json_t *request);
