#include "common/recycle.h"

#include <malloc.h>

#ifdef __SANITIZE_ADDRESS__
#define KEPT_BYTES 0 /* or a use after free would go unseen */
#else
#define KEPT_BYTES (2 * MIB)
#endif

/* glibc's blocks hold 8 bytes more than a multiple of 16. The largest kept is OpenSSL's for one record. */
enum { STEP = 16, SURPLUS = 8, SIZES = 18 * 1024 / STEP };

static _Thread_local struct shelves {
	size_t room;
	void *first[SIZES];
} * shelves;

void *recycle_alloc(size_t size)
{
	size_t index = size / STEP + (size % STEP > SURPLUS);
	void **block = shelves && index < SIZES ? shelves->first[index] : NULL;
	if (!block)
		return malloc(size);
	shelves->first[index] = *block;
	shelves->room += index * STEP;
	return block;
}

void recycle_free(void *block)
{
	size_t size = block && shelves ? malloc_usable_size(block) : 0, index = (size - SURPLUS) / STEP;
	if (size < SURPLUS || index >= SIZES || size > shelves->room) {
		free(block);
		return;
	}
	*(void **)block = shelves->first[index];
	shelves->first[index] = block;
	shelves->room -= index * STEP;
}

void recycle_begin(void)
{
	shelves = calloc(1, sizeof *shelves);
	if (shelves)
		shelves->room = KEPT_BYTES;
}

void recycle_empty(void)
{
	for (size_t i = 0; shelves && i < SIZES; i++) {
		for (void **block; (block = shelves->first[i]); free(block)) {
			shelves->first[i] = *block;
			shelves->room += i * STEP;
		}
	}
}

void recycle_end(void)
{
	recycle_empty();
	free(MOVE(shelves));
}
