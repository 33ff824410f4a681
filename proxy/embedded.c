#include "proxy/embedded.h"

#include "common/file.h"
#include "proxy/server.h"
#include "sandbox-setup/proxy_confinement.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#define ROOTS_LIMIT (16 * MIB)

enum { MOST_WORKERS = 4 };

static size_t count_workers(void)
{
	cpu_set_t cpus;
	return sched_getaffinity(0, sizeof cpus, &cpus) == 0
		       ? size_min((size_t)CPU_COUNT(&cpus), MOST_WORKERS)
		       : 1;
}

/* The workload's pipes and terminal must end when the workload does. */
static void drop_descriptors(const struct audit_log *log, int control_socket)
{
	int null = open("/dev/null", O_RDWR);
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	const int kept[] = { control_socket, audit_log_fd(log), audit_log_directory_fd(log) };
	for (unsigned first = STDERR_FILENO + 1;;) {
		unsigned next_kept = ~0U;
		for (size_t i = 0; i < COUNT_OF(kept); i++)
			if ((unsigned)kept[i] >= first && (unsigned)kept[i] < next_kept)
				next_kept = (unsigned)kept[i];
		close_range(first, next_kept - 1, 0);
		if (next_kept == ~0U)
			return;
		first = next_kept + 1;
	}
}

static _Noreturn void become_proxy(const struct server_config *config, int control_socket)
{
	setsid();
	prctl(PR_SET_NAME, "postern-proxy");
	drop_descriptors(config->log, control_socket);
	/* Both must show as failed writes. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	struct rlimit descriptors;
	if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ descriptors.rlim_max, descriptors.rlim_max });

	struct error err;
	if (!proxy_confinement_enter(audit_log_directory_fd(config->log), &err)) {
		report("%s", err.cause);
		_exit(EXIT_FAILURE);
	}
	bool has_run = server_run(config, control_socket);
#ifdef __SANITIZE_ADDRESS__
	__lsan_do_leak_check();
#endif
	_exit(has_run ? EXIT_SUCCESS : EXIT_FAILURE);
}

pid_t embedded_proxy_start(const struct proxy_options *options, int *control_socket, struct error *err)
{
	AUTO(buffer_free) struct buffer roots = buffer_with_limit(ROOTS_LIMIT);
	if (options->upstream_ca && !file_read(options->upstream_ca, &roots, err))
		return -1;
	if (options->upstream_ca && !buffer_len(&roots)) {
		error_invalid(err, "the upstream CA file %s is empty", options->upstream_ca);
		return -1;
	}
	json_auto_t *settings =
		json_pack("{so}", "roots",
			  json_stringn_nocheck((const char *)buffer_slice(&roots).at, buffer_len(&roots)));
	AUTO(audit_log_freep)
	struct audit_log *log =
		options->log_path
			? audit_log_open(&(struct audit_log_options){ .path = options->log_path }, err)
			: audit_log_open_default(err);
	if (!log)
		return -1;
	int pair[2] = { -1, -1 };
	pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0 ? fork() : -1;
	if (child == 0)
		become_proxy(&(struct server_config){ log, settings, count_workers() }, pair[1]);
	if (child < 0)
		error_errno(err, "cannot start the proxy");
	else
		*control_socket = fd_move(&pair[0]);
	fd_closep(&pair[0]);
	fd_closep(&pair[1]);
	return child;
}
