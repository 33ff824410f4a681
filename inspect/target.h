/* A request's target, taken apart so that no server can read its path differently than rules do.
 * Results point into the input and the arena. A target that is already canonical takes no memory. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

#define TARGET_MAX_PATH 4096

struct target {
	struct slice scheme, authority; /* of the absolute form */
	struct slice sent;              /* the path and query, as sent */
	struct slice query;             /* without its `?`; its escapes are known to be sound */
	/* Decoded once; without `.`, `..`, empty segments or `;parameters`; encoded in one way. */
	struct slice path;
	/* `path` and the query, but a reserved character that the client escaped stays escaped. */
	struct slice normalised;
	bool has_encoded_slash; /* it stays %2F, inside its segment */
};

MUST_CHECK bool target_parse(struct slice text, struct arena *arena, struct target *target,
			     struct error *err);

/* Moves "scheme://authority" out of *text. False, changing nothing, if it is not there. */
bool target_cut_origin(struct slice *text, struct slice *scheme, struct slice *authority);

/* What is safe to log of any target, however malformed: no authority, query or fragment. */
struct slice target_bare_path(struct slice text);

/* Moves the next NAME=VALUE out of *query, still encoded. False at the end. */
bool target_next_parameter(struct slice *query, struct slice *name, struct slice *value);

/* Undoes %XX, and in a query `+` too. False on a bad escape, or when the arena runs out. */
MUST_CHECK bool target_decode(struct slice text, bool is_query, struct arena *arena, struct slice *decoded);

/* HOST, HOST:PORT or [IPV6]:PORT. *host loses its brackets or final dot. *port is 0 if there is none. */
MUST_CHECK bool target_parse_authority(struct slice text, struct slice *host, uint16_t *port);

/* Whether an authority names this host, which has no final dot, and no other port. */
bool target_authority_names(struct slice authority, struct slice host, uint16_t port);
