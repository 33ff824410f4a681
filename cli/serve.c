/* `postern serve`. This process becomes the proxy and confines itself. Before that it starts the porter,
 * which reads files for it and ends with it. */
#include "cli/commands.h"
#include "cli/serve_key.h"
#include "cli/serve_porter.h"
#include "cli/serve_remote.h"
#include "credstore/secret.h"
#include "credstore/store.h"
#include "proxy/rendezvous.h"
#include "proxy/server.h"
#include "sandbox-setup/streams.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#define DEFAULT_METRICS "127.0.0.1:9464"

static struct audit_log *open_log(struct serve_config *file, struct error *err)
{
	const struct audit_log_options options = {
		.path = serve_config_log_path(file),
		.rotate_size = file->rotate_size,
		.keep_size = file->keep_size,
		.may_reopen = true,
	};
	return file->log.len ? audit_log_open(&options, err) : audit_log_open_default(err);
}

static bool listen_for_peers(const char *path, struct server_config *config, struct error *err)
{
	AUTO(freep) char *folder = strdup(path);
	if (folder)
		mkdir(dirname(folder), 0755);
	if ((config->listeners[0] = rendezvous_listen(path, err)) < 0)
		return err->number == EADDRINUSE
			       ? error_invalid(err, "%s is in use: is another proxy running?", path)
			       : false;
	return (config->listeners[1] = rendezvous_announce(err)) >= 0;
}

/* Connected now, as a confined process could not. */
static int connect_to_systemd(void)
{
	const char *address = getenv("NOTIFY_SOCKET");
	struct error err;
	int socket = address && *address ? rendezvous_connect_systemd(address, &err) : -1;
	if (address && *address && socket < 0)
		report("%s", err.cause);
	return socket;
}

static bool serve(struct serve_config *file, struct server_config *config, struct error *err)
{
	const char *socket = file->socket.len ? serve_config_path(file, file->socket) : DEFAULT_DAEMON_SOCKET;
	config->worker_count = file->workers ? (size_t)file->workers : workforce_processors();
	config->metrics_is_optional = !file->metrics.len;
	if (!slice_equal(file->metrics, SLICE("off")))
		config->metrics = file->metrics.len ? (const char *)file->metrics.at : DEFAULT_METRICS;
	/* The porter starts before the key is read, so that it never holds it. */
	if (!listen_for_peers(socket, config, err) || !serve_porter_start(file, socket, config, err) ||
	    !serve_key_load(file, config->key, err) || !(config->log = open_log(file, err)))
		return false;
	AUTO(fd_closep) int listener = -1;
	if (!serve_remote_listen(file, &listener, err))
		return false;
	config->remote_listener = listener < 0 ? NULL : &listener;
	secret_wipe_variable(STORE_PASSPHRASE_VARIABLE);
	/* As a container's first process, it inherits those that send notices. */
	if (getpid() == 1)
		signal(SIGCHLD, SIG_IGN);
	config->notify = connect_to_systemd();
	config->socket_path = socket;
	return server_run(config, err);
}

static int print_usage(FILE *to, int status)
{
	fputs("usage: postern serve --config FILE [--check]\n\n"
	      "Runs one proxy for the sandboxes of `postern run --daemon SOCKET`. SIGHUP reads FILE again "
	      "and\n"
	      "reopens the log; SIGTERM lets what is under way finish. --check only reads the files.\n",
	      to);
	return status;
}

int command_serve(int argc, char **argv)
{
	const char *path = NULL;
	bool only_checks = false;
	for (int i = 1; i < argc; i++) {
		if (command_is_help(argv[i]))
			return print_usage(stdout, EXIT_SUCCESS);
		if (strcmp(argv[i], "--check") == 0)
			only_checks = true;
		else if (!command_option(argv, &i, "--config", &path))
			return print_usage(stderr, EXIT_USAGE);
	}
	if (!path)
		return print_usage(stderr, EXIT_USAGE);

	streams_fill();
	AUTO(serve_config_free) struct serve_config file;
	struct server_config config = {
		.listeners = { -1, -1 }, .launcher = -1, .porter = -1, .grants = -1, .news = -1, .notify = -1
	};
	struct error err;
	bool ok =
		serve_config_load(&file, path, &err) &&
		(only_checks ? serve_porter_start(&file, NULL, &config, &err) : serve(&file, &config, &err));
	if (!ok)
		report("%s", err.cause);
	explicit_bzero(config.key, sizeof config.key);
	json_decref(config.settings);
	json_decref(config.approvals);
	audit_log_free(config.log);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
