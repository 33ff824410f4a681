/* The launcher of a container. It holds the policy and the secrets as `postern run` does, but an engine makes
 * the enclosure, and asks for Postern's part in it through container/runtime.h. */
#include "cli/commands.h"
#include "cli/container_terms.h"
#include "cli/run_remote.h"
#include "cli/serve_files.h"
#include "container/runtime.h"
#include "proxy/control.h"
#include "proxy/rendezvous.h"
#include "sandbox-setup/streams.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

struct launch {
	struct run_options *options;
	struct proxy_client *proxy;
	struct berth berth;
	struct engine engine;
	int signals, arrivals, root_requests;
	int keeper; /* at first, the runtime */
	bool is_open, has_run, has_failed;
	enum proxy_wish wish;
	/* While the container runs: its pidfd and its root, and its id. */
	struct packet_fds container;
	json_t *running;
};

enum { CONTAINER_INIT, CONTAINER_ROOT };

static void launch_free(struct launch *launch)
{
	int *fds[] = { &launch->signals, &launch->arrivals, &launch->root_requests, &launch->keeper };
	for (size_t i = 0; i < COUNT_OF(fds); i++)
		fd_closep(fds[i]);
	packet_fds_close(&launch->container);
	json_decref(launch->running);
	berth_close(&launch->berth);
	proxy_client_free(launch->proxy);
}

static void fail(struct launch *launch, const char *cause)
{
	report("the container is %s: %s", launch->has_run ? "ended" : "refused", cause);
	launch->has_failed = true;
}

static bool give_terms(struct launch *launch, struct error *err)
{
	AUTO(packet_fds_close) struct packet_fds root = { 0 };
	json_auto_t *request = control_await(launch->keeper, &root, err);
	json_t *config = json_object_get(request, "config");
	struct sandbox_grant grant;
	if (!request || !(root.count || error_invalid(err, "the runtime sent no root")) ||
	    !container_terms_settle(launch->options, config, root.fd[0], err) ||
	    !launcher_open_on_proxy(launch->options, launch->proxy, &grant, err))
		return false;
	launch->is_open = true;
	AUTO(fd_closep) int handoff = grant.handoff_socket;
	AUTO(spec_free)
	struct spec terms = { json_pack("{ss sb}", "type", "terms", "adds_network",
					launch->engine.kind == ENGINE_RUNC),
			      false };
	return (launch->root_requests =
			rendezvous_listen(berth_file(launch->berth.path.text, BERTH_ROOT).text, err)) >= 0 &&
	       container_terms_write(launch->options, &terms, err) &&
	       furnishing_make(&launch->berth, root.fd[0], json_object_get(config, "process"),
			       &launch->options->request, &grant, &terms, err) &&
	       control_send(launch->keeper, MOVE(terms.json), &(struct packet_fds){ { handoff }, 1 }, err);
}

/* A launcher serves one container, once. */
static void welcome_runtime(struct launch *launch)
{
	struct error err;
	launch->keeper = accept4(launch->arrivals, NULL, NULL, SOCK_CLOEXEC);
	fd_closep(&launch->arrivals);
	if (give_terms(launch, &err))
		return;
	fail(launch, err.cause);
	fd_closep(&launch->keeper);
}

