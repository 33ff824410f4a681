/* An image is one run of an executable: it begins at an exec, and forks share it. Images are counted
 * references, used on the supervisor's loop. What is set at birth never changes, so the examiner's thread
 * may read that. */
#pragma once

#include "common/buffer.h"
#include "common/program.h"
#include "sandbox-setup/pedigree.h"
#include "sandbox-setup/process.h"

struct image_verdict {
	enum image_trust trust;
	char reason[128];
	bool hashed;
	uint8_t sha256[SHA256_SIZE];
};

enum image_stage {
	IMAGE_NEW,
	IMAGE_PASSED_OVER, /* it can be judged only while it calls; until then it is not trusted */
	IMAGE_JUDGED,
};

struct image {
	/* Set at birth */
	struct image *ancestor;
	unsigned depth; /* itself and its ancestors */
	struct process_key key;
	struct stat executable;
	char *path, *script;
	struct pedigree *pedigree; /* may be NULL */
	const char *taint;         /* why it can never be trusted, or NULL */
	bool start_was_seen;       /* we read its environment before any library was mapped */
	struct buffer variables;   /* from invocation_select_variables */

	unsigned references;
	enum image_stage stage;
	struct image_verdict verdict;
};

/* The exec that began an image. Zeroed if none was seen. */
struct image_exec {
	const struct image *caller;
	uint64_t time_us;
};

/* The image that `process` is running. Set `at_start` if the loader has mapped no library yet.
 * NULL if it cannot be read. */
struct image *image_new(int proc, const struct process *process, struct image *ancestor,
			struct image_exec exec, bool at_start);

/* Both accept NULL. */
struct image *image_hold(struct image *image);
void image_release(struct image *image);
DEFINE_CLEANUP(struct image *, image_release)

/* The result borrows from the image and from `space`. */
struct program image_describe(const struct image *image, uint32_t pid,
			      struct program_image space[PROGRAM_MAX_IMAGES]);
