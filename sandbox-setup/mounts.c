/* The new root is a tmpfs laid over the old one. Until pivot_root, absolute paths still start in the old
 * root, so sources are found by name and targets from a descriptor. */
#include "sandbox-setup/mounts.h"

#include "common/file.h"
#include "sandbox-setup/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* <sys/mount.h> has the new mount calls only from glibc 2.36, and before that clashes with the kernel's
 * header. */
enum { UNMOUNT_DETACH = 2 };

#define PLAIN (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

static int open_without_links(int directory, const char *path, int flags)
{
	struct open_how how = { .flags = (unsigned)(flags | O_PATH | O_CLOEXEC),
				.resolve = RESOLVE_NO_SYMLINKS };
	return (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
}

static int copy_mount(int place, unsigned flags)
{
	return (int)syscall(SYS_open_tree, place, "", OPEN_TREE_CLONE | O_CLOEXEC | AT_EMPTY_PATH | flags);
}

static int copy_tree(int directory, const char *path)
{
	AUTO(fd_closep) int source = open_without_links(directory, path, O_NOFOLLOW);
	return source < 0 ? -1 : copy_mount(source, AT_RECURSIVE);
}

static bool change_mount(int mount, unsigned flags, struct mount_attr change)
{
	return syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | flags, &change, sizeof change) == 0;
}

static bool attach(int mount, int target)
{
	return mount >= 0 && target >= 0 &&
	       syscall(SYS_move_mount, mount, "", target, "",
		       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

/* `key` may be NULL. */
static int new_mount(const char *type, const char *key, mode_t mode, unsigned attributes)
{
	char value[16];
	snprintf(value, sizeof value, "%o", mode);
	AUTO(fd_closep) int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "source", type, 0) != 0 ||
	    (key && syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, key, value, 0) != 0) ||
	    syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0)
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes);
}

static bool make_node(int directory, const char *name, const struct view_entry *entry)
{
	bool made;
	if (entry->kind == VIEW_LINK) {
		made = symlinkat(entry->source, directory, name) == 0;
	} else if (entry->kind == VIEW_FILE || (entry->kind == VIEW_SHARE && !S_ISDIR(entry->mode))) {
		AUTO(fd_closep)
		int file =
			openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry->mode & 0666);
		made = file >= 0 && file_write_all(file, entry->content);
	} else {
		made = mkdirat(directory, name, entry->kind == VIEW_DIRECTORY ? entry->mode : 0755) == 0;
	}
	return made || errno == EEXIST;
}

/* Opens the entry's place in the new root, which it makes if need be, parents included. */
static int open_place(int root, const struct view_entry *entry)
{
	/* What is laid over a link takes the link's own place. */
	int flags = entry->kind >= VIEW_COVER ? O_NOFOLLOW : 0;
	int place = open_without_links(root, entry->path[1] ? entry->path + 1 : ".", flags);
	if (place >= 0 || errno != ENOENT || entry->kind == VIEW_COVER)
		return place;
	const char *slash = strrchr(entry->path, '/');
	char path[PATH_MAX];
	snprintf(path, sizeof path, "/%.*s", slash == entry->path ? 0 : (int)(slash - entry->path - 1),
		 entry->path + 1);
	AUTO(fd_closep)
	int parent = open_place(root, &(struct view_entry){ .kind = VIEW_TMPFS, .path = path });
	if (parent < 0 || !make_node(parent, slash + 1, entry))
		return -1;
	return open_without_links(parent, slash + 1, flags);
}

static int restricted(int tree, const struct view_entry *entry)
{
	struct mount_attr change = { .attr_set = MOUNT_ATTR_NOSUID, .propagation = MS_PRIVATE };
	if (!entry->devices)
		change.attr_set |= MOUNT_ATTR_NODEV;
	/* A device can be written on a read-only mount, but its mode cannot be changed. */
	if (!entry->writable || entry->devices)
		change.attr_set |= MOUNT_ATTR_RDONLY;
	if (tree >= 0 && !change_mount(tree, AT_RECURSIVE, change))
		fd_closep(&tree);
	return tree;
}

