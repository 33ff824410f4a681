/* JSON's strings and numbers, which are GraphQL's too. `escaped` is what lies between a checked string's
 * quotes. */
#pragma once

#include "common/slice.h"

static inline bool json_scalar_is_space(uint8_t byte)
{
	return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

/* The length of what begins `text`, or 0: a number; an escape; ASCII that needs no escape. */
size_t json_scalar_number_len(struct slice text);
size_t json_scalar_escape_len(struct slice text);
size_t json_scalar_plain_len(struct slice text);

/* Takes the next piece of a string and gives it decoded: a run without escapes, or one character in `room`.
 */
struct slice json_scalar_decode(struct slice *escaped, uint8_t room[static 4]);

/* Decodes all of it into `space`, which is at least as long. */
struct slice json_scalar_decode_into(uint8_t *space, struct slice escaped);

/* Orders two strings as the most lenient server sees them: decoded, without case, and only up to a NUL. */
int json_scalar_compare_loosely(struct slice escaped, struct slice other, bool other_is_escaped);
