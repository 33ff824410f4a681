#include "cli/serve_children.h"

#include "cli/policy.h"
#include "common/ip.h"
#include "proxy/control.h"
#include "proxy/explicit.h"
#include "sandbox-setup/streams.h"

#include <openssl/sha.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { SHORTEST_PASSWORD = 16 };

/* Signals meant for the proxy often go to its whole group. */
static void become_child(const char *name, pid_t parent, int kept)
{
	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	streams_release();
	streams_close_others(&kept, 1);
}

static json_t *read_settings(const char *config_path)
{
	AUTO(serve_config_free) struct serve_config config;
	struct error err;
	json_t *settings =
		serve_config_load(&config, config_path, &err) ? serve_config_settings(&config, &err) : NULL;
	return settings ? json_pack("{ss so}", "type", "settings", "settings", settings)
			: control_error(&err);
}

static _Noreturn void run_porter(int socket, const char *config_path)
{
	for (;;) {
		struct error err;
		AUTO(packet_fds_close) struct packet_fds fds = { 0 };
		json_auto_t *request = control_receive(socket, &fds, &err);
		if (!request || !control_send(socket, read_settings(config_path), NULL, &err))
			_exit(EXIT_SUCCESS);
	}
}

int serve_start_porter(const char *config_path, struct error *err)
{
	int pair[2] = { -1, -1 };
	pid_t parent = getpid();
	pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0 ? fork() : -1;
	if (child == 0) {
		become_child("postern-porter", parent, pair[1]);
		run_porter(pair[1], config_path);
	}
	if (child < 0) {
		error_errno(err, "cannot start the process that reads the configuration");
		fd_closep(&pair[0]);
	}
	fd_closep(&pair[1]);
	return pair[0];
}

static bool load_password(struct serve_config *config, const struct serve_client *entry,
			  struct explicit_client *client, struct error *err)
{
	AUTO(buffer_free) struct buffer password = buffer_for_secrets(4 * KIB);
	if (!serve_config_password(config, entry->password_file, &password, err))
		return false;
	if (buffer_len(&password) < SHORTEST_PASSWORD)
		return conf_error(err, conf_at(entry->node, "password_file"),
				  "the password is shorter than %d characters", SHORTEST_PASSWORD);
	return SHA256(buffer_slice(&password).at, buffer_len(&password), client->password_digest) ||
	       error_memory(err);
}

static bool load_client(struct serve_config *config, const struct serve_client *entry,
			struct explicit_client *client, struct error *err)
{
	if (!(client->bundle = policy_bundle_new()) || !(client->wallet = wallet_new()))
		return error_memory(err);
	CONF_EACH (struct slice, provider, entry->providers)
		if (!wallet_add_provider(client->wallet, provider->len ? (const char *)provider->at : "",
					 err))
			return false;
	if (!load_password(config, entry, client, err) ||
	    !policy_bundle_add_file(client->bundle, serve_config_path(config, entry->policy), err) ||
	    !wallet_gather(client->wallet, client->bundle, err) ||
	    !policy_bundle_finish(client->bundle, false, err) ||
	    !wallet_check(client->wallet, client->bundle, err))
		return false;
	command_policy_report_warnings(client->bundle);
	return true;
}

static int listen_for_clients(const struct serve_explicit *section, struct error *err)
{
	struct sockaddr_storage address;
	socklen_t size = ip_parse_listener((const char *)section->listen.at, &address);
	if (!size) {
		conf_error(err, conf_at(section->node, "listen"), "`listen` must be PORT or IP:PORT");
		return -1;
	}
	AUTO(fd_closep) int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
	    bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0) {
		error_errno(err, "cannot listen on %s", section->listen.at);
		return -1;
	}
	return fd_move(&fd);
}

/* Tells `parent_socket` whether the files and the port are in order; the proxy starts only then. */
static void run_explicit(struct serve_config *config, const char *socket_path, int parent_socket,
			 struct error *err)
{
	const struct conf_map *entries = &config->explicit_proxy.clients;
	struct explicit_client *clients = arena_array(&config->arena, entries->count, sizeof *clients);
	bool is_loaded = clients || error_memory(err);
	for (size_t i = 0; is_loaded && i < entries->count; i++) {
		clients[i].name = (const char *)entries->keys[i]->text.at;
		is_loaded = load_client(config, (const struct serve_client *)entries->items + i, &clients[i],
					err);
	}
	int listener = is_loaded ? listen_for_clients(&config->explicit_proxy, err) : -1;
	json_t *outcome = listener >= 0 ? json_pack("{ss}", "type", "ready") : control_error(err);
	if (!control_send(parent_socket, outcome, NULL, err) || listener < 0)
		return;
	if (!explicit_open(clients, entries->count, socket_path, err) ||
	    !explicit_serve(listener, clients, entries->count, err))
		report("%s", err->cause);
}

bool serve_start_explicit(struct serve_config *config, const char *socket_path, struct error *err)
{
	if (!config->explicit_proxy.listen.len)
		return true;
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		return error_errno(err, "cannot start the explicit proxy");
	AUTO(fd_closep) int ours = pair[0];
	pid_t parent = getpid(), child = fork();
	if (child == 0) {
		become_child("postern-front", parent, pair[1]);
		run_explicit(config, socket_path, pair[1], err);
		_exit(EXIT_FAILURE);
	}
	close(pair[1]);
	if (child < 0)
		return error_errno(err, "cannot start the explicit proxy");
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_auto_t *outcome = control_await(ours, &fds, err);
	return outcome;
}
