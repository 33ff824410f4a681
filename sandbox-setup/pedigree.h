/* How an image came to run: its command line, after those of the images that led to it. Unlike an image's
 * ancestors, these include a program that replaced itself, as a shell does with its last command. A pedigree
 * outlives its processes. It is shown to people and never judged. Counted references, on one thread. */
#pragma once

#include "common/buffer.h"

enum { PEDIGREE_MAX_DEPTH = 32, PEDIGREE_MAX_ARGUMENTS = 4096 };

#define PEDIGREE_MAX_SIZE (60 * KIB)

struct pedigree_step {
	uint64_t started_us; /* since 1970; with the pid, it tells this run from any other */
	uint32_t pid;
	uint32_t omitted; /* how many steps just before this one were not kept */
	struct slice path;
	struct slice arguments; /* each ends in NUL, but for one that was cut */
	bool is_cut;
};

struct pedigree;

/* Copies the step. `parent` may be NULL. NULL when out of memory. */
struct pedigree *pedigree_new(struct pedigree *parent, struct pedigree_step step);

/* Both accept NULL. */
void pedigree_release(struct pedigree *pedigree);
void pedigree_encode(const struct pedigree *pedigree, struct buffer *out);

/* Takes one step from an encoded pedigree, the latest first. False at the end, or at what is malformed. */
MUST_CHECK bool pedigree_take_step(struct slice *encoded, struct pedigree_step *step);