static int mount_for(int root, struct view_entry *entry)
{
	switch (entry->kind) {
	case VIEW_SHARE:
		return restricted(
			entry->tree >= 0 ? fd_move(&entry->tree) : copy_tree(AT_FDCWD, entry->source), entry);
	case VIEW_COVER:
		return restricted(copy_tree(root, entry->source + 1), entry);
	case VIEW_PROC:
		return new_mount("proc", NULL, 0, PLAIN | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY);
	case VIEW_TERMINALS:
		return new_mount("devpts", "ptmxmode", 0666, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
	default:
		return new_mount("tmpfs", "mode", entry->mode, PLAIN);
	}
}

static bool apply_entry(int root, struct view_entry *entry, struct error *err)
{
	AUTO(fd_closep) int place = open_place(root, entry);
	if (place < 0 && errno == ENOENT && entry->kind == VIEW_COVER)
		return true;
	if (place < 0 && errno == ELOOP)
		return error_invalid(err, "cannot show %s: inside the sandbox, a symbolic link is in the way",
				     entry->path);
	if (place < 0)
		return error_errno(err, "cannot make a place for %s", entry->path);
	if (entry->kind >= VIEW_DIRECTORY)
		return true;
	AUTO(fd_closep) int mount = mount_for(root, entry);
	if (mount < 0 && errno == EPERM && entry->kind == VIEW_PROC)
		return error_invalid(err, "cannot mount /proc, since parts of this one are masked: start the "
					  "container with --security-opt systempaths=unconfined");
	if (!attach(mount, place))
		return error_errno(err, "cannot mount %s", entry->path);
	return true;
}

/* The kernel refuses to remove or rename what is a mount point anywhere in the namespace. So a pin is a
 * mount in a second copy of its directory, buried under /proc. In the copy that the workload uses, the
 * name stays on its mount, and renames into and out of it still work. */
static bool apply_pin(int root, const struct view_pin *pin, struct error *err)
{
	AUTO(fd_closep)
	int grave = open_place(root, &(struct view_entry){ .kind = VIEW_PROC, .path = "/proc" });
	AUTO(fd_closep)
	int directory = restricted(copy_tree(AT_FDCWD, pin->directory), &(struct view_entry){ 0 });
	AUTO(fd_closep)
	int name = attach(directory, grave) ? open_without_links(directory, pin->name, O_NOFOLLOW) : -1;
	AUTO(fd_closep) int mount = name < 0 ? -1 : copy_mount(name, AT_RECURSIVE);
	return attach(mount, name) || error_errno(err, "cannot protect %s/%s", pin->directory, pin->name);
}

static bool make_read_only(int root, const char *path, struct error *err)
{
	AUTO(fd_closep) int mount = open_without_links(root, path, 0);
	return change_mount(mount, 0, (struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY }) ||
	       error_errno(err, "cannot make /%s read-only", path);
}

static bool fill_root(int root, struct view *view, struct error *err)
{
	for (const struct view_pin *pin = view->pins; pin; pin = pin->next)
		if (!apply_pin(root, pin, err))
			return false;
	for (struct view_entry *entry = view->entries; entry; entry = entry->next)
		if (entry->kind != VIEW_COVER && !apply_entry(root, entry, err))
			return false;
	for (struct view_entry *entry = view->entries; entry; entry = entry->next) {
		if (entry->kind == VIEW_COVER && !apply_entry(root, entry, err))
			return false;
		if (entry->kind == VIEW_TMPFS && !entry->writable &&
		    !make_read_only(root, entry->path + 1, err))
			return false;
	}
	return make_read_only(root, ".", err);
}

bool mounts_apply(struct view *view, int *own, struct error *err)
{
	if (syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
		return namespaces_refused("mount in a user namespace", err);
	AUTO(fd_closep) int old_root = open_without_links(AT_FDCWD, "/", 0);
	AUTO(fd_closep) int root = new_mount("tmpfs", "mode", 0755, PLAIN);
	if (!attach(root, old_root) || (*own = copy_mount(root, 0)) < 0)
		return error_errno(err, "cannot make the sandbox's root");
	mode_t mask = umask(0);
	bool filled = fill_root(root, view, err);
	umask(mask);
	if (!filled)
		return false;
	if (fchdir(root) != 0 || syscall(SYS_pivot_root, ".", ".") != 0 ||
	    syscall(SYS_umount2, ".", UNMOUNT_DETACH) != 0 || chdir("/") != 0)
		return error_errno(err, "cannot enter the sandbox's root");
	return true;
}

bool mounts_map_owners(struct view *view, const struct account *account, struct error *err)
{
	bool all_mapped = true;
	const struct view_entry *previous = NULL;
	AUTO(fd_closep) int mapping = -1;
	for (struct view_entry *entry = view->entries; entry; entry = entry->next) {
		if (!entry->as_owner || entry->owner == account->uid)
			continue;
		if (!previous || previous->owner != entry->owner || previous->group != entry->group) {
			fd_closep(&mapping);
			mapping = account_open_mapping(account, entry->owner, entry->group);
		}
		previous = entry;
		entry->tree = mapping < 0 ? -1 : copy_tree(AT_FDCWD, entry->source);
		struct mount_attr change = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)mapping };
		if (entry->tree < 0 || !change_mount(entry->tree, 0, change)) {
			all_mapped = error_errno(err, "cannot make an idmapped mount of %s", entry->source);
			fd_closep(&entry->tree);
		}
	}
	return all_mapped;
}