/* Only the user and root can reach the berth. Nobody can be told of a failure. */
static bool lend_root(const struct launch *launch)
{
	struct error ignored;
	AUTO(fd_closep) int asker = accept4(launch->root_requests, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	return launch->container.count &&
	       control_send(asker, json_pack("{ss}", "type", "root"),
			    &(struct packet_fds){ { launch->container.fd[CONTAINER_ROOT] }, 1 }, &ignored);
}

/* The keeper's `noted` confirms it to the proxy. */
static void pass_on(struct launch *launch, enum proxy_wish wish)
{
	struct error ignored;
	if (wish == PROXY_ABANDON)
		launch->has_failed = true;
	if (wish == launch->wish ||
	    !control_send(launch->keeper,
			  json_pack("{ss sb sb}", "type", "state", "frozen", wish == PROXY_FREEZE, "stop",
				    wish == PROXY_STOP || wish == PROXY_ABANDON),
			  NULL, &ignored))
		proxy_client_confirm(launch->proxy);
	launch->wish = wish;
}

static void part_with_keeper(struct launch *launch)
{
	proxy_client_stop_waiting(launch->proxy);
	/* It closes the socket once the supervisor has handed over the rest. */
	shutdown(launch->keeper, SHUT_WR);
	for (char ignored; recv(launch->keeper, &ignored, sizeof ignored, 0) > 0;)
		continue;
	fd_closep(&launch->keeper);
	fd_closep(&launch->root_requests);
	packet_fds_close(&launch->container);
}

static void lose_keeper(struct launch *launch)
{
	if (!launch->container.count)
		return;
	fail(launch, "its supervisor was lost");
	if (syscall(SYS_pidfd_send_signal, launch->container.fd[CONTAINER_INIT], SIGKILL, NULL, 0) != 0 &&
	    errno == EPERM)
		engine_kill_container(&launch->engine, json_text_at(launch->running, "id"));
}

static void hear_keeper(struct launch *launch)
{
	struct error err;
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_auto_t *message = control_receive(launch->keeper, &fds, &err);
	if (!message)
		lose_keeper(launch);
	if (!message || control_is(message, "ended")) {
		part_with_keeper(launch);
	} else if (control_is(message, "noted")) {
		proxy_client_confirm(launch->proxy);
	} else if (control_is(message, "error")) {
		fail(launch, json_text_at(message, "cause"));
	} else if (control_is(message, "notice")) {
		report("%s", json_text_at(message, "text"));
	} else if (control_is(message, "running") && fds.count == 2 && !launch->has_run) {
		launch->has_run = true;
		launch->running = MOVE(message);
		launch->container = fds;
		fds.count = 0;
	}
}

/* The terminal's signals reach the engine by themselves. One that has detached can be told nothing. */
static void hear_signal(struct launch *launch)
{
	struct signalfd_siginfo info;
	if (read(launch->signals, &info, sizeof info) != sizeof info)
		return;
	if (!launch->engine.pid && info.ssi_signo != SIGUSR1 && info.ssi_signo != SIGUSR2)
		pass_on(launch, PROXY_STOP);
	else if (launch->engine.pid && info.ssi_code != SI_KERNEL)
		kill(launch->engine.pid, (int)info.ssi_signo);
}

/* Until the container has ended, and the engine, which may have the terminal. But `postern stop` is waiting
 * for the container alone. */
static void stand_by(struct launch *launch)
{
	while (launch->keeper >= 0 || (launch->engine.pid && launch->wish != PROXY_STOP)) {
		enum { SIGNALS, ARRIVALS, KEEPER, PROXY, ROOT_REQUESTS, ENGINE_EXIT };
		struct pollfd events[] = {
			[SIGNALS] = { launch->signals, POLLIN, 0 },
			[ARRIVALS] = { launch->arrivals, POLLIN, 0 },
			[KEEPER] = { launch->keeper, POLLIN, 0 },
			[PROXY] = { launch->keeper >= 0 ? proxy_client_fd(launch->proxy) : -1, POLLIN, 0 },
			[ROOT_REQUESTS] = { launch->root_requests, POLLIN, 0 },
			[ENGINE_EXIT] = { launch->engine.pidfd, POLLIN, 0 },
		};
		poll(events, COUNT_OF(events), -1);
		if (events[SIGNALS].revents) {
			hear_signal(launch);
		} else if (events[ARRIVALS].revents) {
			welcome_runtime(launch);
		} else if (events[KEEPER].revents) {
			hear_keeper(launch);
		} else if (events[PROXY].revents) {
			pass_on(launch, proxy_client_attend(launch->proxy));
		} else if (events[ENGINE_EXIT].revents) {
			engine_wait(&launch->engine);
			if (!launch->has_run)
				part_with_keeper(launch);
		} else if (events[ROOT_REQUESTS].revents) {
			lend_root(launch);
		}
	}
}

static bool start_engine(struct launch *launch, struct error *err)
{
	static const int passed_on[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
	sigset_t caught, callers;
	sigemptyset(&caught);
	for (size_t i = 0; i < COUNT_OF(passed_on); i++)
		sigaddset(&caught, passed_on[i]);
	sigprocmask(SIG_BLOCK, &caught, &callers);
	if ((launch->signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
		return error_errno(err, "cannot catch signals");
	if (!berth_open(&launch->berth, err) ||
	    (launch->arrivals =
		     rendezvous_listen(berth_file(launch->berth.path.text, BERTH_LAUNCHER).text, err)) < 0 ||
	    !engine_start(&launch->engine, &launch->berth, &callers, err))
		return false;
	/* A closed standard error must not end the launcher before the log is complete. */
	signal(SIGPIPE, SIG_IGN);
	streams_release();
	return true;
}

static bool prepare(struct launch *launch, struct error *err)
{
	struct run_options *options = launch->options;
	/* runc gives the container the streams themselves. */
	if (!engine_recognise(&launch->engine, options->request.command, err) ||
	    (launch->engine.kind == ENGINE_RUNC && !streams_check(LANDLOCK_ABI_TRUNCATE, err)) ||
	    (options->daemon && !(launch->proxy = launcher_reach_daemon(options, err))) ||
	    (options->remote.targets.count && !(launch->proxy = run_remote_reach(options, err))) ||
	    !wallet_gather(options->wallet, options->bundle, err))
		return false;
	options->proxy.log_path = options->request.log;
	if ((!launch->proxy && !(launch->proxy = proxy_client_embed(&options->proxy, err))) ||
	    !serve_files_shield(options, proxy_client_files(launch->proxy), err))
		return false;
	options->supervision.sentinel.is_required |= proxy_client_requires_sentinel(launch->proxy);
	prctl(PR_SET_DUMPABLE, 0);
	return container_terms_check_command(options, err);
}

static bool run(struct run_options *options, int *status, struct error *err)
{
	AUTO(launch_free)
	struct launch launch = { .options = options,
				 .berth.fd = -1,
				 .signals = -1,
				 .arrivals = -1,
				 .root_requests = -1,
				 .keeper = -1 };
	if (!prepare(&launch, err))
		return false;
	if (!start_engine(&launch, err)) {
		*status = launch.engine.status;
		return false;
	}
	stand_by(&launch);
	int own_status = EXIT_SUCCESS;
	bool is_finished = !launch.is_open || launcher_finish(options, launch.proxy, &own_status, err);
	engine_wait(&launch.engine);
	*status = launch.engine.status ? launch.engine.status : own_status;
	if (!launch.has_run && !*status)
		report("%s started no container under Postern's runtime", options->request.command[0]);
	if (launch.has_failed || (!launch.has_run && *status < EXIT_NOT_STARTED))
		*status = EXIT_NOT_STARTED;
	return is_finished;
}

static void print_help(void)
{
	puts("usage: postern container [OPTION...] [--] podman run [ARGUMENT...]\n"
	     "       postern container [OPTION...] [--] docker run [ARGUMENT...]\n"
	     "       postern container [OPTION...] [--] runc run [ARGUMENT...]\n\n"
	     "Runs a container that reaches no host unless an option allows it. The image needs no change.\n"
	     "--read and --write name paths in the container. Docker needs `postern runtime` set up once.\n");
	run_options_print_table();
	puts("\nThe exit status is the engine's, or 125 if Postern failed or refused the container.");
}

int command_container(UNUSED int argc, char **argv)
{
	streams_fill();
	signal(SIGCHLD, SIG_DFL);
	AUTO(run_options_free) struct run_options options;
	struct error err;
	int status = EXIT_NOT_STARTED;
	bool parsed = run_options_parse(&options, argv, &err);
	if (parsed && options.help) {
		print_help();
		return EXIT_SUCCESS;
	}
	if (!parsed || !run(&options, &status, &err))
		report("%s", err.cause);
	return status;
}

int command_runtime(int argc, char **argv)
{
	if (argc > 1 && !command_is_help(argv[1]))
		return runtime_main(argv + 1);
	fputs("usage: postern runtime [ARGUMENT...]\n\n"
	      "The OCI runtime that engines call for `postern container`. It takes runc's arguments, and\n"
	      "needs runc. For Docker, put this in /etc/docker/daemon.json and reload the engine:\n\n"
	      "    {\"runtimes\": {\"postern\": {\"path\": \"/usr/local/bin/postern\", \"runtimeArgs\": "
	      "[\"runtime\"]}}}\n",
	      argc > 1 ? stdout : stderr);
	return argc > 1 ? EXIT_SUCCESS : EXIT_USAGE;
}
