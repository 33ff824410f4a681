/* The launcher: the process that the caller waits on. It alone, besides the proxy, holds the secrets. */
#include "cli/commands.h"
#include "cli/inner_sandbox.h"
#include "cli/run_options.h"
#include "cli/serve_files.h"
#include "proxy/client.h"
#include "sandbox-setup/streams.h"

#include <limits.h>
#include <sys/prctl.h>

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
	return list_secret_files(options, err);
}

static bool open_on_proxy(struct run_options *options, struct proxy_client *proxy,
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

/* The commands of credentials and of notices run outside, at times that the workload can choose. */
static bool narrow_path(const struct run_options *options, struct sandbox *sandbox, struct error *err)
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
		    slice_to_string(entry, directory, sizeof directory) &&
		    !sandbox_can_steer(sandbox, directory))
			buffer_printf(&path, "%s%s", kept++ ? ":" : "", directory);
		else if (has_broker && !wallet_drop_from_path(options->wallet, kept, err))
			return false;
	}
	const char *text = buffer_string(&path);
	return (text && setenv("PATH", text, 1) == 0) || error_memory(err);
}

static bool start(struct run_options *options, struct proxy_client *proxy, struct sandbox *sandbox,
		  struct error *err)
{
	/* No core file of the secrets. Any earlier, and init's id maps could not have been written. */
	prctl(PR_SET_DUMPABLE, 0);
	struct sandbox_grant grant;
	if (!narrow_path(options, sandbox, err) || !open_on_proxy(options, proxy, &grant, err))
		return false;
	AUTO(fd_closep) int handoff = grant.handoff_socket;
	return sandbox_start(sandbox, grant.ca_pem, grant.environment, handoff, err);
}

/* Before the policy is settled, as the credentials that it grants come with rules. */
static struct proxy_client *reach_daemon(struct run_options *options, struct error *err)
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

/* Until the workload ends. False if it was ended for want of a proxy. */
static bool stand_by(struct sandbox *sandbox, struct proxy_client *proxy)
{
	enum proxy_wish wish = PROXY_RUN;
	while (wish != PROXY_ABANDON && !sandbox_wait(sandbox, proxy_client_fd(proxy))) {
		wish = proxy_client_attend(proxy);
		if (wish == PROXY_STOP)
			sandbox_stop(sandbox);
		else
			sandbox_freeze(sandbox, wish != PROXY_RUN);
		proxy_client_confirm(proxy);
	}
	proxy_client_stop_waiting(proxy);
	return wish != PROXY_ABANDON;
}

static bool run(struct run_options *options, struct job *job, int *status, struct error *err)
{
	AUTO(proxy_client_freep) struct proxy_client *proxy = NULL;
	if ((options->daemon && !(proxy = reach_daemon(options, err))) || !settle_policy(options, err))
		return false;
	inner_sandbox_warn(options);
	/* The proxy and init get ready side by side. The log exists from here on, so it can be hidden. */
	options->proxy.log_path = options->request.log;
	if ((!proxy && !(proxy = proxy_client_embed(&options->proxy, err))) ||
	    !serve_files_shield(options, proxy_client_files(proxy), err))
		return false;
	options->supervision.sentinel.is_required |= proxy_client_requires_sentinel(proxy);
	AUTO(sandbox_freep)
	struct sandbox *sandbox = sandbox_create(&options->request, options->supervision, job, err);
	if (!sandbox || !start(options, proxy, sandbox, err))
		return false;

	bool has_ended = stand_by(sandbox, proxy);
	*status = sandbox_finish(sandbox);
	if (!has_ended)
		*status = EXIT_NOT_STARTED;
	if (!proxy_client_close(proxy, err))
		return false;
	bool is_finished = clerk_finish(&options->clerk, err);
	if (!is_finished && !*status)
		*status = EXIT_NOT_STARTED;
	return is_finished;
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
