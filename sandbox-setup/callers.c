#include "sandbox-setup/callers.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

static void clear(struct caller *caller)
{
	if (!caller->image)
		return;
	image_release(MOVE(caller->image));
	close(caller->pidfd);
}

static int open_pidfd(const struct process *process)
{
	int pidfd = (int)syscall(SYS_pidfd_open, process->thread, PIDFD_THREAD);
	/* Before Linux 6.9 only a whole process has one. */
	return pidfd < 0 && errno == EINVAL ? (int)syscall(SYS_pidfd_open, process->pid, 0) : pidfd;
}

static bool copy_descriptor(const struct caller *caller, int fd, int *copy)
{
	*copy = (int)syscall(SYS_pidfd_getfd, caller->pidfd, fd, 0);
	return *copy >= 0;
}

const struct caller *callers_find(struct callers *callers, struct lineage *lineage, int proc, pid_t thread,
				  int fd, int *copy)
{
	struct caller *caller = &callers->slots[(unsigned)thread % CALLERS_SLOTS];
	/* Ids are reused. Signal 0 shows that the thread is in that process, and the copy that it is the same
	 * process still. */
	if (caller->image && caller->lasting && caller->thread == thread &&
	    tgkill(caller->pid, thread, 0) == 0 && copy_descriptor(caller, fd, copy))
		return caller;

	clear(caller);
	struct process process;
	if (!process_read(proc, thread, &process))
		return NULL;
	bool lasting;
	struct image *image = lineage_identify(lineage, &process, &lasting);
	int pidfd = image ? open_pidfd(&process) : -1;
	if (pidfd < 0)
		return NULL;
	*caller =
		(struct caller){ thread, process.pid, process.inner_pid, pidfd, image_hold(image), lasting };
	return copy_descriptor(caller, fd, copy) ? caller : NULL;
}

void callers_forget(struct callers *callers, pid_t pid)
{
	for (size_t i = 0; i < CALLERS_SLOTS; i++)
		if (callers->slots[i].pid == pid)
			clear(&callers->slots[i]);
}

void callers_free(struct callers *callers)
{
	for (size_t i = 0; i < CALLERS_SLOTS; i++)
		clear(&callers->slots[i]);
}
