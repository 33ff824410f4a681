/* The half of git_guard.h that runs at exit. */
#include "sandbox-setup/git_guard.h"

#include "common/clock.h"
#include "sandbox-setup/git_config.h"
#include "sandbox-setup/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

/* The search grows with the run, so that it never costs a short command much. */
enum { DIRECTORIES_AT_LEAST = 256, DIRECTORIES_PER_MILLISECOND = 20, MILLISECONDS_AT_LEAST = 1000 };

struct search {
	struct plan *plan;
	/* Links let a workload make much work out of little, and Ctrl-C does not end the search. */
	uint64_t deadline_ms;
	bool was_cut_short;
};

#define DISARMED ".untrusted"

/* What init, clone and everyday commands write. None of it makes git run a program. */
static const char *const harmless_settings[] = {
	"core.repositoryFormatVersion",
	"core.fileMode",
	"core.bare",
	"core.logAllRefUpdates",
	"core.ignoreCase",
	"core.symlinks",
	"core.precomposeUnicode",
	"core.autocrlf",
	"core.eol",
	"core.sparseCheckout",
	"core.sparseCheckoutCone",
	"core.worktree",
	"extensions.*",
	"index.*",
	"init.defaultBranch",
	"user.name",
	"user.email",
	"remote.url",
	"remote.pushurl",
	"remote.fetch",
	"remote.mirror",
	"remote.tagOpt",
	"remote.promisor",
	"remote.partialCloneFilter",
	"remote.gh-resolved",
	"branch.remote",
	"branch.merge",
	"branch.rebase",
	"submodule.url",
	"submodule.active",
	"pull.rebase",
	"pull.ff",
	"push.default",
	"push.autoSetupRemote",
	"commit.gpgSign",
	"gc.auto",
	"lfs.repositoryFormatVersion",
};

static bool is_after_start(const struct plan *plan, struct statx_timestamp time)
{
	return time.tv_sec != plan->made.tv_sec ? time.tv_sec > plan->made.tv_sec
						: time.tv_nsec >= plan->made.tv_nsec;
}

static bool changed_in_run(const struct plan *plan, const char *path)
{
	struct statx link, target;
	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_CTIME, &link) != 0 ||
	    git_guard_is_lifted(&plan->view, path))
		return false;
	return is_after_start(plan, link.stx_ctime) || (statx(AT_FDCWD, path, 0, STATX_CTIME, &target) == 0 &&
							is_after_start(plan, target.stx_ctime));
}

static bool born_in_run(const struct plan *plan, const char *path)
{
	struct statx status;
	return statx(AT_FDCWD, path, 0, STATX_BTIME, &status) == 0 && (status.stx_mask & STATX_BTIME) &&
	       is_after_start(plan, status.stx_btime);
}

static void disarm(struct view *view, const char *path, const char *what)
{
	const char *aside = view_printf(view, "%s" DISARMED, path);
	for (unsigned tries = 1; renameat2(AT_FDCWD, path, AT_FDCWD, aside, RENAME_NOREPLACE) != 0; tries++) {
		if (errno != EEXIST || tries > 100) {
			report("the sandbox left %s, %s; remove it before you run git there (%s)", path, what,
			       strerror(errno));
			return;
		}
		aside = view_printf(view, "%s.%u" DISARMED, path, tries);
	}
	report("the sandbox left %s, %s; it is now %s", path, what, strrchr(aside, '/') + 1);
}

/* Where the name `path` really is, if the workload could write there. Nothing is renamed anywhere else. */
static const char *writable_name(struct view *view, const char *path)
{
	char real[PATH_MAX];
	const char *name = strrchr(path, '/');
	if (!name || !realpath(view_parent(view, path), real))
		return NULL;
	path = view_printf(view, "%s%s", real, name);
	return view_can_write(view, path) && !git_guard_is_lifted(view, path) ? path : NULL;
}

/* That name, or else the one that it links to. */
static const char *writable_part(struct view *view, const char *path)
{
	char real[PATH_MAX];
	const char *name = writable_name(view, path);
	return name || !realpath(path, real) ? name : writable_name(view, real);
}

