/* What a sandbox sees of the file system: a list, made here and applied by mounts.h.
 *
 * Every path in the list is absolute and holds no symbolic link, so applying it follows none. Running out
 * of memory sets `failed`: add many entries, then check once. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

#include <sys/types.h>

/* Where the files that Postern makes for a sandbox appear inside it. */
#define VIEW_OWN "/.postern"
#define VIEW_EMPTY_FILE VIEW_OWN "/empty"
#define VIEW_CLOSED_FILE VIEW_OWN "/closed"
#define VIEW_CLOSED_DIRECTORY VIEW_OWN "/closed.d"

enum view_kind {
	VIEW_SHARE, /* the host's `source` */
	VIEW_TMPFS,
	VIEW_PROC,
	VIEW_TERMINALS, /* a new devpts */
	VIEW_COVER,     /* `source`, a path in VIEW_OWN, laid over something that exists */
	/* These three leave alone what is there already. */
	VIEW_DIRECTORY,
	VIEW_LINK, /* to `source` */
	VIEW_FILE, /* holding `content` */
};

struct view_entry {
	struct view_entry *next; /* sorted by path, so parents come first */
	const char *path, *source;
	struct slice content;
	enum view_kind kind;
	mode_t mode; /* permissions; a share's also has its source's type */
	bool writable;
	bool devices; /* device nodes can be opened */
	bool named;   /* the user asked for exactly this path */
	/* When root runs a workload as somebody else, it takes this owner's place in the share. */
	bool as_owner;
	uid_t owner;
	gid_t group;
	int tree; /* a share's mount, if it was made in advance; else -1 */
};

/* A name on the host that the sandbox can neither remove nor rename. */
struct view_pin {
	struct view_pin *next;
	const char *directory, *name;
};

struct view {
	struct arena *arena;
	struct view_entry *entries;
	struct view_pin *pins;
	/* A directory that kept a path from being protected, and that the workload could open up. */
	const char *closed;
	bool failed;
};

/* Whether `path` is `directory` or lies below it. */
bool path_within(const char *path, const char *directory);

/* Text that lives as long as the view. Empty on failure. */
PRINTF(2) const char *view_printf(struct view *view, const char *format, ...);
const char *view_parent(struct view *view, const char *path);

/* Replaces any entry at the same path. Strings are borrowed. */
void view_add(struct view *view, struct view_entry entry);

struct view_entry *view_at(const struct view *view, const char *path);

/* The share through which the host's `path` is seen at that same path, or NULL. */
const struct view_entry *view_showing(const struct view *view, const char *path);
bool view_can_write(const struct view *view, const char *path);

/* Follows the host's symbolic links, and adds them so that `path` also works inside. A link in a writable
 * share may have been left by a workload, so one that leads out of the view is refused. */
const char *view_resolve(struct view *view, const char *path, struct error *err);

/* Whether such a link leads the host's `path` out of the writable shares. If so, *err says where. */
bool view_is_diverted(struct view *view, const char *path, struct error *err);

/* Whether the workload can change what the host finds at `path`, which need not exist. */
bool view_can_steer(struct view *view, const char *path);

/* Shows the host's `path`, with the flags of `how`. */
bool view_share(struct view *view, const char *path, struct view_entry how, struct error *err);

/* Shows `path` read-only, if it exists and the view has nothing there yet. */
void view_offer(struct view *view, const char *path, bool as_owner);

/* Lays `source` over the host's `path`, which is not followed, if the sandbox would see it. */
void view_cover(struct view *view, const char *path, const char *source);

/* Adds VIEW_OWN/`name`, and returns that path. */
const char *view_add_own_file(struct view *view, const char *name, struct slice content);

/* Call these last. Both also keep every directory and link on the way to `path` in its place, and do
 * nothing if it does not exist. */
void view_protect(struct view *view, const char *path); /* it cannot be changed */
void view_hide(struct view *view, const char *path);    /* nor read */

/* Keeps the way to each mount in its place. Else the next run would not find what it must cover. */
void view_pin_mounts(struct view *view);

/* Closes the mounts that were made in advance. */
void view_close_trees(struct view *view);
