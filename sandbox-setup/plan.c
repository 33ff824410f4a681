#include "sandbox-setup/plan.h"

#include "audit/lineage_store.h"
#include "common/file.h"
#include "sandbox-setup/etc_files.h"
#include "sandbox-setup/git_guard.h"
#include "sandbox-setup/landlock.h"
#include "sandbox-setup/layout.h"
#include "sandbox-setup/mounts.h"
#include "sandbox-setup/streams.h"
#include "sandbox-setup/sweep.h"
#include "sandbox-setup/tools.h"
#include "sandbox-setup/trust.h"

#include <time.h>

/* Variables that describe the terminal, the locale or where tools are, and never hold a credential. */
static const char *const inherited[] = {
	"PATH",        "SHELL",      "TERM",     "TERM_PROGRAM", "TERM_PROGRAM_VERSION",
	"COLORTERM",   "NO_COLOR",   "COLUMNS",  "LINES",        "LANG",
	"LANGUAGE",    "LC_ALL",     "LC_CTYPE", "LC_COLLATE",   "LC_MESSAGES",
	"LC_MONETARY", "LC_NUMERIC", "LC_TIME",  "TZ",           "JAVA_HOME",
	"VIRTUAL_ENV",
};

void plan_set(struct plan *plan, const char *name, const char *value)
{
	struct plan_variable **end = &plan->variables;
	while (*end)
		end = &(*end)->next;
	*end = arena_array(&plan->arena, 1, sizeof **end);
	if (!*end) {
		plan->view.failed = true;
		return;
	}
	(*end)->name = view_printf(&plan->view, "%s", name);
	(*end)->value = view_printf(&plan->view, "%s", value);
}

static void inherit(struct plan *plan, const char *name)
{
	const char *value = getenv(name);
	if (value)
		plan_set(plan, name, value);
}

static void set_usual_variables(struct plan *plan, const char *name)
{
	plan_set(plan, "PATH", "/usr/local/bin:/usr/bin:/bin");
	for (size_t i = 0; i < COUNT_OF(inherited); i++)
		inherit(plan, inherited[i]);
	plan_set(plan, "HOME", plan->home);
	plan_set(plan, "PWD", plan->workdir);
	plan_set(plan, "USER", plan->account.user);
	plan_set(plan, "LOGNAME", plan->account.user);
	plan_set(plan, "POSTERN_SANDBOX", name);
	/* tar takes uid 0 for the right to give files away, and fails without it. */
	if (plan->account.uid == 0)
		plan_set(plan, "TAR_OPTIONS", "--no-same-owner");
}

static void set_asked_variables(struct plan *plan, struct policy_strings variables)
{
	for (size_t i = 0; i < variables.count; i++) {
		const char *text = variables.items[i];
		const char *equals = strchr(text, '=');
		if (equals)
			plan_set(plan, view_printf(&plan->view, "%.*s", (int)(equals - text), text),
				 equals + 1);
		else
			inherit(plan, text);
	}
}

static void add_asked_files(struct plan *plan, const struct sandbox_file *file)
{
	struct view *view = &plan->view;
	for (; file; file = file->next) {
		bool is_in_home = *file->path == '~';
		const char *path =
			view_printf(view, "%s%s", is_in_home ? plan->home : "", file->path + is_in_home);
		struct slice content = slice_of_string(view_printf(view, "%.*s", SLICE_ARGS(file->content)));
		if (!view_showing(view, path))
			view_add(view,
				 (struct view_entry){
					 .kind = VIEW_FILE, .path = path, .mode = 0644, .content = content });
	}
}

static bool copy_command(struct plan *plan, const char *const *command, struct error *err)
{
	size_t count = 0;
	while (command[count])
		count++;
	plan->command = arena_array(&plan->arena, count + 1, sizeof *plan->command);
	for (size_t i = 0; plan->command && i < count; i++)
		plan->command[i] = view_printf(&plan->view, "%s", command[i]);
	return plan->command || error_memory(err);
}

static bool choose_landlock(struct plan *plan, bool required, struct error *err)
{
	int abi = landlock_abi();
	if (required && !abi)
		return error_invalid(err,
				     "the policy requires Landlock, which this kernel lacks (see `postern "
				     "doctor`)");
	/* The first version refuses every rename between directories, which breaks most tools. */
	plan->landlock_abi = required || abi >= LANDLOCK_ABI_REFER ? abi : 0;
	if (!plan->landlock_abi)
		report("this kernel has no usable Landlock: only the mounts confine files (see `postern "
		       "doctor`)");
	return true;
}

/* It must exist now, or a workload could make it. Without a named home, a run can do without it. */
static bool make_state(struct plan *plan, bool needed, struct error *err)
{
	AUTO(freep) char *state = file_state_path("", err);
	/* A user with no home has no state, but a bad setting must not leave it unguarded. */
	if (!state || !file_make_directories(state, err))
		return !needed && (state || !getenv("POSTERN_HOME"));
	plan->state = view_printf(&plan->view, "%s", state);
	return true;
}

