#include "sandbox-setup/git_guard.h"

#include "common/file.h"
#include "sandbox-setup/git_config.h"
#include "sandbox-setup/walk.h"

#include <limits.h>
#include <sys/stat.h>

enum { MAX_MODULE_DIRECTORIES = 1024, MAX_NAMED_FILES = 32 };

static const char *const global_configs[] = { ".config/git/config", ".gitconfig" };

struct naming {
	struct plan *plan;
	const char *worktree;
	const char *file; /* the one being read */
	git_named_visitor *visit;
	void *context;
	unsigned count;
};

bool git_guard_is_lifted(const struct view *view, const char *path)
{
	const struct view_entry *entry = view_at(view, path);
	return entry && entry->named && entry->writable;
}

static const char *relative_to(struct view *view, const char *directory, struct slice path)
{
	bool absolute = slice_starts_with(path, SLICE("/"));
	return view_printf(view, "%s%s%.*s", absolute ? "" : directory, absolute ? "" : "/",
			   SLICE_ARGS(path));
}

const char *git_guard_follow(struct view *view, const char *file, const char *prefix)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(PATH_MAX);
	struct error ignored;
	struct stat status;
	if (stat(file, &status) != 0 || !S_ISREG(status.st_mode) || !file_read(file, &text, &ignored))
		return NULL;
	struct slice path = buffer_slice(&text);
	while (slice_ends_with(path, SLICE("\n")) || slice_ends_with(path, SLICE("\r")))
		path.len--;
	char real[PATH_MAX];
	if (!slice_skip(&path, slice_of_string(prefix)) ||
	    !realpath(relative_to(view, view_parent(view, file), path), real))
		return NULL;
	return view_printf(view, "%s", real);
}

static void protect(struct view *view, const char *directory, const char *name)
{
	const char *path = view_printf(view, "%s/%s", directory, name);
	if (!git_guard_is_lifted(view, path))
		view_protect(view, path);
}

static void read_names(struct naming *naming, const char *file);

static void note_name(void *context, const struct git_setting *setting)
{
	struct naming *naming = context;
	struct view *view = &naming->plan->view;
	bool hooks = git_setting_is(setting, "core.hooksPath");
	if ((!hooks && !git_setting_is(setting, "include.path") &&
	     !git_setting_is(setting, "includeIf.path")) ||
	    naming->count++ >= MAX_NAMED_FILES)
		return;
	struct slice name = setting->value;
	const char *base = hooks ? naming->worktree : view_parent(view, naming->file);
	if (naming->plan->caller_home && slice_skip(&name, SLICE("~/")))
		base = naming->plan->caller_home;
	const char *path = relative_to(view, base, name);
	char real[PATH_MAX];
	if (realpath(path, real) && (path_within(naming->worktree, real) || git_guard_is_lifted(view, real)))
		return;
	naming->visit(naming->context, path, hooks);
	if (!hooks)
		read_names(naming, path);
}

static void read_names(struct naming *naming, const char *file)
{
	const char *outer = naming->file;
	naming->file = file;
	git_config_read(file, note_name, naming);
	naming->file = outer;
}

void git_guard_visit_named(struct plan *plan, const char *git_directory, const char *worktree,
			   git_named_visitor *visit, void *context)
{
	struct naming naming = { plan, worktree, NULL, visit, context, 0 };
	read_names(&naming, view_printf(&plan->view, "%s/config", git_directory));
	for (size_t i = 0; plan->caller_home && i < COUNT_OF(global_configs); i++) {
		naming.count = 0;
		read_names(&naming, view_printf(&plan->view, "%s/%s", plan->caller_home, global_configs[i]));
	}
}

/* A hook is often a link to a script in the checkout. */
static void protect_hooks(struct view *view, const char *hooks)
{
	if (git_guard_is_lifted(view, hooks))
		return;
	view_protect(view, hooks);
	AUTO(closedirp) DIR *directory = opendir(hooks);
	for (const struct dirent *entry; (entry = walk_next(directory));) {
		char real[PATH_MAX];
		const char *hook =
			entry->d_type == DT_LNK ? view_printf(view, "%s/%s", hooks, entry->d_name) : NULL;
		if (hook && realpath(hook, real) && !git_guard_is_lifted(view, real))
			view_protect(view, hook);
	}
}

static void protect_named(void *view, const char *path, bool is_hooks)
{
	(is_hooks ? protect_hooks : view_protect)(view, path);
}

static void protect_settings(struct view *view, const char *git_directory)
{
	protect(view, git_directory, "config");
	protect(view, git_directory, "config.worktree");
	protect_hooks(view, view_printf(view, "%s/hooks", git_directory));
}

