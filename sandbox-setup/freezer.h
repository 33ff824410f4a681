/* Holds a workload in a frozen control group, which, unlike SIGSTOP, no timer of its own can undo. It needs a
 * cgroup v2 that the caller may write; without one it does nothing.
 *
 * The group exists only while the workload is frozen. A process of its own keeps it, and removes it even if
 * the launcher is killed. */
#pragma once

#include <sys/types.h>

/* Start with a zeroed one. */
struct freezer {
	pid_t keeper;
	int channel;
};

/* Returns once all that descends from `init` is in the group. */
void freezer_freeze(struct freezer *freezer, pid_t init);

/* Returns once the processes are back where they were, and the group is gone. */
void freezer_thaw(struct freezer *freezer);
