#include "proxy/server.h"

#include "credstore/wallet.h"
#include "proxy/control.h"
#include "proxy/tenant.h"

#include <errno.h>
#include <openssl/rand.h>

#define SUMMARY_LIMIT MIB

struct server {
	struct loop loop;
	struct workforce workforce;
	struct settings *settings;
};

struct launcher {
	struct server *server;
	int socket;
	struct event *event;
	struct tenant *tenant;
	struct task tenant_adopted, tenant_closed;
};

/* A launcher that cannot be answered has left, which its socket will show. */
static void answer(struct launcher *launcher, json_t *message)
{
	struct error err;
	if (!control_send(launcher->socket, message, NULL, &err))
		shutdown(launcher->socket, SHUT_RDWR);
}

static void answer_error(struct launcher *launcher, const struct error *err)
{
	answer(launcher, json_pack("{ssss}", "type", "error", "cause", err->cause));
}

static void on_tenant_closed(struct task *task)
{
	struct launcher *launcher = CONTAINER_OF(task, struct launcher, tenant_closed);
	AUTO(buffer_free) struct buffer summary = buffer_with_limit(SUMMARY_LIMIT);
	summary_write(&launcher->tenant->summary, &summary);
	const struct error *failure = audit_log_failure(launcher->server->workforce.log);
	answer(launcher, json_pack("{ssss*ss*}", "type", "closed", "summary", buffer_string(&summary),
				   "cause", failure ? failure->cause : NULL));
	tenant_free(MOVE(launcher->tenant));
	launcher->server->loop.stopping = true;
}

static void let_go(struct launcher *launcher)
{
	event_del(launcher->event);
	if (launcher->tenant)
		tenant_close(launcher->tenant, &launcher->tenant_closed);
	else
		launcher->server->loop.stopping = true;
}

static bool open_tenant(struct launcher *launcher, const json_t *message, struct packet_fds *fds,
			struct error *err)
{
	uint8_t key[32];
	if (launcher->tenant || !fds->count)
		return error_invalid(err, "a control message is out of turn");
	if (RAND_priv_bytes(key, sizeof key) != 1)
		return tls_library_failure("cannot make a key", err);
	struct rulebook *rulebook =
		rulebook_new(json_object_get(message, "policy"), launcher->server->settings, 1, err);
	if (!rulebook)
		return false;
	struct tenant_terms terms = {
		.name = control_text(message, "name"),
		.rulebook = rulebook,
		.adopted = &launcher->tenant_adopted,
		.credentials = json_object_get(message, "credentials"),
		.key = slice_of(key, sizeof key),
		.handoff_socket = fd_move(&fds->fd[0]),
		.broker_socket = fds->count > 1 ? fd_move(&fds->fd[1]) : -1,
	};
	struct tenant *tenant = launcher->tenant =
		tenant_open(&launcher->server->workforce, &launcher->server->loop, &terms, err);
	explicit_bzero(key, sizeof key);
	rulebook_release(rulebook);
	return tenant;
}

static void on_tenant_adopted(struct task *task)
{
	struct launcher *launcher = CONTAINER_OF(task, struct launcher, tenant_adopted);
	struct tenant *tenant = launcher->tenant;
	struct slice ca = authority_pem(tenant->authority);
	answer(launcher, json_pack("{ssss%so}", "type", "ready", "ca", ca.at, ca.len, "environment",
				   tenant->keyring ? keyring_environment(tenant->keyring) : json_object()));
}

static void on_message(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
	struct launcher *launcher = argument;
	struct error err;
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	AUTO(wallet_order_freep) json_t *message = control_receive(launcher->socket, &fds, &err);
	if (!message && err.number == EAGAIN)
		return;
	if (!message || strcmp(control_text(message, "type"), "open") != 0)
		let_go(launcher);
	else if (!open_tenant(launcher, message, &fds, &err))
		answer_error(launcher, &err);
}

static bool start(struct server *server, const struct server_config *config, struct launcher *launcher,
		  struct error *err)
{
	if (!loop_init(&server->loop, err) || !(server->settings = settings_import(config->settings, err)) ||
	    !workforce_start(&server->workforce, config->worker_count, err))
		return false;
	launcher->event =
		event_new(server->loop.base, launcher->socket, EV_READ | EV_PERSIST, on_message, launcher);
	return (launcher->event && event_add(launcher->event, NULL) == 0) || error_memory(err);
}

bool server_run(const struct server_config *config, int control_socket)
{
	struct server server = { .workforce.log = config->log };
	struct launcher launcher = { .server = &server,
				     .socket = control_socket,
				     .tenant_adopted.run = on_tenant_adopted,
				     .tenant_closed.run = on_tenant_closed };
	struct error err;
	bool has_started = start(&server, config, &launcher, &err);
	if (has_started)
		loop_run(&server.loop);
	else
		answer_error(&launcher, &err);

	workforce_stop(&server.workforce);
	if (launcher.event)
		event_free(launcher.event);
	close(control_socket);
	settings_release(server.settings);
	loop_free(&server.loop);
	return has_started;
}
