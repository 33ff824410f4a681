/* Memory that is released all at once: a request's, or a compiled policy's.
 * Every function that returns memory gives NULL or false when it runs out or would pass the limit. */
#pragma once

#include "common/slice.h"

struct arena_block;

struct arena {
	struct arena_block *blocks;
	uint8_t *next;
	size_t left, used, limit;
	bool wipe; /* set it before storing a secret: arena_free then zeroes the blocks */
};

static inline struct arena arena_with_limit(size_t limit)
{
	return (struct arena){ .limit = limit };
}

/* Uses `space` first, so that small jobs allocate nothing. Its owner wipes it if need be. */
struct arena arena_on(max_align_t *space, size_t size, size_t limit);

/* Not zeroed. Aligned for any type. */
void *arena_alloc(struct arena *arena, size_t size);

/* Zeroed. */
void *arena_array(struct arena *arena, size_t count, size_t size);

/* The copy is followed by a NUL that its length leaves out. */
MUST_CHECK bool arena_copy(struct arena *arena, struct slice bytes, struct slice *copy);
MUST_CHECK bool arena_copy_lower(struct arena *arena, struct slice bytes, struct slice *copy);

char *arena_string(struct arena *arena, struct slice bytes);
PRINTF(2) char *arena_printf(struct arena *arena, const char *format, ...);

/* The arena can be used again. */
void arena_free(struct arena *arena);
