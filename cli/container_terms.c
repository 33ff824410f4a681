#include "cli/container_terms.h"

#include "audit/lineage_store.h"
#include "cli/run_remote.h"
#include "common/file.h"
#include "container/keeper.h"
#include "container/rootfs.h"
#include "container/volumes.h"

#include <pwd.h>
#include <sys/stat.h>

#define EXPOSED \
	"holds a real secret, which the container would see; it gets a placeholder without being given " \
	"anything"

static bool are_absolute(struct policy_strings paths, const char *option, struct error *err)
{
	for (size_t i = 0; i < paths.count; i++)
		if (*paths.items[i] != '/')
			return error_invalid(err, "%s takes an absolute path in the container, not `%s`",
					     option, paths.items[i]);
	return true;
}

bool container_terms_check_command(const struct run_options *options, struct error *err)
{
	const struct sandbox_request *request = &options->request;
	for (const char *const *word = request->command; *word; word++)
		if (wallet_is_exposed_by(options->wallet, slice_of_string(*word)))
			return error_invalid(err, "the command " EXPOSED);
	for (size_t i = 0; i < request->variables.count; i++)
		if (wallet_is_exposed_by(options->wallet, slice_of_string(request->variables.items[i])))
			return error_invalid(err, "--env " EXPOSED);
	/* An engine can be told to pass on any variable, as a copy under another name would be. */
	for (char **variable = environ; *variable;) {
		AUTO(freep)
		char *name = wallet_is_exposed_by(options->wallet, slice_of_string(*variable))
				     ? strndup(*variable, strcspn(*variable, "="))
				     : NULL;
		variable = name && getenv(name) && unsetenv(name) == 0 ? environ : variable + 1;
	}
	return are_absolute(request->read, "--read", err) && are_absolute(request->write, "--write", err);
}

static bool check_process(const struct run_options *options, const json_t *process, struct error *err)
{
	const struct policy_sandbox *policy = options->request.policy;
	const char *const lists[] = { "env", "args" };
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		JSON_EACH (text, json_object_get(process, lists[i]))
			if (wallet_is_exposed_by(options->wallet, slice_of_string(json_string_value(text))))
				return error_invalid(err, "its configuration " EXPOSED);
	if (policy->landlock_required)
		return error_invalid(err, "the policy requires Landlock, which a container does not get");
	const struct {
		const char *key, *wanted, *field;
	} ids[] = { { "uid", policy->run_as_user, "run_as_user" },
		    { "gid", policy->run_as_group, "run_as_group" } };
	for (size_t i = 0; i < COUNT_OF(ids); i++) {
		uint64_t id = spec_number(json_object_get(json_object_get(process, "user"), ids[i].key)),
			 wanted;
		if (ids[i].wanted &&
		    (slice_to_uint(slice_of_string(ids[i].wanted), UINT32_MAX, &wanted) ? id != wanted
											: id == 0))
			return error_invalid(
				err, "the policy's %s is %s, but its %s is %u: give the engine --user",
				ids[i].field, ids[i].wanted, ids[i].key, (unsigned)id);
	}
	return true;
}

static bool can_steer(void *config, const char *path)
{
	return volumes_can_steer(config, path);
}

bool container_terms_settle(struct run_options *options, json_t *config, int root, struct error *err)
{
	policy_bundle_set_root(options->bundle, rootfs_follow, root);
	if (!launcher_settle_policy(options, err) || !run_remote_check_view(options, err))
		return false;
	if (options->request.policy->has_filesystem_policy)
		report("filesystem_policy says only where the image is writable; all of it can be read, and "
		       "volumes are as they are mounted");
	for (size_t i = 0; i < options->request.write.count; i++)
		if (options->supervision.binary_count && strcmp(options->request.write.items[i], "/") == 0)
			report("with --write /, the container can change the libraries of %s, and so use its "
			       "rights",
			       options->supervision.binaries[0]);
	return check_process(options, json_object_get(config, "process"), err) &&
	       launcher_narrow_path(options, can_steer, config, err);
}

static void add_strings(struct spec *terms, const char *key, struct policy_strings strings)
{
	json_t *list = spec_array(terms, terms->json, key);
	for (size_t i = 0; i < strings.count; i++)
		spec_append(terms, list, json_string(strings.items[i]));
}

/* The runtime has another working directory. */
static void add_host_path(struct spec *terms, const char *key, const char *path, const char *below)
{
	char here[PATH_MAX] = "";
	if (!path || !*path)
		return;
	terms->failed |= *path != '/' && !getcwd(here, sizeof here);
	spec_append(terms, spec_array(terms, terms->json, key),
		    json_sprintf("%s%s%s%s", here, *here ? "/" : "", path, below));
}

static void add_host_paths(struct spec *terms, const char *key, struct policy_strings paths)
{
	for (size_t i = 0; i < paths.count; i++)
		add_host_path(terms, key, paths.items[i], "");
}

static void add_own_files(const struct run_options *options, struct spec *terms)
{
	const struct sandbox_request *request = &options->request;
	const struct passwd *user = getpwuid(geteuid());
	AUTO(freep) char *lineages = request->log ? lineage_store_path(request->log) : NULL;
	AUTO(freep) char *self = realpath("/proc/self/exe", NULL);
	add_host_path(terms, "hidden", getenv("POSTERN_HOME"), "");
	add_host_path(terms, "hidden", getenv("XDG_STATE_HOME"), FILE_STATE_BELOW_XDG);
	add_host_path(terms, "hidden", getenv("HOME"), FILE_STATE_BELOW_HOME);
	add_host_path(terms, "hidden", user ? user->pw_dir : NULL, FILE_STATE_BELOW_HOME);
	add_host_path(terms, "hidden", options->daemon, "");
	struct stat log;
	if (request->log && stat(request->log, &log) == 0 && S_ISREG(log.st_mode))
		add_host_path(terms, "hidden", request->log, "");
	add_host_path(terms, "hidden", lineages, "");
	add_host_paths(terms, "hidden", request->hidden);
	add_host_paths(terms, "hidden", request->secret_files);
	add_host_paths(terms, "inputs", request->inputs);
	/* The engine runs it again, outside, for each later step. */
	add_host_path(terms, "inputs", self, "");
}

bool container_terms_write(const struct run_options *options, struct spec *terms, struct error *err)
{
	const struct policy_sandbox *policy = options->request.policy;
	add_own_files(options, terms);
	add_strings(terms, "read", options->request.read);
	add_strings(terms, "write", options->request.write);
	if (policy->has_filesystem_policy) {
		add_strings(terms, "only_listed",
			    (struct policy_strings){ (const char *[]){ "/tmp", "/var/tmp" }, 2 });
		add_strings(terms, "only_listed", policy->read_write);
	}
	spec_set(terms, terms->json, "workdir", json_boolean(policy->include_workdir));
	spec_set(terms, terms->json, "supervision", keeper_describe(&options->supervision));
	return !terms->failed ||
	       error_invalid(err, "the paths that Postern is given for a container must be UTF-8");
}