static bool protect_submodule(void *view, const struct walk_step *step)
{
	const char *path = view_printf(view, "%s/%s", step->directory, step->name);
	if (access(view_printf(view, "%s/HEAD", step->directory), F_OK) == 0)
		return strcmp(step->name, "modules") == 0;
	if (step->type == DT_DIR)
		protect_settings(view, path);
	return true;
}

/* A worktree that is not shared looks deleted from inside, and git would prune its records. */
static void protect_worktrees(struct view *view, const char *git_directory)
{
	const char *records = view_printf(view, "%s/worktrees", git_directory);
	AUTO(closedirp) DIR *directory = opendir(records);
	for (const struct dirent *entry; (entry = walk_next(directory));) {
		const char *link =
			git_guard_follow(view, view_printf(view, "%s/%s/gitdir", records, entry->d_name), "");
		if (link && !view_can_write(view, view_parent(view, link)))
			protect(view, records, entry->d_name);
	}
}

static void protect_repository(struct plan *plan, const char *git_directory, const char *worktree)
{
	struct view *view = &plan->view;
	if (git_guard_is_lifted(view, git_directory))
		return;
	/* Only what exists can be made read-only. */
	const char *hooks = view_printf(view, "%s/hooks", git_directory);
	struct stat status;
	if (stat(git_directory, &status) == 0 && status.st_uid == geteuid())
		mkdir(hooks, 0777);
	protect_settings(view, git_directory);
	protect_worktrees(view, git_directory);
	walk_tree(view_printf(view, "%s/modules", git_directory), MAX_MODULE_DIRECTORIES, protect_submodule,
		  view);
	git_guard_visit_named(plan, git_directory, worktree, protect_named, view);
}

/* An earlier workload may have written the `.git` file, so it counts only if the repository points back. */
static void share_linked_repository(struct plan *plan, const char *worktree, const char *link)
{
	struct view *view = &plan->view;
	const char *record = git_guard_follow(view, link, "gitdir: ");
	if (!record)
		return;
	const char *back = git_guard_follow(view, view_printf(view, "%s/gitdir", record), "");
	const char *common = git_guard_follow(view, view_printf(view, "%s/commondir", record), "");
	bool genuine = back && common && strcmp(back, link) == 0 && !view_can_write(view, record) &&
		       strcmp(view_parent(view, record), view_printf(view, "%s/worktrees", common)) == 0;
	struct error ignored;
	if (genuine)
		view_share(view, common, (struct view_entry){ .writable = true, .as_owner = true }, &ignored);
	else if (!view_showing(view, record))
		report("this checkout's repository is not shared; for git to work, pass --write %s",
		       common ? common : record);
	view_protect(view, link);
	if (!view_can_write(view, record))
		return;
	protect(view, record, "commondir");
	protect(view, record, "gitdir");
	protect(view, record, "config.worktree");
	protect_repository(plan, common ? common : record, worktree);
}

static void note_identity(void *out, const struct git_setting *setting)
{
	if ((git_setting_is(setting, "user.name") || git_setting_is(setting, "user.email")) &&
	    !slice_has_byte(setting->value, '"') && !slice_has_byte(setting->value, '\\'))
		buffer_printf(out, "\t%.*s = \"%.*s\"\n", SLICE_ARGS(setting->name),
			      SLICE_ARGS(setting->value));
}

/* The rest of the caller's settings may hold tokens. */
static void pass_identity(struct plan *plan)
{
	struct view *view = &plan->view;
	AUTO(buffer_free) struct buffer config = buffer_with_limit(64 * KIB);
	buffer_add(&config, SLICE("[include]\n\tpath = /etc/gitconfig\n[user]\n"));
	size_t bare = buffer_len(&config);
	for (size_t i = 0; i < COUNT_OF(global_configs); i++)
		git_config_read(view_printf(view, "%s/%s", plan->caller_home, global_configs[i]),
				note_identity, &config);
	if (buffer_len(&config) > bare)
		plan_set(plan, "GIT_CONFIG_SYSTEM",
			 view_add_own_file(view, "gitconfig", buffer_slice(&config)));
}

void git_guard_plan(struct plan *plan)
{
	struct view *view = &plan->view;
	for (const struct view_entry *entry = view->entries; entry; entry = entry->next) {
		if (!view_can_write(view, entry->path) || !S_ISDIR(entry->mode))
			continue;
		const char *dot_git = view_printf(view, "%s/.git", entry->path);
		struct stat status;
		char real[PATH_MAX];
		if (stat(dot_git, &status) != 0 || !realpath(dot_git, real) || !view_can_write(view, real))
			continue;
		if (S_ISDIR(status.st_mode))
			protect_repository(plan, dot_git, entry->path);
		else
			share_linked_repository(plan, entry->path, dot_git);
	}
	if (plan->caller_home)
		pass_identity(plan);
}