/* This run's, and those of runs that had other variables. */
static void hide_states(struct plan *plan)
{
	const struct {
		const char *base, *below;
	} places[] = {
		{ getenv("POSTERN_HOME"), "" },
		{ getenv("XDG_STATE_HOME"), FILE_STATE_BELOW_XDG },
		{ getenv("HOME"), FILE_STATE_BELOW_HOME },
		{ plan->account.caller_home, FILE_STATE_BELOW_HOME },
	};
	for (size_t i = 0; i < COUNT_OF(places); i++)
		if (places[i].base && *places[i].base == '/')
			view_hide(&plan->view,
				  view_printf(&plan->view, "%s%s", places[i].base, places[i].below));
}

static bool guard_own_files(struct plan *plan, const struct sandbox_request *request, struct error *err)
{
	struct view *view = &plan->view;
	for (size_t i = 0; i < request->inputs.count; i++)
		view_protect(view, request->inputs.items[i]);
	for (size_t i = 0; i < request->hidden.count; i++)
		view_hide(view, request->hidden.items[i]);
	hide_states(plan);
	if (!request->log)
		return true;
	/* Records hold the workload's words, which must not be appended to, say, a shell's start-up file. */
	if (view_is_diverted(view, request->log, err))
		return error_prefix(err, "--log");
	view_hide(view, request->log);
	AUTO(freep) char *lineages = lineage_store_path(request->log);
	if (lineages)
		view_hide(view, lineages);
	return true;
}

/* Covering the file would not do: one that is renamed into its place would be seen. A Kubernetes volume,
 * known by its link ..data, holds nothing but secrets, and is hidden whole. */
static bool guard_secret_files(struct view *view, struct policy_strings files, struct error *err)
{
	for (size_t i = 0; i < files.count; i++) {
		const char *directory = view_parent(view, files.items[i]);
		AUTO(freep) char *real = realpath(files.items[i], NULL);
		AUTO(freep) char *real_directory = realpath(directory, NULL);
		if (access(view_printf(view, "%s/..data", directory), F_OK) == 0)
			view_hide(view, directory);
		if ((real && view_showing(view, real)) ||
		    (real_directory && view_can_write(view, real_directory)))
			return error_invalid(err,
					     "a credential is read from %s, which the sandbox would see: "
					     "move it out of the shared directories",
					     files.items[i]);
		view_protect(view, files.items[i]);
	}
	return true;
}

static bool settle_guards(struct view *view, struct error *err)
{
	view_pin_mounts(view);
	return !view->closed ||
	       error_invalid(err,
			     "cannot protect what is in %s, as it cannot be entered. A sandbox may have "
			     "closed it; open it with `chmod u+x`",
			     view->closed);
}

static void map_owners(struct plan *plan)
{
	struct error why;
	if (!plan->account.privileged || mounts_map_owners(&plan->view, &plan->account, &why) ||
	    plan->account.uid == 0)
		return;
	report("%s; to the host, the workload is root without capabilities", why.cause);
	view_close_trees(&plan->view);
	plan->account.privileged = false;
}

bool plan_make(struct plan *plan, const struct sandbox_request *request, struct error *err)
{
	const struct policy_sandbox *policy = request->policy;
	*plan = (struct plan){ .arena = arena_with_limit(64 * MIB), .view.arena = &plan->arena };
	plan->launcher_arguments = request->launcher_arguments;
	if (!copy_command(plan, request->command, err) ||
	    !choose_landlock(plan, policy->landlock_required, err) ||
	    !streams_check(plan->landlock_abi, err) || !make_state(plan, request->keep_home, err) ||
	    !account_choose(&plan->account, policy->run_as_user, policy->run_as_group, &plan->arena, err) ||
	    !layout_plan(plan, request, err))
		return false;
	set_usual_variables(plan, request->name);
	if (!policy->has_filesystem_policy)
		tools_plan(plan);
	git_guard_plan(plan);
	if (!guard_own_files(plan, request, err) ||
	    !guard_secret_files(&plan->view, request->secret_files, err) ||
	    !settle_guards(&plan->view, err) || !etc_files_plan(plan, err))
		return false;
	trust_plan(plan);
	set_asked_variables(plan, request->variables);
	add_asked_files(plan, request->files);
	map_owners(plan);
	if (plan->landlock_abi < LANDLOCK_ABI_UNIX_SOCKETS && !sweep_sockets(&plan->view, err))
		return false;
	sweep_pipes(&plan->view);
	/* Files get their times from the coarse clock. */
	clock_gettime(CLOCK_REALTIME_COARSE, &plan->made);
	return !plan->view.failed || error_memory(err);
}

void plan_free(struct plan *plan)
{
	view_close_trees(&plan->view);
	arena_free(&plan->arena);
}
