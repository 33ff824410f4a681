#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>

enum { FIRST_CAPACITY = 256 };

static void release_memory(struct buffer *b)
{
	if (b->wipe && b->memory)
		explicit_bzero(b->memory, b->capacity);
	free(b->memory);
}

uint8_t *buffer_grow(struct buffer *b, size_t n)
{
	size_t len = buffer_len(b);
	if (b->failed || n > b->limit - len) {
		b->failed = true;
		return NULL;
	}
	/* Sliding down only when that frees as much as it moves keeps the copying linear. */
	if (b->memory && len + n <= b->capacity && (b->start >= len || b->capacity == b->limit)) {
		memmove(b->memory, b->memory + b->start, len);
	} else {
		size_t capacity = size_max(size_max(FIRST_CAPACITY, 2 * b->capacity), len + n);
		capacity = size_min(capacity, b->limit);
		uint8_t *memory = malloc(size_max(capacity, 1));
		if (!memory) {
			b->failed = true;
			return NULL;
		}
		if (b->memory)
			memcpy(memory, b->memory + b->start, len);
		release_memory(b);
		b->memory = memory;
		b->capacity = capacity;
	}
	b->start = 0;
	b->end = len;
	return b->memory + len;
}

bool buffer_add_uint(struct buffer *b, uint64_t value)
{
	uint8_t digits[UINT_DIGITS];
	return buffer_add(b, slice_of_uint(value, digits));
}

bool buffer_printf(struct buffer *b, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int len = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	uint8_t *room = buffer_reserve(b, len < 0 ? SIZE_MAX : (size_t)len + 1);
	if (!room)
		return false;
	va_start(arguments, format);
	vsnprintf((char *)room, (size_t)len + 1, format, arguments);
	va_end(arguments);
	buffer_commit(b, (size_t)len);
	return true;
}

const char *buffer_string(struct buffer *b)
{
	uint8_t *room = buffer_reserve(b, 1);
	if (!room)
		return NULL;
	*room = '\0';
	return (const char *)b->memory + b->start;
}

void buffer_consume(struct buffer *b, size_t n)
{
	b->start += size_min(n, buffer_len(b));
	if (b->start == b->end)
		b->start = b->end = 0;
}

bool buffer_prepend(struct buffer *b, struct slice bytes)
{
	if (!bytes.len || bytes.len > b->start)
		return !bytes.len;
	b->start -= bytes.len;
	memcpy(b->memory + b->start, bytes.at, bytes.len);
	return true;
}

void buffer_truncate(struct buffer *b, size_t len)
{
	b->end = b->start + size_min(len, buffer_len(b));
}

void buffer_clear(struct buffer *b)
{
	b->start = b->end = 0;
	b->failed = false;
}

void buffer_free(struct buffer *b)
{
	release_memory(b);
	*b = (struct buffer){ .limit = b->limit, .wipe = b->wipe };
}
