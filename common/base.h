/* Attributes, scope-exit cleanup and small macros that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Calls `cleanup(&variable)` at scope exit. Initialise where you declare, and jump past none. */
#define AUTO(cleanup_function) __attribute__((cleanup(cleanup_function), unused))

/* Defines NAMEp, the AUTO form of a destructor NAME. */
#define DEFINE_CLEANUP(type, destructor) \
	UNUSED static inline void destructor##p(__typeof__(type) *owned) \
	{ \
		if (*owned) \
			destructor(*owned); \
	}

/* Yields a pointer and nulls its variable, taking it away from AUTO. */
#define MOVE(pointer) \
	__extension__({ \
		__typeof__(pointer) moved_ = (pointer); \
		(pointer) = NULL; \
		moved_; \
	})

static inline void freep(void *pointer_variable)
{
	free(*(void **)pointer_variable);
}

static inline void fd_closep(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline int fd_move(int *fd)
{
	int moved = *fd;
	*fd = -1;
	return moved;
}

static inline size_t size_min(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
	return a > b ? a : b;
}
