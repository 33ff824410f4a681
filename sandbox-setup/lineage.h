/* Which image each process of a sandbox is running, and which image started it.
 *
 * Parents prove nothing, as a parent can exec an allowed program after it has forked. An image's ancestor is
 * the image whose fork called exec. One that replaces itself is not an ancestor; its own ancestor is. */
#pragma once

#include "sandbox-setup/image.h"

struct lineage;

/* Borrows `proc`, our own /proc, and `root`, the sandbox's root. NULL when out of memory. */
struct lineage *lineage_new(int proc, int root);
void lineage_free(struct lineage *lineage);

/* In all that follows, `process` is stopped in a system call. Images are borrowed until the next call. */

/* It is about to exec, which may yet fail. Returns the image that the new one will descend from, or NULL.
 * The first process to do so is the launcher's, and is nobody's ancestor. */
struct image *lineage_note_exec(struct lineage *lineage, const struct process *process);

/* It calls set_tid_address, as the loader does before it runs any library. */
void lineage_note_start(struct lineage *lineage, const struct process *process);

/* NULL if it cannot be told. Unless *lasting is false, the answer holds until the process next calls exec. */
struct image *lineage_identify(struct lineage *lineage, const struct process *process, bool *lasting);
