#include "sandbox-setup/view.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MAX_LINKS = 40 };

bool path_within(const char *path, const char *directory)
{
	size_t len = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
	return strncmp(path, directory, len) == 0 && (path[len] == '/' || path[len] == '\0');
}

const char *view_printf(struct view *view, const char *format, ...)
{
	AUTO(freep) char *text = NULL;
	va_list arguments;
	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	const char *copy = text ? arena_string(view->arena, slice_of_string(text)) : NULL;
	view->failed |= !copy;
	return copy ? copy : "";
}

const char *view_parent(struct view *view, const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash && slash != path ? view_printf(view, "%.*s", (int)(slash - path), path) : "/";
}

static void *allocate(struct view *view, size_t size)
{
	void *memory = arena_alloc(view->arena, size);
	view->failed |= !memory;
	return memory;
}

void view_add(struct view *view, struct view_entry entry)
{
	struct view_entry *added = allocate(view, sizeof *added);
	if (!added)
		return;
	struct view_entry **place = &view->entries;
	while (*place && strcmp((*place)->path, entry.path) < 0)
		place = &(*place)->next;
	entry.next = *place && strcmp((*place)->path, entry.path) == 0 ? (*place)->next : *place;
	entry.tree = -1;
	*added = entry;
	*place = added;
}

struct view_entry *view_at(const struct view *view, const char *path)
{
	struct view_entry *entry = view->entries;
	while (entry && strcmp(entry->path, path) != 0)
		entry = entry->next;
	return entry;
}

const struct view_entry *view_showing(const struct view *view, const char *path)
{
	const struct view_entry *mount = NULL;
	for (const struct view_entry *entry = view->entries; entry; entry = entry->next)
		if (entry->kind < VIEW_DIRECTORY && path_within(path, entry->path))
			mount = entry;
	return mount && mount->kind == VIEW_SHARE && strcmp(mount->source, mount->path) == 0 ? mount : NULL;
}

bool view_can_write(const struct view *view, const char *path)
{
	const struct view_entry *share = view_showing(view, path);
	return share && share->writable;
}

static void pin(struct view *view, const char *path)
{
	const char *directory = view_parent(view, path);
	const char *name = strrchr(path, '/');
	if (!name++ || !view_can_write(view, directory))
		return;
	for (const struct view_pin *old = view->pins; old; old = old->next)
		if (strcmp(old->directory, directory) == 0 && strcmp(old->name, name) == 0)
			return;
	struct view_pin *added = allocate(view, sizeof *added);
	if (added) {
		*added = (struct view_pin){ view->pins, directory, name };
		view->pins = added;
	}
}

struct resolution {
	enum { ADD_LINKS, PIN_STEPS, ONLY_LOOK } purpose;
	bool met_writable;
	const char *suspect_link; /* the first one that a workload could have made */
};

static void note_link(struct view *view, struct resolution *how, const char *path, const char *target)
{
	if (!how->suspect_link && view_can_write(view, path))
		how->suspect_link = path;
	if (how->purpose == ADD_LINKS && !how->suspect_link && !view_showing(view, path) &&
	    !view_at(view, path))
		view_add(view, (struct view_entry){ .kind = VIEW_LINK, .path = path, .source = target });
}

static void note_closed(struct view *view, const char *directory)
{
	struct stat status;
	if (view_can_write(view, directory) && stat(directory, &status) == 0 && status.st_uid == geteuid())
		view->closed = directory;
}

/* realpath, one visible step at a time. NULL with errno. */
static const char *resolve(struct view *view, const char *path, struct resolution *how)
{
	char text[PATH_MAX];
	if (*path != '/' && !getcwd(text, sizeof text))
		return NULL;
	const char *done = *path == '/' ? "/" : view_printf(view, "%s", text);
	struct slice rest = slice_of_string(path);
	for (int links = 0; rest.len && !view->failed;) {
		struct slice name;
		slice_cut(&rest, '/', &name);
		if (!name.len || slice_equal(name, SLICE(".")))
			continue;
		if (slice_equal(name, SLICE(".."))) {
			done = view_parent(view, done);
			continue;
		}
		const char *step = view_printf(view, "%s/%.*s", done[1] ? done : "", SLICE_ARGS(name));
		how->met_writable =
			how->met_writable || (how->purpose == ONLY_LOOK && view_can_write(view, step));
		ssize_t len = readlink(step, text, sizeof text);
		if (len < 0 && errno == EACCES && how->purpose == PIN_STEPS)
			note_closed(view, done);
		if (len < 0 && errno != EINVAL)
			return NULL;
		if (how->purpose == PIN_STEPS)
			pin(view, step);
		if (len < 0) {
			done = step;
			continue;
		}
		if (++links > MAX_LINKS) {
			errno = ELOOP;
			return NULL;
		}
		const char *target = view_printf(view, "%.*s", (int)len, text);
		note_link(view, how, step, target);
		done = *target == '/' ? "/" : done;
		rest = slice_of_string(view_printf(view, "%s/%.*s", target, SLICE_ARGS(rest)));
	}
	errno = ENOMEM;
	return view->failed ? NULL : done;
}

