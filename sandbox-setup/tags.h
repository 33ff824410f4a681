/* Who called connect on each socket, by SO_COOKIE, until its connection is accepted. */
#pragma once

#include "common/list.h"
#include "common/table.h"
#include "sandbox-setup/image.h"

/* Well above what the listeners' backlogs hold. Beyond it the oldest tag is lost, and its connection denied.
 */
enum { TAGS_MAX_COUNT = 32768 };

struct tags {
	struct table by_cookie;
	struct list by_age;
};

void tags_init(struct tags *tags);
void tags_free(struct tags *tags);

/* Replaces an earlier tag. Out of memory, it leaves the socket with none. */
void tags_put(struct tags *tags, uint64_t cookie, struct image *image, uint32_t pid);

/* Removes a tag and returns its image, which the caller releases. NULL if there is none. */
struct image *tags_take(struct tags *tags, uint64_t cookie, uint32_t *pid);
