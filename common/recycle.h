/* malloc and free for what each request makes and drops. A thread keeps up to a few megabytes of freed blocks
 * by size, since glibc's own cache holds only seven small ones of each. Blocks are ordinary heap blocks, so
 * either pair's may go to the other, on any thread. */
#pragma once

#include "common/base.h"

void *recycle_alloc(size_t size);
void recycle_free(void *block);

/* Only a thread between these two calls keeps blocks. */
void recycle_begin(void);
void recycle_end(void);

/* Frees what is kept. Without it, sizes that are no longer asked for would come to take all the room. */
void recycle_empty(void);
