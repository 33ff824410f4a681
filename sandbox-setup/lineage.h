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

/* False if lineage_note_start would have nothing to learn from this thread. */
bool lineage_awaits_start(const struct lineage *lineage, pid_t thread);

/* In all that follows, `process` is stopped in a system call. Images are borrowed until the next call. */

/* It is about to exec, which may yet fail. *ancestor is the image that the new one will descend from, or
 * NULL. One that `is_entering` is the launcher's or a runtime's, and is nobody's ancestor. False when out of
 * memory. */
MUST_CHECK bool lineage_note_exec(struct lineage *lineage, const struct process *process, bool is_entering,
				  struct image **ancestor);

/* It makes a call that loaders make before they open any library. */
void lineage_note_start(struct lineage *lineage, const struct process *process);

/* NULL if it cannot be told. Unless *lasting is false, the answer holds until the process next calls exec. */
struct image *lineage_identify(struct lineage *lineage, const struct process *process, bool *lasting);
