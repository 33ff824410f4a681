#include "sandbox-setup/layout.h"

#include "common/file.h"
#include "sandbox-setup/walk.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#define OPENSHELL_HOME "/sandbox"

/* Nothing runs without these. Runtimes size their threads and heaps by the parts of /sys. */
static const char *const system_paths[] = {
	"/usr",
	"/etc",
	"/bin",
	"/sbin",
	"/lib",
	"/lib32",
	"/lib64",
	"/libx32",
	"/nix/store",
	"/gnu/store",
	"/sys/devices/system",
	"/sys/fs/cgroup",
	"/sys/kernel/mm/transparent_hugepage",
};

static const char *const devices[] = { "/dev/null",   "/dev/zero",    "/dev/full",
				       "/dev/random", "/dev/urandom", "/dev/tty" };

static const struct view_entry fixtures[] = {
	{ .kind = VIEW_PROC, .path = "/proc" },
	{ .kind = VIEW_DIRECTORY, .path = "/dev", .mode = 0755 },
	{ .kind = VIEW_TERMINALS, .path = "/dev/pts", .writable = true },
	{ .kind = VIEW_LINK, .path = "/dev/ptmx", .source = "pts/ptmx" },
	{ .kind = VIEW_LINK, .path = "/dev/fd", .source = "/proc/self/fd" },
	{ .kind = VIEW_LINK, .path = "/dev/stdin", .source = "/proc/self/fd/0" },
	{ .kind = VIEW_LINK, .path = "/dev/stdout", .source = "/proc/self/fd/1" },
	{ .kind = VIEW_LINK, .path = "/dev/stderr", .source = "/proc/self/fd/2" },
	{ .kind = VIEW_TMPFS, .path = "/dev/shm", .mode = 01777, .writable = true },
	{ .kind = VIEW_TMPFS, .path = "/tmp", .mode = 01777, .writable = true },
	{ .kind = VIEW_TMPFS, .path = "/var/tmp", .mode = 01777, .writable = true },
	{ .kind = VIEW_DIRECTORY, .path = VIEW_OWN, .mode = 0755 },
	{ .kind = VIEW_FILE, .path = VIEW_EMPTY_FILE, .mode = 0444 },
	{ .kind = VIEW_FILE, .path = VIEW_CLOSED_FILE },
	{ .kind = VIEW_DIRECTORY, .path = VIEW_CLOSED_DIRECTORY },
};

/* The caller's terminal needs a name inside, or ttyname fails. */
static void add_console(struct view *view)
{
	struct error ignored;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		const char *name = ttyname(fd);
		struct view_entry how = { .path = "/dev/console", .writable = true, .devices = true };
		if (name && view_share(view, name, how, &ignored))
			return;
	}
}

static void add_system(struct view *view, const struct policy_sandbox *policy)
{
	struct error ignored;
	for (size_t i = 0; i < COUNT_OF(fixtures); i++)
		view_add(view, fixtures[i]);
	for (size_t i = 0; i < COUNT_OF(system_paths); i++)
		view_offer(view, system_paths[i], false);
	if (!policy->has_filesystem_policy)
		view_offer(view, "/opt", false);
	else if (policy->has_network_entries)
		view_offer(view, "/app", false);
	for (size_t i = 0; i < COUNT_OF(devices); i++)
		view_share(view, devices[i], (struct view_entry){ .writable = true, .devices = true },
			   &ignored);
	add_console(view);
}

static bool lists_openshell_home(struct policy_strings paths)
{
	for (size_t i = 0; i < paths.count; i++)
		if (path_within(paths.items[i], OPENSHELL_HOME))
			return true;
	return false;
}

/* NULL unless it is a directory of the user's own: service accounts have homes such as / and /bin. */
static const char *find_home(struct plan *plan, const char *named)
{
	struct error ignored;
	struct stat status;
	const char *home = named && *named == '/' ? view_resolve(&plan->view, named, &ignored) : NULL;
	if (!home || !home[1] || stat(home, &status) != 0 || !S_ISDIR(status.st_mode))
		return NULL;
	return status.st_uid == geteuid() || !view_showing(&plan->view, home) ? home : NULL;
}

static void add_empty_home(struct view *view, const char *path)
{
	view_add(view,
		 (struct view_entry){ .kind = VIEW_TMPFS, .path = path, .mode = 0700, .writable = true });
}

static bool add_home(struct plan *plan, const struct sandbox_request *request, struct error *err)
{
	struct view *view = &plan->view;
	bool host_has_one = access(OPENSHELL_HOME, F_OK) == 0;
	bool listed = lists_openshell_home(request->policy->read_write) ||
		      lists_openshell_home(request->policy->read_only);
	const char *account_home = find_home(plan, plan->account.caller_home);
	plan->caller_home = getenv("HOME") ? find_home(plan, getenv("HOME")) : account_home;
	/* The caller's path is best: tools that were installed there have it built in. */
	plan->home = plan->caller_home && (host_has_one || !listed) ? plan->caller_home : OPENSHELL_HOME;
	if (!host_has_one)
		view_add(view, (struct view_entry){
				       .kind = VIEW_LINK, .path = OPENSHELL_HOME, .source = plan->home });
	/* The keys are still there when HOME names another place. */
	if (account_home)
		add_empty_home(view, account_home);
	if (plan->caller_home)
		add_empty_home(view, plan->caller_home);
	add_empty_home(view, plan->home);
	if (!request->keep_home)
		return true;
	const char *kept = view_printf(view, "%s/homes/%s", plan->state, request->name);
	struct view_entry how = { .path = plan->home, .writable = true, .as_owner = true };
	return file_make_directories(kept, err) && view_share(view, kept, how, err);
}

