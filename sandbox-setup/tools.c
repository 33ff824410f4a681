#include "sandbox-setup/tools.h"

#include "sandbox-setup/walk.h"

#include <limits.h>
#include <sys/stat.h>

/* When a directory on PATH lies in `place`, its programs need `needs`. Both are below the caller's home. */
static const struct toolchain {
	const char *place, *needs;
	const char *variable; /* names `needs`, for when the home inside is elsewhere */
} toolchains[] = {
	{ ".cargo", ".rustup", "RUSTUP_HOME" },
	{ ".pyenv", ".pyenv", "PYENV_ROOT" },
	{ ".rbenv", ".rbenv", "RBENV_ROOT" },
	{ ".nodenv", ".nodenv", "NODENV_ROOT" },
	{ ".goenv", ".goenv", "GOENV_ROOT" },
	{ ".nvm", ".nvm", "NVM_DIR" },
	{ ".volta", ".volta", "VOLTA_HOME" },
	{ ".asdf", ".asdf", "ASDF_DATA_DIR" },
	{ ".asdf", ".tool-versions", NULL },
	{ ".sdkman", ".sdkman/candidates", NULL },
	{ ".ghcup", ".ghcup", NULL },
	{ ".bun", ".bun/install/global", NULL },
	{ ".local/share/mise", ".local/share/mise", "MISE_DATA_DIR" },
	{ ".local/bin", ".local/share/uv/python", NULL },
};

/* An installation prefix has these beside `bin`. It may also have `etc`, and dot files, with tokens. */
static const char *const prefix_parts[] = {
	"lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg", "Cellar", "opt",
};

/* Go and the JDK keep everything in one tree, which these files mark. */
static const char *const whole_tree_marks[] = { "pkg/tool", "lib/modules" };

static bool exists(struct view *view, const char *directory, const char *name)
{
	return access(view_printf(view, "%s/%s", directory, name), F_OK) == 0;
}

/* Directories such as the home and ~/.local hold much more than programs. */
static bool is_mixed(struct plan *plan, const char *directory)
{
	const char *home = plan->caller_home;
	return !directory[1] ||
	       (home && (path_within(home, directory) ||
			 strcmp(directory, view_printf(&plan->view, "%s/.local", home)) == 0));
}

static void offer_prefix(struct plan *plan, const char *bin)
{
	struct view *view = &plan->view;
	const char *prefix = view_parent(view, bin);
	if (!slice_ends_with(slice_of_string(bin), SLICE("/bin")))
		return;
	if (is_mixed(plan, prefix)) {
		view_offer(view, view_printf(view, "%s/lib", prefix), true);
		return;
	}
	for (size_t i = 0; i < COUNT_OF(whole_tree_marks); i++)
		if (exists(view, prefix, whole_tree_marks[i]))
			view_offer(view, prefix, true);
	for (size_t i = 0; i < COUNT_OF(prefix_parts); i++)
		view_offer(view, view_printf(view, "%s/%s", prefix, prefix_parts[i]), true);
}

/* NULL if `path` is missing, is shown already, or is reached through a link that a workload could make. */
static const char *unseen(struct view *view, const char *path)
{
	struct error ignored;
	const char *real =
		*path == '/' && access(path, X_OK) == 0 ? view_resolve(view, path, &ignored) : NULL;
	return real && !view_showing(view, real) ? real : NULL;
}

/* pipx, uv and native installers put only a link on PATH. */
static void offer_link_target(struct plan *plan, const char *link)
{
	struct view *view = &plan->view;
	const char *program = unseen(view, link);
	struct stat status;
	if (!program || stat(program, &status) != 0 || !S_ISREG(status.st_mode))
		return;
	const char *directory = view_parent(view, program);
	if (!is_mixed(plan, directory) && slice_ends_with(slice_of_string(directory), SLICE("/bin"))) {
		view_offer(view, directory, true);
		offer_prefix(plan, directory);
	}
	view_offer(view, program, true);
}

static void offer_toolchains(struct plan *plan, const char *bin)
{
	struct view *view = &plan->view;
	for (size_t i = 0; plan->caller_home && i < COUNT_OF(toolchains); i++) {
		const struct toolchain *toolchain = &toolchains[i];
		if (!path_within(bin, view_printf(view, "%s/%s", plan->caller_home, toolchain->place)))
			continue;
		const char *needs = view_printf(view, "%s/%s", plan->caller_home, toolchain->needs);
		view_offer(view, needs, true);
		if (toolchain->variable && view_showing(view, needs))
			plan_set(plan, toolchain->variable, needs);
	}
}

static void offer_directory(struct plan *plan, const char *path)
{
	struct view *view = &plan->view;
	const char *bin = unseen(view, path);
	if (!bin || is_mixed(plan, bin) || view_at(view, bin))
		return;
	offer_toolchains(plan, bin);
	if (view_showing(view, bin))
		return;
	offer_prefix(plan, bin);
	view_offer(view, bin, true);
	AUTO(closedirp) DIR *directory = opendir(bin);
	for (const struct dirent *entry; (entry = walk_next(directory));)
		if (entry->d_type == DT_LNK)
			offer_link_target(plan, view_printf(view, "%s/%s", bin, entry->d_name));
}

void tools_plan(struct plan *plan)
{
	for (struct slice rest = slice_of_string(getenv("PATH")), directory; rest.len;) {
		slice_cut(&rest, ':', &directory);
		offer_directory(plan, view_printf(&plan->view, "%.*s", SLICE_ARGS(directory)));
	}
	if (getenv("JAVA_HOME"))
		offer_directory(plan, view_printf(&plan->view, "%s/bin", getenv("JAVA_HOME")));
}

static const char *program_at(struct view *view, const char *path)
{
	char real[PATH_MAX];
	return access(path, X_OK) == 0 && realpath(path, real) ? view_printf(view, "%s", real) : NULL;
}

const char *tools_find(struct view *view, const char *command)
{
	if (strchr(command, '/'))
		return program_at(view, command);
	const char *found = NULL;
	for (struct slice rest = slice_of_string(getenv("PATH")), directory; rest.len && !found;) {
		slice_cut(&rest, ':', &directory);
		found = program_at(view, view_printf(view, "%.*s/%s", SLICE_ARGS(directory), command));
	}
	return found;
}
