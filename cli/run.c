/* The launcher: the process that the caller waits on. It alone, besides the proxy, holds the secrets. */
#include "cli/commands.h"
#include "cli/run_options.h"
#include "proxy/client.h"
#include "sandbox-setup/streams.h"

#include <sys/prctl.h>

static bool settle_policy(struct run_options *options, struct error *err)
{
	struct policy_bundle *bundle = options->bundle;
	if (!wallet_gather(options->wallet, bundle, err) || !policy_bundle_finish(bundle, true, err) ||
	    !wallet_check(options->wallet, bundle, err))
		return false;
	struct policy_strings warnings = policy_bundle_warnings(bundle);
	for (size_t i = 0; i < warnings.count; i++)
		report("%s", warnings.items[i]);
	const struct policy_sandbox *policy = policy_bundle_sandbox(bundle);
	options->request.policy = policy;
	options->supervision.binaries = policy->binaries.items;
	options->supervision.binary_count = policy->binaries.count;
	return true;
}

static bool open_on_proxy(const struct run_options *options, struct proxy_client *proxy,
			  struct sandbox_grant *grant, struct error *err)
{
	json_auto_t *policy = policy_bundle_export(options->bundle);
	AUTO(wallet_order_freep) json_t *credentials = NULL;
	if (!policy)
		return error_memory(err);
	if (!wallet_export(options->wallet, &credentials, err))
		return false;
	struct sandbox_order order = {
		.name = options->request.name,
		.policy = policy,
		.credentials = credentials,
		.broker_socket = wallet_broker_socket(options->wallet),
	};
	return proxy_client_open(proxy, &order, grant, err);
}

static bool start(const struct run_options *options, struct proxy_client *proxy, struct sandbox *sandbox,
		  struct error *err)
{
	/* No core file of the secrets. Any earlier, and init's id maps could not have been written. */
	prctl(PR_SET_DUMPABLE, 0);
	struct sandbox_grant grant;
	if (!open_on_proxy(options, proxy, &grant, err))
		return false;
	AUTO(fd_closep) int handoff = grant.handoff_socket;
	return sandbox_start(sandbox, grant.ca_pem, grant.environment, handoff, err);
}

static bool run(struct run_options *options, struct job *job, int *status, struct error *err)
{
	if (!settle_policy(options, err))
		return false;
	/* The proxy and init get ready side by side. The log exists from here on, so it can be hidden. */
	struct proxy_options proxy_options = { .log_path = options->request.log,
					       .upstream_ca = options->upstream_ca };
	AUTO(proxy_client_freep) struct proxy_client *proxy = proxy_client_embed(&proxy_options, err);
	if (!proxy)
		return false;
	AUTO(sandbox_freep)
	struct sandbox *sandbox = sandbox_create(&options->request, options->supervision, job, err);
	if (!sandbox || !start(options, proxy, sandbox, err))
		return false;

	bool proxy_lost = !sandbox_wait(sandbox, proxy_client_fd(proxy));
	if (proxy_lost) {
		report("the proxy was lost: the command goes on, but nothing more leaves the sandbox");
		sandbox_wait(sandbox, -1);
	}
	*status = sandbox_finish(sandbox);
	return proxy_lost || proxy_client_close(proxy, err);
}

int command_run(UNUSED int argc, char **argv)
{
	streams_fill();
	AUTO(job_close) struct job job;
	job_open(&job);
	AUTO(run_options_free) struct run_options options;
	struct error err;
	int status = EXIT_NOT_STARTED;
	bool parsed = run_options_parse(&options, argv, &err);
	if (parsed && options.help) {
		run_options_print_help();
		return EXIT_SUCCESS;
	}
	if (!parsed || !run(&options, &job, &status, &err))
		report("%s", err.cause);
	return status;
}
