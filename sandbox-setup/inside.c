#include "sandbox-setup/inside.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

enum { MAX_LINKS = 40 };

struct walk {
	int root;
	char *done; /* resolved so far, with no final slash */
	char rest[PATH_MAX];
	unsigned links;
	bool changeable;
};

int inside_open(int root, const char *path, int flags)
{
	struct open_how how = { .flags = (unsigned)(flags | O_CLOEXEC),
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS };
	return (int)syscall(SYS_openat2, root, *path ? path : "/", &how, sizeof how);
}

bool inside_is_writable(int fd)
{
	struct statfs mount;
	/* A process decides where its links in /proc lead. */
	return fstatfs(fd, &mount) < 0 || !(mount.f_flags & ST_RDONLY) || mount.f_type == PROC_SUPER_MAGIC;
}

static bool done_is_writable(const struct walk *walk)
{
	AUTO(fd_closep) int fd = inside_open(walk->root, walk->done, O_PATH);
	return inside_is_writable(fd);
}

static void step_back(struct walk *walk)
{
	char *slash = strrchr(walk->done, '/');
	if (slash)
		*slash = '\0';
}

static bool follow_link(struct walk *walk, int link)
{
	char target[PATH_MAX];
	ssize_t len = readlinkat(link, "", target, sizeof target);
	size_t rest_size = strlen(walk->rest) + 1;
	if (len <= 0 || (size_t)len + 1 + rest_size > sizeof walk->rest || ++walk->links > MAX_LINKS) {
		walk->changeable = true;
		return false;
	}
	memmove(walk->rest + len + 1, walk->rest, rest_size);
	memcpy(walk->rest, target, (size_t)len);
	walk->rest[len] = '/';
	step_back(walk);
	if (target[0] == '/')
		walk->done[0] = '\0';
	return true;
}

static bool step_into(struct walk *walk, const char *name)
{
	bool directory_is_writable = done_is_writable(walk);
	size_t len = strlen(walk->done);
	if ((size_t)snprintf(walk->done + len, PATH_MAX - len, "/%s", name) >= PATH_MAX - len) {
		walk->changeable = true;
		return false;
	}
	AUTO(fd_closep) int fd = inside_open(walk->root, walk->done, O_PATH | O_NOFOLLOW);
	struct statx status;
	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &status) < 0) {
		walk->changeable |= directory_is_writable || errno != ENOENT;
		return false;
	}
	/* A mount point cannot be renamed or removed, even in a writable directory. */
	walk->changeable |= directory_is_writable && !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
	return !S_ISLNK(status.stx_mode) || follow_link(walk, fd);
}

static bool step(struct walk *walk)
{
	char name[PATH_MAX];
	size_t len = strcspn(walk->rest, "/");
	memcpy(name, walk->rest, len);
	name[len] = '\0';
	const char *next = walk->rest + len + (walk->rest[len] == '/');
	memmove(walk->rest, next, strlen(next) + 1);

	if (strcmp(name, "..") == 0)
		step_back(walk);
	else if (len && strcmp(name, ".") != 0)
		return step_into(walk, name);
	return true;
}

enum inside_path inside_resolve(int root, struct slice path, char resolved[PATH_MAX])
{
	struct walk walk = { .root = root, .done = resolved };
	resolved[0] = '\0';
	if (!slice_starts_with(path, SLICE("/")) || !slice_to_string(path, walk.rest, sizeof walk.rest))
		return INSIDE_CHANGEABLE;
	bool found = true;
	while (found && walk.rest[0])
		found = step(&walk);
	if (found)
		walk.changeable |= done_is_writable(&walk);
	else
		resolved[0] = '\0';
	return walk.changeable ? INSIDE_CHANGEABLE : INSIDE_FIXED;
}
