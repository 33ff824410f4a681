#include "cli/serve_review.h"

#include "cli/serve_key.h"
#include "credstore/secret.h"
#include "credstore/store.h"
#include "inspect/target.h"
#include "proxy/control.h"
#include "review/courier.h"
#include "review/hub.h"
#include "review/wire.h"
#include "sandbox-setup/liaison.h"
#include "sandbox-setup/streams.h"

#include <signal.h>
#include <sys/prctl.h>

static bool split_address(struct serve_config *config, struct courier *courier, struct error *err)
{
	struct slice host;
	uint16_t port;
	if (!target_parse_authority(config->review.instance, &host, &port) || !port)
		return conf_error(err, conf_at(config->review.node, "instance"),
				  "`instance` must be HOST:PORT");
	return ((courier->host = arena_string(&config->arena, host)) &&
		(courier->port = arena_printf(&config->arena, "%u", port))) ||
	       error_memory(err);
}

static bool take_key(struct serve_config *config, struct error *err)
{
	uint8_t key[SERVER_KEY_SIZE];
	bool is_taken = serve_key_load(config, key, err) && wire_set_key(slice_of(key, sizeof key), err);
	explicit_bzero(key, sizeof key);
	return is_taken;
}

static _Noreturn void become(struct serve_config *config, const struct courier *courier, int listener)
{
	struct error err;
	prctl(PR_SET_NAME, listener < 0 ? "postern-courier" : "postern-hub");
	signal(SIGPIPE, SIG_IGN);
	secret_wipe_variable(STORE_PASSPHRASE_VARIABLE);
	streams_close_others((const int[]){ courier->porter, listener }, 2);
	if (!take_key(config, &err))
		_exit(control_send(courier->porter, control_error(&err), NULL, &err) ? EXIT_SUCCESS
										     : EXIT_FAILURE);
	if (listener < 0)
		courier_serve(courier);
	else if (control_send(courier->porter, json_pack("{ss}", "type", "ready"), NULL, &err))
		hub_serve(listener, courier->porter);
	_exit(EXIT_SUCCESS);
}

bool serve_review_start(struct serve_review *review, struct serve_config *config, const char *socket_path,
			json_t **approvals, struct error *err)
{
	const struct serve_review_keys *keys = &config->review;
	struct courier courier = { .proxy = socket_path, .porter = -1 };
	AUTO(fd_closep) int listener = -1;
	*review = (struct serve_review){ .socket = -1, .is_replica = keys->instance.len };
	if (!keys->node)
		return true;
	if (!keys->listen.len == !keys->instance.len)
		return conf_error(err, conf_at(config->node, "review"),
				  "`review` needs either `listen` or `instance`");
	if (!(review->is_replica ? split_address(config, &courier, err)
				 : serve_config_listen(keys->node, "listen", keys->listen,
						       socket_path ? &listener : NULL, err)))
		return false;
	if (!socket_path)
		return true;
	if (!liaison_open(&review->socket, &courier.porter, err))
		return false;
	pid_t child = fork();
	if (child == 0)
		become(config, &courier, listener);
	close(courier.porter);
	if (child < 0)
		return error_errno(err, "cannot start the process for `review`");
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_auto_t *first = control_await(review->socket, &fds, err);
	*approvals = json_incref(json_object_get(first, "approvals"));
	return first && (evutil_make_socket_nonblocking(review->socket) == 0 || error_memory(err));
}
