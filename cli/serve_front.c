#include "cli/serve_front.h"

#include "cli/policy.h"
#include "cli/serve_grants.h"
#include "common/text.h"
#include "credstore/secret.h"
#include "credstore/store.h"
#include "proxy/control.h"
#include "proxy/explicit.h"
#include "sandbox-setup/proxy_confinement.h"
#include "sandbox-setup/streams.h"

#include <errno.h>
#include <openssl/sha.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { SHORTEST_PASSWORD = 16 };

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
	    !serve_grants_gather(client->wallet, client->bundle, err) ||
	    !policy_bundle_finish(client->bundle, false, err) ||
	    !wallet_check(client->wallet, client->bundle, err))
		return false;
	command_policy_report_warnings(client->bundle);
	return true;
}

bool serve_front_listen(const struct serve_config *config, int *listener, struct error *err)
{
	const struct serve_explicit *section = &config->explicit_proxy;
	return !section->node || serve_config_listen(section->node, "listen", section->listen, listener, err);
}

static json_t *fingerprint_of(const struct serve_client *entry, const struct explicit_client *client)
{
	AUTO(buffer_free) struct buffer text = buffer_for_secrets(MIB);
	text_add_hex(&text, slice_of(client->password_digest, sizeof client->password_digest));
	CONF_EACH (struct slice, provider, entry->providers)
		buffer_printf(&text, " %.*s", SLICE_ARGS(*provider));
	return json_pack("[s s o]", client->name, buffer_string(&text), policy_bundle_export(client->bundle));
}

static json_t *load_clients(struct serve_config *config, struct explicit_client *clients, struct error *err)
{
	const struct conf_map *entries = &config->explicit_proxy.clients;
	json_auto_t *fingerprint = json_array();
	for (size_t i = 0; i < entries->count; i++) {
		const struct serve_client *entry = (const struct serve_client *)entries->items + i;
		clients[i].name = (const char *)entries->keys[i]->text.at;
		if (!load_client(config, entry, &clients[i], err))
			return NULL;
		if (json_array_append_new(fingerprint, fingerprint_of(entry, &clients[i])) != 0) {
			error_memory(err);
			return NULL;
		}
	}
	return json_pack("{ss sO}", "type", "ready", "fingerprint", fingerprint);
}

/* From here on it reads what strangers send, so it keeps no way to the store. */
static bool confine(const struct explicit_client *clients, size_t count, struct error *err)
{
	secret_wipe_variable(STORE_PASSPHRASE_VARIABLE);
	for (size_t i = 0; i < count; i++)
		fd_closep(&(int){ wallet_broker_socket(clients[i].wallet) });
	return proxy_confinement_enter(-1, err);
}

static void run_front(struct serve_config *config, int listener, const char *socket_path, int parent)
{
	struct error err;
	size_t count = config->explicit_proxy.clients.count;
	struct explicit_client *clients = arena_array(&config->arena, count, sizeof *clients);
	error_memory(&err);
	json_t *ready = clients ? load_clients(config, clients, &err) : NULL;
	if (!control_send(parent, ready ? ready : control_error(&err), NULL, &err) || !ready ||
	    recv(parent, &(char){ 0 }, 1, 0) <= 0)
		return;
	if (!explicit_open(clients, count, socket_path, &err) || !confine(clients, count, &err) ||
	    !explicit_serve(listener, parent, clients, count, &err))
		report("%s", err.cause);
}

bool serve_front_prepare(struct serve_front *front, struct serve_config *config, int listener,
			 const char *socket_path, struct error *err)
{
	int pair[2] = { -1, -1 };
	if (!config->explicit_proxy.clients.count)
		return true;
	pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0 ? fork() : -1;
	if (child == 0) {
		prctl(PR_SET_NAME, "postern-front");
		streams_close_others((const int[]){ pair[1], listener }, 2);
		run_front(config, listener, socket_path, pair[1]);
		_exit(EXIT_SUCCESS);
	}
	AUTO(fd_closep) int ours = pair[0];
	fd_closep(&pair[1]);
	if (child < 0)
		return error_errno(err, "cannot start the explicit proxy");
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_auto_t *ready = control_await(ours, &fds, err);
	*front = (struct serve_front){ child, fd_move(&ours),
				       json_incref(json_object_get(ready, "fingerprint")) };
	return ready;
}

/* The first packet tells it to start, and the second to drain. */
static void nudge(const struct serve_front *front)
{
	if (front->pid)
		send(front->socket, "", 1, MSG_NOSIGNAL);
}

void serve_front_drain(const struct serve_front *front)
{
	nudge(front);
}

void serve_front_replace(struct serve_front *running, struct serve_front *next)
{
	if (json_equal(running->fingerprint, next->fingerprint) &&
	    waitpid(running->pid, NULL, WNOHANG) == 0) {
		serve_front_stop(next);
		return;
	}
	serve_front_stop(running);
	*running = *next;
	*next = (struct serve_front){ 0 };
	nudge(running);
}

void serve_front_stop(struct serve_front *front)
{
	if (!front->pid)
		return;
	close(front->socket);
	TEMP_FAILURE_RETRY(waitpid(front->pid, NULL, 0));
	json_decref(front->fingerprint);
	*front = (struct serve_front){ 0 };
}
