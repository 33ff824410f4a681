/* Where the console listens, and whom it lets in.
 *
 * Anything on this machine can connect, and so can a sandbox with a rule for the port. The token alone gives
 * rights. It is never a cookie, which a browser would also send to every other port of the host. */
#pragma once

#include "common/slice.h"
#include "console/console.h"

enum { DOOR_TOKEN_BYTES = 16, DOOR_TEXT_SIZE = 320 };

struct door {
	int listener;
	bool is_public; /* known by the options' URL alone */
	char origin[DOOR_TEXT_SIZE];
	uint8_t token[DOOR_TOKEN_BYTES];
	char link[2 * DOOR_TEXT_SIZE];
};

/* The listener does not block. The caller closes it. */
MUST_CHECK bool door_open(struct door *door, const struct console_options *options, struct error *err);

/* Whether a Host field names the console, and not someone's domain that was pointed at its address. */
bool door_is_host(const struct door *door, struct slice host);

/* Whether an Origin field is that of the console's own page at `host`. */
bool door_is_origin(const struct door *door, struct slice host, struct slice origin);

bool door_is_token(const struct door *door, struct slice text);
