#include "cli/launcher.h"

#include <limits.h>

static bool list_secret_files(struct run_options *options, struct error *err)
{
	struct policy_strings files = wallet_files(options->wallet), *all = &options->request.secret_files;
	bool ok = true;
	for (size_t i = 0; i < files.count; i++)
		ok = ok && run_options_append(options, all, files.items[i], err);
	CONF_EACH (const struct notice_target, target, options->clerk.settings.notices) {
		const char *file = notice_secret_file(target, options->review.settings);
		ok = ok && (!file || run_options_append(options, all, file, err));
	}
	return ok;
}

bool launcher_settle_policy(struct run_options *options, struct error *err)
{
	struct policy_bundle *bundle = options->bundle;
	if (!policy_bundle_finish(bundle, true, err) || !wallet_check(options->wallet, bundle, err))
		return false;
	struct policy_strings warnings = policy_bundle_warnings(bundle);
	for (size_t i = 0; i < warnings.count; i++)
		report("%s", warnings.items[i]);
	const struct policy_sandbox *policy = policy_bundle_sandbox(bundle);
	options->request.policy = policy;

	options->supervision.binaries = policy->binaries.items;
	options->supervision.binary_count = policy->binaries.count;
	return list_secret_files(options, err);
}

bool launcher_open_on_proxy(struct run_options *options, struct proxy_client *proxy,
			    struct sandbox_grant *grant, struct error *err)
{
	json_auto_t *policy = policy_bundle_export(options->bundle);
	if (!policy)
		return error_memory(err);
	const struct sandbox_order order = {
		.name = options->request.name,
		.command = options->request.command[0],
		.labels = options->labels,
		.policy = policy,
		.wallet = options->wallet,
		.quarantines = options->quarantines,
		.requires_sentinel = options->supervision.sentinel.is_required,
		.review = options->clerk.terms,
		.hear = clerk_hear,
		.hear_finding = clerk_hear_finding,
		.listener = &options->clerk,
	};
	return proxy_client_open(proxy, &order, grant, err);
}

bool launcher_narrow_path(const struct run_options *options,
			  bool (*can_steer)(void *workload, const char *path), void *workload,
			  struct error *err)
{
	bool has_broker = wallet_broker_socket(options->wallet) >= 0;
	if (!getenv("PATH") || (!has_broker && !options->clerk.settings.notices.count))
		return true;
	AUTO(buffer_free) struct buffer path = buffer_with_limit(MIB);
	size_t kept = 0;
	for (struct slice rest = slice_of_string(getenv("PATH")), entry; rest.len;) {
		char directory[PATH_MAX];
		slice_cut(&rest, ':', &entry);
		if (slice_starts_with(entry, SLICE("/")) &&
		    slice_to_string(entry, directory, sizeof directory) && !can_steer(workload, directory))
			buffer_printf(&path, "%s%s", kept++ ? ":" : "", directory);
		else if (has_broker && !wallet_drop_from_path(options->wallet, kept, err))
			return false;
	}
	const char *text = buffer_string(&path);
	return (text && setenv("PATH", text, 1) == 0) || error_memory(err);
}

struct proxy_client *launcher_reach_daemon(struct run_options *options, struct error *err)
{
	if (options->request.log || options->proxy.upstream_ca || options->proxy.upstream_proxy)
		report("with --daemon, the proxy's configuration sets the log and the upstream CA and proxy; "
		       "those options are ignored");
	options->request.log = NULL;
	struct proxy_client *proxy = proxy_client_connect(options->daemon, options->reconnect_seconds, err);
	if (proxy)
		wallet_consider_offers(options->wallet, proxy_client_offers(proxy));
	return proxy;
}

bool launcher_finish(struct run_options *options, struct proxy_client *proxy, int *status, struct error *err)
{
	if (!proxy_client_close(proxy, err))
		return false;
	bool is_finished = clerk_finish(&options->clerk, err);
	if (!is_finished && !*status)
		*status = EXIT_NOT_STARTED;
	return is_finished;
}
