#include "sandbox-setup/walk.h"

#include "common/buffer.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

DIR *walk_open(int parent, const char *name)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	if (!directory)
		fd_closep(&fd);
	return directory;
}

const struct dirent *walk_next(DIR *directory)
{
	for (struct dirent *entry; directory && (entry = readdir(directory));) {
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		struct stat status;
		if (entry->d_type == DT_UNKNOWN &&
		    fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
			entry->d_type = IFTODT(status.st_mode);
		return entry;
	}
	return NULL;
}

void walk_tree(const char *root, size_t limit, walk_visitor *visit, void *context)
{
	/* Paths, each with its NUL. */
	AUTO(buffer_free) struct buffer queue = buffer_with_limit(256 * MIB);
	buffer_printf(&queue, "%s%c", root, '\0');
	for (size_t queued = 1; buffer_len(&queue);) {
		char path[PATH_MAX];
		struct slice next = slice_of_string((const char *)buffer_slice(&queue).at);
		AUTO(closedirp)
		DIR *directory = slice_to_string(next, path, sizeof path) ? opendir(path) : NULL;
		buffer_consume(&queue, next.len + 1);
		for (const struct dirent *entry; directory && (entry = walk_next(directory));) {
			struct walk_step step = { path, dirfd(directory), entry->d_name, entry->d_type };
			if (visit(context, &step) && step.type == DT_DIR && queued++ < limit)
				buffer_printf(&queue, "%s/%s%c", path, step.name, '\0');
		}
	}
}
