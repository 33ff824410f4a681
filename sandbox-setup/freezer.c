#include "sandbox-setup/freezer.h"

#include "common/file.h"
#include "sandbox-setup/liaison.h"
#include "sandbox-setup/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define LIST_LIMIT (64 * MIB)

enum { MOST_PASSES = 100, REMOVAL_TRIES = 1000, REMOVAL_PAUSE_US = 10000 };

static bool put(const char *group, const char *file, struct slice value)
{
	char path[PATH_MAX + NAME_MAX];
	snprintf(path, sizeof path, "%s/%s", group, file);
	AUTO(fd_closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
	return fd >= 0 && file_write_all(fd, value);
}

/* A file that cannot be read adds nothing. */
static void add_file(struct buffer *out, const char *path)
{
	struct error ignored;
	if (!file_read(path, out, &ignored))
		out->failed = false;
}

static void list_members(const char *group, struct buffer *members)
{
	char path[PATH_MAX + NAME_MAX];
	snprintf(path, sizeof path, "%s/cgroup.procs", group);
	buffer_clear(members);
	add_file(members, path);
}

static bool find_own_group(char group[PATH_MAX])
{
	static const char *const mounts[] = { "/sys/fs/cgroup/unified", "/sys/fs/cgroup" };
	AUTO(buffer_free) struct buffer text = buffer_with_limit(64 * KIB);
	add_file(&text, "/proc/self/cgroup");
	struct slice rest = buffer_slice(&text), line;
	while (slice_cut(&rest, '\n', &line) && !slice_starts_with(line, SLICE("0::")))
		continue;
	if (!slice_skip(&line, SLICE("0::")))
		return false;
	for (size_t i = 0; i < COUNT_OF(mounts); i++) {
		int len = snprintf(group, PATH_MAX, "%s%.*s/cgroup.procs", mounts[i], SLICE_ARGS(line));
		if (len < PATH_MAX && access(group, W_OK) == 0) {
			*strrchr(group, '/') = '\0';
			return true;
		}
	}
	return false;
}

/* Each id is followed by a space. */
static void add_children(struct buffer *queue, uint64_t pid)
{
	char pattern[64];
	glob_t found;
	snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", (int)pid);
	if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		add_file(queue, found.gl_pathv[i]);
	globfree(&found);
}

/* Parents come first, so that they are frozen by the time their children are listed. */
static void move_descendants(const char *group, pid_t init)
{
	AUTO(buffer_free) struct buffer queue = buffer_with_limit(LIST_LIMIT);
	add_children(&queue, (uint64_t)init);
	for (;;) {
		struct slice rest = buffer_slice(&queue), id;
		uint64_t pid;
		if (!slice_cut(&rest, ' ', &id) || !slice_to_uint(id, INT32_MAX, &pid))
			return;
		put(group, "cgroup.procs", id);
		buffer_consume(&queue, id.len + 1);
		add_children(&queue, pid);
	}
}

/* A process whose parent ends meanwhile moves up the tree, and is found by the next pass. */
static void gather(const char *group, pid_t init)
{
	AUTO(buffer_free) struct buffer members = buffer_with_limit(LIST_LIMIT);
	size_t before = SIZE_MAX;
	for (size_t pass = 0; pass < MOST_PASSES && buffer_len(&members) != before; pass++) {
		before = buffer_len(&members);
		move_descendants(group, init);
		list_members(group, &members);
	}
}

static void dissolve(const char *group, const char *home)
{
	AUTO(buffer_free) struct buffer members = buffer_with_limit(LIST_LIMIT);
	for (size_t try = 0; try < REMOVAL_TRIES; try++) {
		list_members(group, &members);
		for (struct slice rest = buffer_slice(&members), id; slice_cut(&rest, '\n', &id);)
			put(home, "cgroup.procs", id);
		if (rmdir(group) == 0 || errno != EBUSY)
			return;
		/* Those that are dying cannot be moved. */
		put(group, "cgroup.freeze", SLICE("0"));
		usleep(REMOVAL_PAUSE_US);
	}
}

static _Noreturn void keep(const char *home, pid_t init, int channel)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "postern-freezer");
	streams_release();
	streams_close_others(&channel, 1);

	char group[PATH_MAX];
	if (snprintf(group, sizeof group, "%s/postern-%d", home, getpid()) >= PATH_MAX ||
	    mkdir(group, 0755) != 0)
		_exit(EXIT_FAILURE);
	if (put(group, "cgroup.freeze", SLICE("1")))
		gather(group, init);
	liaison_send(channel, MESSAGE_READY, 0, NULL);
	struct message message;
	/* The sandbox dies with its launcher, and must not wake first. */
	if (!liaison_receive(channel, &message, NULL))
		put(group, "cgroup.kill", SLICE("1"));
	dissolve(group, home);
	_exit(EXIT_SUCCESS);
}

void freezer_freeze(struct freezer *freezer, pid_t init)
{
	char home[PATH_MAX];
	struct error ignored;
	struct message message;
	AUTO(fd_closep) int ours = -1;
	AUTO(fd_closep) int theirs = -1;
	if (freezer->keeper || !find_own_group(home) || !liaison_open(&ours, &theirs, &ignored))
		return;
	pid_t keeper = fork();
	if (keeper == 0)
		keep(home, init, theirs);
	if (keeper < 0)
		return;
	fd_closep(&theirs);
	*freezer = (struct freezer){ keeper, fd_move(&ours) };
	if (!liaison_receive(freezer->channel, &message, NULL))
		freezer_thaw(freezer);
}

void freezer_thaw(struct freezer *freezer)
{
	if (!freezer->keeper)
		return;
	liaison_send(freezer->channel, MESSAGE_FREEZE, false, NULL);
	close(freezer->channel);
	TEMP_FAILURE_RETRY(waitpid(freezer->keeper, NULL, 0));
	*freezer = (struct freezer){ 0 };
}