static void check_hooks(struct plan *plan, const char *hooks)
{
	struct view *view = &plan->view;
	struct stat status;
	if (git_guard_is_lifted(view, hooks) || lstat(hooks, &status) != 0)
		return;
	const char *name = writable_name(view, hooks);
	AUTO(closedirp) DIR *directory = opendir(hooks);
	if (name && (!directory || !S_ISDIR(status.st_mode)) && changed_in_run(plan, hooks)) {
		disarm(view, name, "which git would take hooks from");
		return;
	}
	for (const struct dirent *entry; (entry = walk_next(directory));) {
		/* No hook has a dot in its name. */
		if (strchr(entry->d_name, '.'))
			continue;
		const char *hook = view_printf(view, "%s/%s", hooks, entry->d_name);
		if (changed_in_run(plan, hook) && (name = writable_part(view, hook)))
			disarm(view, name, "a hook that git would run");
	}
}

struct verdict {
	struct view *view;
	const char *suspect;
};

static void judge_setting(void *context, const struct git_setting *setting)
{
	struct verdict *verdict = context;
	for (size_t i = 0; i < COUNT_OF(harmless_settings); i++)
		if (git_setting_is(setting, harmless_settings[i]))
			return;
	if (!verdict->suspect)
		verdict->suspect =
			view_printf(verdict->view, "%.*s.%.*s", SLICE_ARGS(slice_first(setting->section, 64)),
				    SLICE_ARGS(slice_first(setting->name, 64)));
}

/* Unless it `is_new`, the setting may be the user's own, and the file holds more of theirs. */
static void check_config(struct plan *plan, const char *path, bool is_new)
{
	struct view *view = &plan->view;
	struct verdict verdict = { view, NULL };
	const char *name = changed_in_run(plan, path) ? writable_part(view, path) : NULL;
	if (!name)
		return;
	if (!git_config_read(path, judge_setting, &verdict))
		verdict.suspect = "what cannot be checked";
	if (!verdict.suspect)
		return;
	if (is_new)
		disarm(view, name, view_printf(view, "which sets %s", verdict.suspect));
	else
		report("%s changed during the run and sets %s; read it before you run git there", path,
		       verdict.suspect);
}

/* Git takes hooks and configuration from wherever this file points. Only a worktree's record has one. */
static void check_commondir(struct plan *plan, const char *git_directory)
{
	struct view *view = &plan->view;
	const char *path = view_printf(view, "%s/commondir", git_directory);
	if (!changed_in_run(plan, path))
		return;
	const char *common = git_guard_follow(view, path, "");
	if (!common ||
	    strcmp(view_parent(view, git_directory), view_printf(view, "%s/worktrees", common)) != 0 ||
	    access(view_printf(view, "%s/HEAD", common), F_OK) != 0)
		disarm(view, path, "which points git at other hooks and settings");
}

