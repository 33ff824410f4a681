#include "cli/run_remote.h"

#include "cli/fence.h"
#include "conf/json.h"
#include "proxy/control.h"
#include "proxy/remote_address.h"

bool run_remote_take_target(struct run_options *options, const char *target, struct error *err)
{
	return remote_target_parse(target, &(struct remote_target){ 0 })
		       ? run_options_append(options, &options->remote.targets, target, err)
		       : error_invalid(err, "--remote takes HOST:PORT or vsock:CID:PORT, not `%s`", target);
}

bool run_remote_take_certificate(struct run_options *options, const char *path, struct error *err)
{
	options->remote.files.certificate = path;
	return run_options_append(options, &options->request.inputs, path, err);
}

bool run_remote_take_key(struct run_options *options, const char *path, struct error *err)
{
	options->remote.files.key = path;
	return run_options_append(options, &options->request.secret_files, path, err);
}

bool run_remote_take_authorities(struct run_options *options, const char *path, struct error *err)
{
	options->remote.files.authorities = path;
	return run_options_append(options, &options->request.inputs, path, err);
}

bool run_remote_take_name(struct run_options *options, const char *name, UNUSED struct error *err)
{
	options->remote.server_name = name;
	return true;
}

bool run_remote_admits(const struct run_options *options, const char *option, struct error *err)
{
	static const char *const left_to_proxy[] = {
		"--policy",      "--allow",          "--preset",    "--secret",   "--provider",
		"--ask",         "--learn",          "--proposals", "--boundary", "--log",
		"--upstream-ca", "--upstream-proxy", "--daemon",    "--review",
	};
	if (!options->remote.targets.count)
		return (!slice_starts_with(slice_of_string(option), SLICE("--remote-")) &&
			strcmp(option, "--fence") != 0) ||
		       error_invalid(err, "%s needs --remote", option);
	for (size_t i = 0; i < COUNT_OF(left_to_proxy); i++)
		if (strcmp(option, left_to_proxy[i]) == 0)
			return error_invalid(
				err, "%s does not go with --remote, where the proxy's configuration decides",
				option);
	return true;
}

static bool check_options(const struct remote_options *remote, struct error *err)
{
	if (!remote->files.certificate || !remote->files.key || !remote->files.authorities)
		return error_invalid(err, "--remote needs --remote-cert, --remote-key and --remote-ca");
	for (size_t i = 0; i < remote->targets.count && !remote->server_name; i++) {
		struct remote_target target;
		if (remote_target_parse(remote->targets.items[i], &target) && !*target.host)
			return error_invalid(
				err, "vsock has no host names, so give the proxy's with --remote-name");
	}
	return true;
}

/* These borrow from the proxy's client. As with `--preset`, the user's own variables win. */
static bool furnish(struct run_options *options, const json_t *furnishings, struct error *err)
{
	struct sandbox_request *request = &options->request;
	struct policy_strings own = request->variables;
	size_t index;
	const json_t *item;
	request->variables = (struct policy_strings){ 0 };
	json_array_foreach (json_object_get(furnishings, "variables"), index, item)
		if (json_is_string(item) &&
		    !run_options_append(options, &request->variables, json_string_value(item), err))
			return false;
	for (size_t i = 0; i < own.count; i++)
		if (!run_options_append(options, &request->variables, own.items[i], err))
			return false;
	json_array_foreach (json_object_get(furnishings, "files"), index, item) {
		struct sandbox_file *file = arena_alloc(&options->arena, sizeof *file);
		if (!file)
			return error_memory(err);
		*file = (struct sandbox_file){ request->files, json_text_at(item, "path"),
					       json_member(item, "content") };
		request->files = file;
	}
	return true;
}

struct proxy_client *run_remote_reach(struct run_options *options, struct error *err)
{
	if (!check_options(&options->remote, err) ||
	    (options->checks_fence && !fence_await(&options->remote, options->fence_seconds, err)))
		return NULL;
	AUTO(proxy_client_freep)
	struct proxy_client *proxy =
		proxy_client_dial(&options->remote, options->reconnect_seconds, options->bundle, err);
	return proxy && furnish(options, proxy_client_furnishings(proxy), err) ? MOVE(proxy) : NULL;
}

bool run_remote_check_view(const struct run_options *options, struct error *err)
{
	const struct sandbox_request *request = &options->request;
	return !options->remote.targets.count || !request->policy->has_filesystem_policy ||
	       !(request->read.count || request->write.count) ||
	       error_invalid(err, "--read and --write cannot add to the remote proxy's filesystem_policy");
}
