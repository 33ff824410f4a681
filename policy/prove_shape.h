/* The values that can occur in each place of a request, as small automata over bytes. */
#pragma once

#include "common/base.h"

enum shape {
	SHAPE_HOST,     /* tagged if it is an IPv4 address */
	SHAPE_FILE,     /* an absolute path */
	SHAPE_PATH,     /* canonical; tagged if it holds %2F */
	SHAPE_NAME,     /* GraphQL's, or empty; tagged unless it is */
	SHAPE_TEXT,     /* UTF-8 without NUL; tagged if empty */
	SHAPE_TOOL,     /* TEXT, but tagged if `strict_tool_names` would refuse it */
	SHAPE_ARGUMENT, /* TEXT, but tagged if it has a `..` segment */
	SHAPE_COUNT,
};

enum { SHAPE_START = 0, SHAPE_DEAD = 255 };

uint8_t shape_step(enum shape shape, uint8_t state, uint8_t byte);

/* Tagged and plain values are never of one class, as the evaluator tells them apart without a glob. */
enum shape_end { SHAPE_UNFINISHED, SHAPE_PLAIN, SHAPE_TAGGED };

enum shape_end shape_end(enum shape shape, uint8_t state);
