/* SHA-256 of executables, remembered between runs where that is sound. It blocks; one thread at a time. */
#pragma once

#include "common/program.h"

#include <sys/stat.h>

struct hasher;

/* `cache_path` may be NULL. A cache that cannot be used only costs time. NULL when out of memory. */
struct hasher *hasher_new(const char *cache_path);
void hasher_free(struct hasher *hasher);
DEFINE_CLEANUP(struct hasher *, hasher_free)

/* A file that the workload can write is read afresh each time: a write through a shared mapping need not
 * change any time stamp. False if the file cannot be read, or changes meanwhile. */
MUST_CHECK bool hasher_digest(struct hasher *hasher, int fd, bool writable, uint8_t sha256[SHA256_SIZE]);

/* From any thread: makes reading fail from now on, so that nobody waits for a large file. */
void hasher_cancel(struct hasher *hasher);

/* Whether nothing shows that the file was changed between two looks at it. */
bool hasher_same_version(const struct stat *a, const struct stat *b);
