#include "common/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

struct arena_block {
	struct arena_block *previous;
	size_t size;
	max_align_t bytes[];
};

#define SMALLEST_BLOCK 512
/* Under ASan each piece is an allocation of its own, so that it has guards and can be made to fail. */
#ifdef __SANITIZE_ADDRESS__
#define LARGEST_SHARED_BLOCK 0
#else
#define LARGEST_SHARED_BLOCK MIB
#endif

struct arena arena_on(max_align_t *space, size_t size, size_t limit)
{
	/* An arena that cannot outgrow its space relies on never using other memory. */
	size_t left = size < limit ? size_min(size, LARGEST_SHARED_BLOCK) : size;
	return (struct arena){ .next = (uint8_t *)space, .left = left, .limit = limit };
}

static bool add_block(struct arena *arena, size_t needed)
{
	size_t size = size_max(needed, size_min(size_max(arena->used, SMALLEST_BLOCK), LARGEST_SHARED_BLOCK));
	struct arena_block *block = malloc(sizeof *block + size);
	if (!block)
		return false;
	block->previous = arena->blocks;
	block->size = size;
	arena->blocks = block;
	arena->next = (uint8_t *)block->bytes;
	arena->left = size;
	return true;
}

void *arena_alloc(struct arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		return NULL;
	size = (size_max(size, 1) + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
	if (size > arena->limit - arena->used || (size > arena->left && !add_block(arena, size)))
		return NULL;
	void *memory = arena->next;
	arena->next += size;
	arena->left -= size;
	arena->used += size;
	return memory;
}

void *arena_array(struct arena *arena, size_t count, size_t size)
{
	size_t total;
	void *memory = __builtin_mul_overflow(count, size, &total) ? NULL : arena_alloc(arena, total);
	return memory ? memset(memory, 0, total) : NULL;
}

char *arena_string(struct arena *arena, struct slice bytes)
{
	char *string = arena_alloc(arena, bytes.len + 1);
	if (!string)
		return NULL;
	if (bytes.len)
		memcpy(string, bytes.at, bytes.len);
	string[bytes.len] = '\0';
	return string;
}

bool arena_copy(struct arena *arena, struct slice bytes, struct slice *copy)
{
	const char *string = arena_string(arena, bytes);
	if (string)
		*copy = slice_of(string, bytes.len);
	return string;
}

bool arena_copy_lower(struct arena *arena, struct slice bytes, struct slice *copy)
{
	char *string = arena_string(arena, bytes);
	if (!string)
		return false;
	for (size_t i = 0; i < bytes.len; i++)
		string[i] = (char)ascii_lower(bytes.at[i]);
	*copy = slice_of(string, bytes.len);
	return true;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int len = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	char *string = len < 0 ? NULL : arena_alloc(arena, (size_t)len + 1);
	if (!string)
		return NULL;
	va_start(arguments, format);
	vsnprintf(string, (size_t)len + 1, format, arguments);
	va_end(arguments);
	return string;
}

void arena_free(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;
		arena->blocks = block->previous;
		if (arena->wipe)
			explicit_bzero(block->bytes, block->size);
		free(block);
	}
	*arena = (struct arena){ .limit = arena->limit, .wipe = arena->wipe };
}
