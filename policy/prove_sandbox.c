/* Files, Landlock and the user. Paths are compared as they are written, component by component. */
#include "policy/bundle.h"
#include "policy/prove_search.h"

#define exceed(setting_name, ...) \
	prover_add_excess(p, (struct excess){ .kind = EXCESS_SANDBOX, \
					      .setting = (setting_name), \
					      .words = arena_printf(&p->proof->arena, __VA_ARGS__) })

enum right { RIGHT_NONE, RIGHT_READ, RIGHT_WRITE };

/* Empty at the end. */
static struct slice next_component(struct slice *path)
{
	struct slice component = SLICE_EMPTY;
	while (path->len && (!component.len || slice_equal(component, SLICE("."))))
		slice_cut(path, '/', &component);
	return slice_equal(component, SLICE(".")) ? SLICE_EMPTY : component;
}

/* How many components `path` lies below `directory`, or SIZE_MAX if it does not. */
static size_t distance(const char *directory, const char *path)
{
	struct slice above = slice_of_string(directory), below = slice_of_string(path);
	size_t count = 0;
	for (struct slice component; (component = next_component(&above)).len;)
		if (!slice_equal(component, next_component(&below)))
			return SIZE_MAX;
	while (next_component(&below).len)
		count++;
	return count;
}

static size_t nearest(struct policy_strings directories, const char *path)
{
	size_t least = SIZE_MAX;
	for (size_t i = 0; i < directories.count; i++)
		least = size_min(least, distance(directories.items[i], path));
	return least;
}

/* The deeper grant wins, and at one path the writable one. */
static enum right right_to(const struct policy_sandbox *sandbox, const char *path)
{
	size_t read = nearest(sandbox->read_only, path), write = nearest(sandbox->read_write, path);
	return read < write ? RIGHT_READ : write != SIZE_MAX ? RIGHT_WRITE : RIGHT_NONE;
}

/* Whether the directory that holds it could be a writable working directory. */
static bool may_lie_in_workdir(const char *path)
{
	static const char *const kernel[] = { "/proc", "/sys" }, *const never[] = { "/",    "/usr", "/etc",
										    "/var", "/run", "/home",
										    "/dev" };
	return nearest((struct policy_strings){ (const char **)kernel, COUNT_OF(kernel) }, path) ==
		       SIZE_MAX &&
	       nearest((struct policy_strings){ (const char **)never, COUNT_OF(never) }, path) > 1;
}

static void prove_paths(struct prover *p, const struct policy_sandbox *own,
			const struct policy_sandbox *boundary, struct policy_strings paths, enum right wanted)
{
	for (size_t i = 0; i < paths.count && prover_spend(p, 100 + strlen(paths.items[i]) * 8); i++)
		if (right_to(own, paths.items[i]) == wanted && right_to(boundary, paths.items[i]) < wanted)
			exceed("filesystem_policy", "the sandbox may %s %s",
			       wanted == RIGHT_WRITE ? "write" : "read", paths.items[i]);
}

static void prove_files(struct prover *p, const struct policy_sandbox *own,
			const struct policy_sandbox *boundary)
{
	if (own->include_workdir && !boundary->include_workdir)
		exceed("filesystem_policy", "the sandbox may write its working directory");
	if (!own->has_filesystem_policy && boundary->has_filesystem_policy)
		exceed("filesystem_policy",
		       "the sandbox may read /opt and the tools on PATH, as it has no `filesystem_policy`");
	prove_paths(p, own, boundary, own->read_write, RIGHT_WRITE);
	prove_paths(p, own, boundary, own->read_only, RIGHT_READ);
	prove_paths(p, own, boundary, boundary->read_only, RIGHT_WRITE);
	for (size_t i = 0; own->include_workdir && i < boundary->read_only.count; i++) {
		const char *path = boundary->read_only.items[i];
		if (boundary->include_workdir && right_to(boundary, path) == RIGHT_READ &&
		    right_to(own, path) != RIGHT_WRITE && nearest(own->read_only, path) &&
		    may_lie_in_workdir(path))
			exceed("filesystem_policy",
			       "the sandbox may write %s, if it starts in the directory above", path);
	}
}

/* Another id may own other files. `sandbox` owns none that the caller does not. */
static void prove_identity(struct prover *p, const char *kind, const char *own, const char *boundary)
{
	if (!own && boundary)
		exceed("process", "the sandbox runs as the caller's %s, which may be root", kind);
	else if (own && strtoul(own, NULL, 10) != (boundary ? strtoul(boundary, NULL, 10) : 0))
		exceed("process", "the sandbox runs as the %s %s", kind, own);
}

void prove_sandbox(struct prover *p)
{
	struct policy_sandbox own, boundary;
	if (!prover_check(p, policy_read_sections(p->own.policy, &p->arena, &own) &&
				     policy_read_sections(p->boundary.policy, &p->arena, &boundary)))
		return;
	prove_files(p, &own, &boundary);
	if (boundary.landlock_required && !own.landlock_required)
		exceed("landlock", "the sandbox may start without Landlock");
	prove_identity(p, "user", own.run_as_user, boundary.run_as_user);
	prove_identity(p, "group", own.run_as_group, boundary.run_as_group);
}