static bool is_kernel_path(const char *path)
{
	return path_within(path, "/proc") || path_within(path, "/sys") ||
	       (path_within(path, "/dev") && !path_within(path, "/dev/shm"));
}

static bool is_a_home(const struct plan *plan, const char *path)
{
	char real[PATH_MAX];
	return (plan->caller_home && strcmp(path, plan->caller_home) == 0) ||
	       (plan->account.caller_home && realpath(plan->account.caller_home, real) &&
		strcmp(path, real) == 0);
}

/* Starting in such a place is no request to hand all of it over. */
static bool is_too_wide_to_share(const struct plan *plan, const char *path)
{
	const struct view_entry *there = view_at(&plan->view, path);
	return !path[1] || is_kernel_path(path) || is_a_home(plan, path) || strcmp(path, "/home") == 0 ||
	       strcmp(path, "/var") == 0 || strcmp(path, "/run") == 0 ||
	       (there && (there->kind == VIEW_TMPFS || (there->kind == VIEW_SHARE && !there->named)));
}

/* The root itself stays ours, so each thing in it is shared, but for what the sandbox has of its own. */
static bool grant_root(struct plan *plan, struct view_entry how, struct error *err)
{
	if (how.writable)
		return error_invalid(err, "the root directory cannot be shared for writing");
	AUTO(closedirp) DIR *root = opendir("/");
	for (const struct dirent *child; (child = walk_next(root));) {
		const char *path = view_printf(&plan->view, "/%s", child->d_name);
		if (!view_at(&plan->view, path))
			view_offer(&plan->view, path, false);
	}
	return true;
}

static bool grant(struct plan *plan, const char *path, struct view_entry how, struct error *err)
{
	if (path_within(path, "/proc"))
		return true;
	const char *real = view_resolve(&plan->view, path, err);
	if (!real)
		return false;
	if (!real[1])
		return grant_root(plan, how, err);
	if (path_within(real, "/proc") || (is_kernel_path(real) && view_at(&plan->view, real)))
		return true;
	how.named = true;
	how.devices = path_within(real, "/dev") && is_kernel_path(real);
	how.as_owner &= !is_kernel_path(real);
	return view_share(&plan->view, real, how, err);
}

static bool grant_all(struct plan *plan, struct policy_strings paths, bool writable, struct error *err)
{
	for (size_t i = 0; i < paths.count; i++)
		if (!grant(plan, paths.items[i],
			   (struct view_entry){ .writable = writable, .as_owner = true }, err))
			return false;
	return true;
}

/* A policy was written for a container, so its /tmp is the sandbox's own, and a path may be missing. */
static bool grant_listed(struct plan *plan, struct policy_strings paths, bool writable, struct error *err)
{
	for (size_t i = 0; i < paths.count; i++) {
		char real[PATH_MAX];
		if (!realpath(paths.items[i], real))
			continue;
		struct view_entry *own = view_at(&plan->view, real);
		if (own && own->kind == VIEW_TMPFS && (own->mode & S_ISVTX))
			own->writable = writable;
		else if (!grant(plan, paths.items[i],
				(struct view_entry){ .writable = writable, .as_owner = writable }, err))
			return false;
	}
	return true;
}

static bool add_grants(struct plan *plan, const struct sandbox_request *request, struct error *err)
{
	const struct policy_sandbox *policy = request->policy;
	struct view_entry workspace = { .writable = true, .as_owner = true };
	bool share_workdir = policy->include_workdir && !is_too_wide_to_share(plan, plan->workdir);
	/* The workspace comes first so that links in it are distrusted, and again so that it outranks
	 * `read_only`. At one path, the later grant wins. */
	for (int round = 0; round < 2; round++)
		if ((share_workdir && !view_share(&plan->view, plan->workdir, workspace, err)) ||
		    !grant_listed(plan, round ? policy->read_write : policy->read_only, round, err))
			return false;
	if (!grant_all(plan, request->read, false, err) || !grant_all(plan, request->write, true, err))
		return false;
	if (policy->include_workdir && !view_showing(&plan->view, plan->workdir) && plan->workdir[1])
		report("the working directory %s holds too much to share unasked, so it is empty inside; "
		       "start in a project's directory, or pass --read or --write",
		       plan->workdir);
	return true;
}

bool layout_plan(struct plan *plan, const struct sandbox_request *request, struct error *err)
{
	struct view *view = &plan->view;
	char path[PATH_MAX];
	if (!getcwd(path, sizeof path))
		return error_errno(err, "cannot find the working directory");
	plan->workdir = view_printf(view, "%s", path);
	if (plan->state && realpath(plan->state, path) && path_within(plan->workdir, path))
		return error_invalid(err, "the working directory is within Postern's state, %s", path);
	add_system(view, request->policy);
	if (!add_home(plan, request, err) || !add_grants(plan, request, err))
		return false;
	if (plan->workdir[1] && !view_at(view, plan->workdir))
		view_add(view,
			 (struct view_entry){ .kind = VIEW_DIRECTORY, .path = plan->workdir, .mode = 0555 });
	return true;
}
