#include "sandbox-setup/sweep.h"

#include "common/file.h"
#include "sandbox-setup/walk.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum { DIRECTORIES_PER_SHARE = 64 };

static void cover_socket(struct view *view, const char *path)
{
	const struct view_entry *entry = view_at(view, path);
	if (!entry || !entry->writable)
		view_cover(view, view_printf(view, "%s", path), VIEW_CLOSED_FILE);
}

static bool visit_for_sockets(void *view, const struct walk_step *step)
{
	if (step->type == DT_SOCK)
		cover_socket(view, view_printf(view, "%s/%s", step->directory, step->name));
	return true;
}

bool sweep_sockets(struct view *view, struct error *err)
{
	AUTO(buffer_free) struct buffer table = buffer_with_limit(64 * MIB);
	if (!file_read("/proc/net/unix", &table, err))
		return false;
	for (struct slice rest = buffer_slice(&table), line; slice_cut(&rest, '\n', &line);) {
		char path[PATH_MAX], real[PATH_MAX];
		struct stat status;
		size_t at;
		if (slice_find(line, SLICE(" /"), &at) &&
		    slice_to_string(slice_after(line, at + 1), path, sizeof path) && realpath(path, real) &&
		    stat(real, &status) == 0 && S_ISSOCK(status.st_mode))
			cover_socket(view, real);
	}
	/* That table misses sockets that were renamed, bound by a relative path or bound in a container. */
	for (const struct view_entry *entry = view->entries; entry; entry = entry->next)
		if (entry->kind == VIEW_SHARE && S_ISDIR(entry->mode) && (entry->writable || entry->named))
			walk_tree(entry->path, DIRECTORIES_PER_SHARE, visit_for_sockets, view);
	return true;
}

static bool visit_for_pipes(void *view, const struct walk_step *step)
{
	const char *path =
		step->type == DT_FIFO ? view_printf(view, "%s/%s", step->directory, step->name) : NULL;
	if (path && !view_at(view, path) && !view_can_write(view, path))
		view_cover(view, path, VIEW_CLOSED_FILE);
	return true;
}

void sweep_pipes(struct view *view)
{
	for (const struct view_entry *entry = view->entries; entry; entry = entry->next)
		if (entry->named && S_ISDIR(entry->mode) && entry->as_owner && !entry->writable)
			walk_tree(entry->path, DIRECTORIES_PER_SHARE, visit_for_pipes, view);
}

static bool visit_for_secrets(void *view, const struct walk_step *step)
{
	struct stat status;
	if (step->type == DT_LNK ||
	    fstatat(step->directory_fd, step->name, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;
	if (status.st_mode & (step->type == DT_DIR ? S_IXOTH : S_IROTH))
		return true;
	const char *path = view_printf(view, "%s/%s", step->directory, step->name);
	const struct view_entry *entry = view_at(view, path);
	if (!entry && !view_can_write(view, path))
		view_cover(view, path, step->type == DT_DIR ? VIEW_CLOSED_DIRECTORY : VIEW_CLOSED_FILE);
	return false;
}

void sweep_root_secrets(struct view *view)
{
	walk_tree("/etc", SIZE_MAX, visit_for_secrets, view);
}
