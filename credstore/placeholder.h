/* What a sandbox holds in place of a secret: the real key's prefix, a marker, an id that cannot be guessed,
 * and filler up to the real key's length, as in ghp_PSTRN0K3JD... */
#pragma once

#include "common/arena.h"

enum { PLACEHOLDER_KEY_SIZE = 32 };

/* What a placeholder shows of its secret. */
struct placeholder_shape {
	struct slice prefix;
	size_t length;
};

/* The prefix is a vendor's well-known one, or the readable parts of a JWT, or empty. It is part of `secret`.
 */
struct placeholder_shape placeholder_shape_of(struct slice secret);

struct placeholder {
	struct slice text;
	size_t marker_at;
};

/* The same key, label and shape give the same placeholder. */
MUST_CHECK bool placeholder_derive(const uint8_t key[PLACEHOLDER_KEY_SIZE], struct slice label,
				   struct placeholder_shape shape, struct arena *arena,
				   struct placeholder *out);

/* Where some placeholder seems to be. Ours reach from `start` in both directions: see placeholder_is_at.
 * OpenShell's spellings name a variable, and span `start` to `end`. */
struct placeholder_marker {
	size_t start, end;
	struct slice variable;
};

/* Finds the first. */
bool placeholder_find_marker(struct slice text, struct placeholder_marker *marker);

/* Whether the marker is this placeholder's. If so, widens it to the whole placeholder. */
bool placeholder_is_at(const struct placeholder *placeholder, struct slice text,
		       struct placeholder_marker *marker);
