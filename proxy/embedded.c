#include "proxy/embedded.h"

#include "audit/lineage_store.h"
#include "proxy/rendezvous.h"
#include "proxy/server.h"
#include "sandbox-setup/streams.h"

#include <openssl/rand.h>
#include <sys/prctl.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

enum { MOST_WORKERS = 4 };

static _Noreturn void become_proxy(struct server_config *config)
{
	struct error err;
	const int kept[] = { config->launcher, config->listeners[0], audit_log_fd(config->log),
			     audit_log_directory_fd(config->log),
			     lineage_store_fd(audit_log_lineages(config->log)) };
	setsid();
	prctl(PR_SET_NAME, "postern-proxy");
	/* The workload's pipes and terminal must end when the workload does. */
	streams_release();
	streams_close_others(kept, COUNT_OF(kept));
	bool has_run = RAND_priv_bytes(config->key, sizeof config->key) == 1 && server_run(config, &err);
#ifdef __SANITIZE_ADDRESS__
	__lsan_do_leak_check();
#endif
	_exit(has_run ? EXIT_SUCCESS : EXIT_FAILURE);
}

static json_t *read_settings(const struct proxy_options *options, struct error *err)
{
	AUTO(buffer_free) struct buffer roots = buffer_with_limit(TLS_MAX_ROOTS);
	if (!tls_read_roots(options->upstream_ca, &roots, err))
		return NULL;
	json_t *settings = json_pack("{ss so}", "roots", buffer_string(&roots), "gateways",
				     gateways_from_environment(options->upstream_proxy));
	if (!settings)
		error_memory(err);
	return settings;
}

static struct audit_log *open_log(const char *path, struct error *err)
{
	if (path)
		return audit_log_open(&(struct audit_log_options){ .path = path }, err);
	struct audit_log *log = audit_log_open_default(err);
	if (!log)
		error_prefix(err, "cannot keep the default log (set POSTERN_HOME, or pass --log)");
	return log;
}

pid_t embedded_proxy_start(const struct proxy_options *options, int *control_socket, struct error *err)
{
	json_auto_t *settings = read_settings(options, err);
	AUTO(audit_log_freep) struct audit_log *log = settings ? open_log(options->log_path, err) : NULL;
	AUTO(fd_closep) int listener = log ? rendezvous_announce(err) : -1;
	if (listener < 0)
		return -1;
	int pair[2] = { -1, -1 };
	pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0 ? fork() : -1;
	if (child == 0)
		become_proxy(&(struct server_config){
			.log = log,
			.worker_count = size_min(workforce_processors(), MOST_WORKERS),
			.settings = settings,
			.listeners = { listener, -1 },
			.launcher = pair[1],
			.porter = -1,
			.grants = -1,
			.news = -1,
			.notify = -1,
		});
	if (child < 0)
		error_errno(err, "cannot start the proxy");
	else
		*control_socket = fd_move(&pair[0]);
	fd_closep(&pair[0]);
	fd_closep(&pair[1]);
	return child;
}
