/* The threads that have lately called connect, so that their next call needs no look at /proc. */
#pragma once

#include "sandbox-setup/lineage.h"

enum { CALLERS_SLOTS = 64 };

struct caller {
	pid_t thread, pid;
	uint32_t inner_pid;
	int pidfd;
	struct image *image; /* NULL in an empty slot */
	bool lasting;
};

/* A zeroed one is empty. */
struct callers {
	struct caller slots[CALLERS_SLOTS];
};

/* Identifies a thread that is stopped in a system call, and copies its descriptor `fd` to *copy, which the
 * caller closes. The result is borrowed until the next call; NULL if either cannot be had. */
const struct caller *callers_find(struct callers *callers, struct lineage *lineage, int proc, pid_t thread,
				  int fd, int *copy);

/* Call it when a process calls exec. */
void callers_forget(struct callers *callers, pid_t pid);

void callers_free(struct callers *callers);
