#include "sandbox-setup/streams.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

static const struct {
	const char *name, *path;
} streams[] = {
	{ "input", "/proc/self/fd/0" },
	{ "output", "/proc/self/fd/1" },
	{ "error", "/proc/self/fd/2" },
};

void streams_fill(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return;
}

/* Any other socket can be pointed at a new peer, in the host's network namespace. */
static bool has_fixed_peer(int fd)
{
	struct sockaddr_storage peer = { 0 };
	int type = 0;
	return getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer }) == 0 &&
	       peer.ss_family == AF_UNIX &&
	       getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof type }) == 0 &&
	       type != SOCK_DGRAM;
}

/* NULL when the stream is safe. */
static const char *danger_of(int fd, int landlock_abi)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return NULL;
	if (S_ISDIR(status.st_mode))
		return "a directory, which would show the host's files";
	if (S_ISSOCK(status.st_mode) && !has_fixed_peer(fd))
		return "a socket that could reach the host's network";
	bool read_only = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
	if (S_ISREG(status.st_mode) && status.st_nlink && read_only && landlock_abi < LANDLOCK_ABI_TRUNCATE &&
	    access(streams[fd].path, W_OK) == 0)
		return "a file that cannot be kept read-only here";
	return NULL;
}

bool streams_check(int landlock_abi, struct error *err)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		const char *danger = danger_of(fd, landlock_abi);
		if (danger)
			return error_invalid(err, "standard %s is %s: use a pipe", streams[fd].name, danger);
	}
	return true;
}

bool streams_allow(const struct landlock *landlock, struct error *err)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
		unsigned grants =
			(mode == O_WRONLY ? 0 : LANDLOCK_READ) | (mode == O_RDONLY ? 0 : LANDLOCK_WRITE);
		if (!landlock_allow(landlock, streams[fd].path, grants, err))
			return false;
	}
	return true;
}

void streams_give_pipes(uid_t owner)
{
	struct statfs system;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC &&
		    fchown(fd, owner, (gid_t)-1) != 0)
			return;
}

void streams_release(void)
{
	AUTO(fd_closep) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
}

void streams_close_others(const int *keep, size_t count)
{
	for (unsigned first = STDERR_FILENO + 1;;) {
		unsigned kept = ~0U;
		for (size_t i = 0; i < count; i++)
			if (keep[i] >= (int)first && (unsigned)keep[i] < kept)
				kept = (unsigned)keep[i];
		if (kept > first)
			close_range(first, kept - 1, 0);
		if (kept == ~0U)
			return;
		first = kept + 1;
	}
}
