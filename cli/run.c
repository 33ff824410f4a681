/* The launcher: the process that the caller waits on. It alone, besides the proxy, holds the secrets. */
#include "cli/commands.h"
#include "cli/inner_sandbox.h"
#include "cli/launcher.h"
#include "cli/run_remote.h"
#include "cli/serve_files.h"
#include "proxy/client.h"
#include "sandbox-setup/streams.h"

#include <sys/prctl.h>

static bool can_steer(void *sandbox, const char *path)
{
	return sandbox_can_steer(sandbox, path);
}

static bool start(struct run_options *options, struct proxy_client *proxy, struct sandbox *sandbox,
		  struct error *err)
{
	/* No core file of the secrets. Any earlier, and init's id maps could not have been written. */
	prctl(PR_SET_DUMPABLE, 0);
	struct sandbox_grant grant;
	if (!launcher_narrow_path(options, can_steer, sandbox, err) ||
	    !launcher_open_on_proxy(options, proxy, &grant, err))
		return false;
	AUTO(fd_closep) int handoff = grant.handoff_socket;
	return sandbox_start(sandbox, grant.ca_pem, grant.environment, handoff, err);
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
	if ((options->daemon && !(proxy = launcher_reach_daemon(options, err))) ||
	    (options->remote.targets.count && !(proxy = run_remote_reach(options, err))) ||
	    !wallet_gather(options->wallet, options->bundle, err) || !launcher_settle_policy(options, err) ||
	    !run_remote_check_view(options, err))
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
	return launcher_finish(options, proxy, status, err);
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
