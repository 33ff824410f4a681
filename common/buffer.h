/* Growing bytes with a ceiling that is set at birth.
 *
 * An addition that would pass the ceiling, or for which memory runs out, adds nothing and sets `failed`,
 * which stays set until buffer_clear or buffer_free. So add many pieces, then check once. */
#pragma once

#include "common/slice.h"

struct buffer {
	uint8_t *memory;
	size_t start, end, capacity, limit;
	bool failed;
	bool wipe; /* may hold a secret: memory is zeroed before it is given back */
};

static inline struct buffer buffer_with_limit(size_t limit)
{
	return (struct buffer){ .limit = limit };
}

static inline struct buffer buffer_for_secrets(size_t limit)
{
	return (struct buffer){ .limit = limit, .wipe = true };
}

static inline size_t buffer_len(const struct buffer *b)
{
	return b->end - b->start;
}

/* Valid until the buffer next grows or is freed. */
static inline struct slice buffer_slice(const struct buffer *b)
{
	return b->memory ? slice_of(b->memory + b->start, buffer_len(b)) : SLICE_EMPTY;
}

uint8_t *buffer_grow(struct buffer *b, size_t n);

/* Room for n more bytes, which count once they are committed. NULL on failure. */
static inline uint8_t *buffer_reserve(struct buffer *b, size_t n)
{
	return b->memory && n <= b->capacity - b->end && !b->failed ? b->memory + b->end : buffer_grow(b, n);
}

static inline void buffer_commit(struct buffer *b, size_t n)
{
	b->end += n;
}

static inline bool buffer_add(struct buffer *b, struct slice bytes)
{
	if (!bytes.len)
		return !b->failed;
	uint8_t *room = buffer_reserve(b, bytes.len);
	if (!room)
		return false;
	memcpy(room, bytes.at, bytes.len);
	buffer_commit(b, bytes.len);
	return true;
}

static inline bool buffer_add_byte(struct buffer *b, uint8_t byte)
{
	return buffer_add(b, slice_of(&byte, 1));
}

static inline bool buffer_add_string(struct buffer *b, const char *string)
{
	return buffer_add(b, slice_of_string(string));
}

bool buffer_add_uint(struct buffer *b, uint64_t value);
PRINTF(2) bool buffer_printf(struct buffer *b, const char *format, ...);

/* The contents as a C string, valid like buffer_slice. NULL on failure. */
const char *buffer_string(struct buffer *b);

/* Drops bytes from the front. */
void buffer_consume(struct buffer *b, size_t n);

/* Puts bytes at the front, if consumed ones have left room there. */
MUST_CHECK bool buffer_prepend(struct buffer *b, struct slice bytes);

/* Keeps only the first `len` bytes. */
void buffer_truncate(struct buffer *b, size_t len);

/* Empties it and keeps its memory. */
void buffer_clear(struct buffer *b);

/* Empties it and gives its memory back. It can be used again. */
void buffer_free(struct buffer *b);
