/* Decides whether an image is the executable that its path names, and whether that has changed. */
#pragma once

#include "sandbox-setup/image.h"

struct examiner;

/* Borrows `proc`, our own /proc, and `root`, the sandbox's root. `hash_cache` may be NULL.
 * NULL when out of memory. */
struct examiner *examiner_new(int proc, int root, const char *hash_cache);
void examiner_free(struct examiner *examiner);

/* Takes note of a path or glob that rules name. If the workload could replace that file, it is hashed now, so
 * call this before the workload starts. False when out of memory. */
MUST_CHECK bool examiner_expect(struct examiner *examiner, const char *binary);

/* Whether rules may name the image although the workload can rewrite its file. Only a running executable is
 * safe from writes, so such an image must be judged before it can leave a descendant behind. */
bool examiner_must_watch(const struct examiner *examiner, const struct image *image);

/* Blocks, and may run on another thread, one call at a time. `caller` is a thread that is running the image,
 * or 0. Returns the stage that the image has reached: IMAGE_NEW if the caller went away too soon. */
enum image_stage examiner_judge(struct examiner *examiner, const struct image *image, pid_t caller,
				struct image_verdict *verdict);

/* From any thread: makes examiner_judge give up soon. */
void examiner_cancel(struct examiner *examiner);