static bool has(const struct walk_step *step, const char *name)
{
	return faccessat(step->directory_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Git needs only to enter a directory, so one that cannot be listed would hide what is in it. */
static void make_listable(struct plan *plan, const char *directory)
{
	struct stat status;
	if (access(directory, R_OK) != 0 && access(directory, X_OK) == 0 && changed_in_run(plan, directory) &&
	    lstat(directory, &status) == 0 && S_ISDIR(status.st_mode))
		report("the sandbox left %s unreadable; %s", directory,
		       chmod(directory, status.st_mode | S_IRUSR) == 0 ? "it is readable again"
								       : "it was not checked");
}

static bool is_share(const struct view *view, const char *path)
{
	const struct view_entry *share = view_showing(view, path);
	return share && share->writable && strcmp(share->path, path) == 0;
}

static bool has_time(struct search *search)
{
	search->was_cut_short |= clock_coarse_ms() >= search->deadline_ms;
	return !search->was_cut_short;
}

static void check_named(void *context, const char *path, bool is_hooks)
{
	struct search *search = context;
	if (!has_time(search))
		return;
	if (is_hooks)
		check_hooks(search->plan, path);
	else
		check_config(search->plan, path, born_in_run(search->plan, path));
}

static void check_repository(struct search *search, const char *git_directory, const char *worktree)
{
	struct plan *plan = search->plan;
	struct view *view = &plan->view;
	if (!git_directory || !view_can_write(view, git_directory) ||
	    git_guard_is_lifted(view, git_directory) || !has_time(search))
		return;
	check_commondir(plan, git_directory);
	check_config(plan, view_printf(view, "%s/config", git_directory),
		     born_in_run(plan, view_printf(view, "%s/objects", git_directory)));
	check_config(plan, view_printf(view, "%s/config.worktree", git_directory), true);
	check_hooks(plan, view_printf(view, "%s/hooks", git_directory));
	git_guard_visit_named(plan, git_directory, worktree, check_named, search);
}

/* `.git` may be a file or a link, which can lead where the search does not go. */
static void check_checkout(struct search *search, const char *worktree)
{
	struct view *view = &search->plan->view;
	const char *dot_git = view_printf(view, "%s/.git", worktree);
	char real[PATH_MAX];
	if (!has_time(search) || !realpath(dot_git, real))
		return;
	const char *record = git_guard_follow(view, dot_git, "gitdir: ");
	record = record ? record : real;
	check_repository(search, record, worktree);
	check_repository(search, git_guard_follow(view, view_printf(view, "%s/commondir", record), ""),
			 worktree);
}

static bool is_dot_git(const char *path)
{
	return slice_ends_with(slice_of_string(path), SLICE("/.git"));
}

static bool visit(void *context, const struct walk_step *step)
{
	struct search *search = context;
	struct plan *plan = search->plan;
	/* Git knows its directories by what they hold, whatever their names. */
	if (strcmp(step->name, "HEAD") == 0 && (has(step, "objects") || has(step, "commondir")))
		check_repository(search, step->directory,
				 is_dot_git(step->directory) ? view_parent(&plan->view, step->directory)
							     : step->directory);
	if (strcmp(step->name, ".git") == 0 && step->type != DT_DIR)
		check_checkout(search, step->directory);
	if (step->type != DT_DIR ||
	    (strcmp(step->name, "objects") == 0 && has(step, "HEAD") &&
	     strstr(view_printf(&plan->view, "%s/", step->directory), "/.git/")) ||
	    (strcmp(step->name, ".git") == 0 && is_share(&plan->view, step->directory)))
		return false;
	if (faccessat(step->directory_fd, step->name, R_OK, 0) != 0)
		make_listable(plan, view_printf(&plan->view, "%s/%s", step->directory, step->name));
	return true;
}

/* The share's own repository gets a search of its own, so that no number of directories can crowd it out. */
static void check_share(struct search *search, const char *share, size_t limit)
{
	struct plan *plan = search->plan;
	const char *roots[] = { view_printf(&plan->view, "%s/.git", share), share };
	for (size_t i = 0; i < COUNT_OF(roots); i++) {
		struct stat status;
		if (lstat(roots[i], &status) != 0 || !S_ISDIR(status.st_mode))
			continue;
		make_listable(plan, roots[i]);
		walk_tree(roots[i], limit, visit, search);
	}
}

void git_guard_check(struct plan *plan)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	int64_t elapsed =
		(now.tv_sec - plan->made.tv_sec) * 1000 + (now.tv_nsec - plan->made.tv_nsec) / 1000000;
	elapsed = elapsed > 0 ? elapsed : 0;
	size_t limit = DIRECTORIES_AT_LEAST + (size_t)elapsed * DIRECTORIES_PER_MILLISECOND;
	struct search search = { plan, clock_coarse_ms() + MILLISECONDS_AT_LEAST + (uint64_t)elapsed, false };
	for (const struct view_entry *entry = plan->view.entries; entry; entry = entry->next)
		if (view_can_write(&plan->view, entry->path) && S_ISDIR(entry->mode))
			check_share(&search, entry->path, limit);
	if (plan->view.failed || search.was_cut_short)
		report("out of %s: not every repository was checked for hooks that the sandbox left",
		       plan->view.failed ? "memory" : "time");
}