static bool is_diverted(const struct view *view, const struct resolution *how, const char *real,
			struct error *err)
{
	if (!how->suspect_link || view_can_write(view, real))
		return false;
	error_invalid(err, "will not follow %s, a link that a sandbox can change: name %s itself",
		      how->suspect_link, real);
	return true;
}

const char *view_resolve(struct view *view, const char *path, struct error *err)
{
	struct resolution how = { .purpose = ADD_LINKS };
	const char *real = resolve(view, path, &how);
	if (!real)
		error_errno(err, "cannot share %s", path);
	return real && !is_diverted(view, &how, real, err) ? real : NULL;
}

bool view_is_diverted(struct view *view, const char *path, struct error *err)
{
	struct resolution how = { .purpose = ONLY_LOOK };
	const char *real = resolve(view, path, &how);
	return real && is_diverted(view, &how, real, err);
}

bool view_can_steer(struct view *view, const char *path)
{
	struct resolution how = { .purpose = ONLY_LOOK };
	resolve(view, path, &how);
	return how.met_writable || view->failed;
}

static bool add_share(struct view *view, const char *real, struct view_entry how)
{
	struct stat status;
	if (stat(real, &status) != 0)
		return false;
	how.kind = VIEW_SHARE;
	how.path = how.path ? how.path : real;
	how.source = real;
	how.mode = status.st_mode;
	how.owner = status.st_uid;
	how.group = status.st_gid;
	view_add(view, how);
	return true;
}

bool view_share(struct view *view, const char *path, struct view_entry how, struct error *err)
{
	const char *real = view_resolve(view, path, err);
	return real && (add_share(view, real, how) || error_errno(err, "cannot share %s", path));
}

void view_offer(struct view *view, const char *path, bool as_owner)
{
	struct error ignored;
	const char *real = access(path, F_OK) == 0 ? view_resolve(view, path, &ignored) : NULL;
	if (real && real[1] && !view_showing(view, real) && !view_at(view, real))
		add_share(view, real, (struct view_entry){ .as_owner = as_owner });
}

void view_cover(struct view *view, const char *path, const char *source)
{
	struct stat status;
	if (view_showing(view, path) && lstat(path, &status) == 0)
		view_add(view, (struct view_entry){ .kind = VIEW_COVER, .path = path, .source = source });
}

const char *view_add_own_file(struct view *view, const char *name, struct slice content)
{
	struct view_entry file = { .kind = VIEW_FILE, .mode = 0444 };
	file.path = view_printf(view, VIEW_OWN "/%s", name);
	view->failed |= !arena_copy(view->arena, content, &file.content);
	view_add(view, file);
	return file.path;
}

/* Pins the way to `path`, and returns where it leads if that is a file, a pipe or a directory. */
static const char *pin_way(struct view *view, const char *path, struct stat *status)
{
	const char *real = resolve(view, path, &(struct resolution){ .purpose = PIN_STEPS });
	bool found = real && stat(real, status) == 0;
	return found && (S_ISREG(status->st_mode) || S_ISFIFO(status->st_mode) || S_ISDIR(status->st_mode))
		       ? real
		       : NULL;
}

void view_protect(struct view *view, const char *path)
{
	struct stat status;
	const char *real = pin_way(view, path, &status);
	const struct view_entry *share = real ? view_showing(view, real) : NULL;
	if (!share || !share->writable)
		return;
	struct view_entry guard = *share;
	guard.path = guard.source = real;
	guard.mode = status.st_mode;
	guard.writable = guard.named = false;
	view_add(view, guard);
}

static void drop_shares_within(struct view *view, const char *directory)
{
	for (struct view_entry **place = &view->entries; *place;) {
		const struct view_entry *entry = *place;
		if (!path_within(entry->path, directory) || entry->kind != VIEW_SHARE ||
		    strcmp(entry->path, entry->source) != 0) {
			place = &(*place)->next;
			continue;
		}
		if (entry->named)
			report("%s belongs to Postern, so it is not shared", entry->path);
		*place = entry->next;
	}
}

void view_hide(struct view *view, const char *path)
{
	struct stat status;
	const char *real = pin_way(view, path, &status);
	if (!real)
		return;
	drop_shares_within(view, real);
	/* A file that cannot be opened would stop `git add` and `grep -r`. */
	view_cover(view, real, S_ISDIR(status.st_mode) ? VIEW_CLOSED_DIRECTORY : VIEW_EMPTY_FILE);
}

void view_pin_mounts(struct view *view)
{
	for (const struct view_entry *entry = view->entries; entry; entry = entry->next) {
		const char *parent = entry->kind < VIEW_COVER ? view_parent(view, entry->path) : NULL;
		if (parent && view_can_write(view, parent))
			resolve(view, parent, &(struct resolution){ .purpose = PIN_STEPS });
	}
}

void view_close_trees(struct view *view)
{
	for (struct view_entry *entry = view->entries; entry; entry = entry->next)
		fd_closep(&entry->tree);
}
