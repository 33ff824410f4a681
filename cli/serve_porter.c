#include "cli/serve_porter.h"

#include "cli/serve_files.h"
#include "cli/serve_front.h"
#include "cli/serve_grants.h"
#include "cli/serve_remote.h"
#include "cli/serve_review.h"
#include "cli/serve_volumes.h"
#include "common/clock.h"
#include "common/ip.h"
#include "proxy/control.h"
#include "review/clerk.h"
#include "sandbox-setup/streams.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { LOOK_MS = 250 };

struct porter {
	struct serve_config *started;
	const char *socket_path;
	int proxy, requests, news, listener, canary;
	struct clerk clerk;
	struct serve_grants grants;
	struct serve_front front, next_front; /* the second waits until the proxy has adopted its settings */
	size_t unadopted;                     /* settings that are on their way */
	json_t *volumes;
	uint64_t looked_ms;
	struct serve_review review;
	json_int_t approvals_mark;
};

static bool check_settings(const json_t *document, struct error *err)
{
	struct settings *settings = settings_import(document, err);
	settings_release(settings);
	return settings;
}

static bool add_files(const struct porter *porter, struct serve_config *config,
		      const struct serve_grants *grants, json_t *settings, struct error *err)
{
	json_t *files = serve_files_list(porter->started, config, grants, err);
	return files && (json_object_set_new(settings, "files", files) == 0 || error_memory(err)) &&
	       (!porter->socket_path || serve_files_record(config->path, files, err));
}

/* Launchers are told its port, so that `--fence` cannot pass by trying one where nothing listens. */
static bool add_canary(const struct porter *porter, json_t *settings, struct error *err)
{
	struct sockaddr_storage address = { 0 };
	struct ip ip;
	uint16_t port;
	return porter->canary < 0 ||
	       (getsockname(porter->canary, (struct sockaddr *)&address, &(socklen_t){ sizeof address }) ==
			0 &&
		ip_from_sockaddr((struct sockaddr *)&address, &ip, &port) &&
		json_object_set_new(settings, "canary", json_integer(port)) == 0) ||
	       error_errno(err, "cannot tell the canary's port");
}

/* After a failure, all stays as it was. */
static json_t *load(struct porter *porter, struct error *err)
{
	AUTO(serve_config_free) struct serve_config config;
	AUTO(serve_grants_free) struct serve_grants grants = { 0 };
	AUTO(serve_front_stop) struct serve_front front = { 0 };
	struct timespec began;
	clock_gettime(CLOCK_REALTIME_COARSE, &began);
	json_auto_t *settings = serve_config_load(&config, porter->started->path, err)
					? serve_config_settings(&config, err)
					: NULL;
	if (!settings || !check_settings(settings, err) ||
	    !serve_grants_declare(&config, json_object_get(settings, "credentials"), err) ||
	    !serve_grants_open(&grants, json_object_get(settings, "credentials"), err) ||
	    !serve_remote_add(&config, settings, err) || !serve_front_listen(&config, NULL, err) ||
	    !serve_front_prepare(&front, &config, porter->listener, porter->socket_path, err) ||
	    !add_files(porter, &config, &grants, settings, err) || !add_canary(porter, settings, err))
		return NULL;
	serve_volumes_add(porter->volumes, json_object_get(settings, "files"), began);
	serve_config_report_unchangeable(porter->started, &config);
	serve_grants_free(&porter->grants);
	porter->grants = grants;
	grants = (struct serve_grants){ 0 };
	serve_front_stop(&porter->next_front);
	porter->next_front = front;
	front = (struct serve_front){ 0 };
	arena_free(&porter->clerk.arena);
	porter->clerk.arena = config.arena;
	porter->clerk.settings.notices = config.notices;
	config.arena = arena_with_limit(0);
	return MOVE(settings);
}

/* `approvals` may be NULL. */
static bool send_settings(struct porter *porter, json_t *approvals)
{
	struct error err;
	json_t *settings = load(porter, &err);
	porter->unadopted += settings != NULL;
	return control_send(porter->proxy,
			    settings ? json_pack("{ss so sO*}", "type", "settings", "settings", settings,
						 "approvals", approvals)
				     : control_error(&err),
			    NULL, &err);
}

/* NULL unless this proxy keeps its own, and they have changed. */
static json_t *own_approvals(struct porter *porter)
{
	return porter->review.is_replica || !porter->socket_path || !porter->started->remote.node
		       ? NULL
		       : clerk_new_approvals(&porter->clerk, &porter->approvals_mark);
}

/* The proxy starts with the approvals, so that a sandbox that returns is not denied what it had. */
static bool begin(struct porter *porter)
{
	struct error err;
	json_auto_t *approvals = NULL;
	if (!serve_review_start(&porter->review, porter->started, porter->socket_path, &approvals, &err))
		_exit(control_send(porter->proxy, control_error(&err), NULL, &err) ? EXIT_SUCCESS
										   : EXIT_FAILURE);
	if (!approvals)
		approvals = own_approvals(porter);
	return send_settings(porter, approvals);
}

static bool look_around(struct porter *porter)
{
	struct error err;
	if (clock_coarse_ms() - porter->looked_ms < LOOK_MS)
		return true;
	porter->looked_ms = clock_coarse_ms();
	json_t *approvals = own_approvals(porter);
	return (!approvals ||
		control_send(porter->proxy, json_pack("{ss so}", "type", "approvals", "approvals", approvals),
			     NULL, &err)) &&
	       (!serve_volumes_changed(porter->volumes) || send_settings(porter, NULL));
}

/* Without that process, an approval that is undone would go on holding here. */
static bool hear_review(struct porter *porter)
{
	struct error err;
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_t *message = control_receive(porter->review.socket, &fds, &err);
	if (!message)
		report("the process for `review` is lost: %s", err.cause);
	return message && control_send(porter->proxy, message, NULL, &err);
}

/* False when the proxy is gone. */
static bool obey(struct porter *porter)
{
	struct error err;
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_auto_t *message = control_receive(porter->proxy, &fds, &err);
	if (control_is(message, "reload"))
		return send_settings(porter, NULL);
	if (control_is(message, "adopted") && !--porter->unadopted && porter->listener >= 0)
		serve_front_replace(&porter->front, &porter->next_front);
	if (control_is(message, "drain")) {
		fd_closep(&porter->listener);
		serve_front_stop(&porter->next_front);
		serve_front_drain(&porter->front);
	}
	return message;
}

static bool hear_news(struct porter *porter)
{
	struct error err;
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	json_auto_t *news = control_receive(porter->news, &fds, &err);
	if (porter->review.is_replica && json_object_get(news, "run") &&
	    !control_send(porter->review.socket, json_incref(news), NULL, &err) && err.number != EAGAIN)
		report("cannot pass on what there is for review: %s", err.cause);
	if (json_object_get(news, "finding"))
		clerk_hear_finding(&porter->clerk, json_object_get(news, "finding"));
	else if (news)
		clerk_hear(&porter->clerk, news);
	return news;
}

static bool attend(struct porter *porter)
{
	struct serve_lender *lenders = porter->grants.lenders;
	size_t count = porter->grants.count;
	AUTO(freep) struct pollfd *watched = calloc(count + 5, sizeof *watched);
	if (!watched)
		return false;
	for (size_t i = 0; i < count; i++)
		watched[i] =
			(struct pollfd){ lenders[i].wallet ? wallet_broker_socket(lenders[i].wallet) : -1,
					 POLLIN, 0 };
	watched[count] = (struct pollfd){ porter->requests, POLLIN, 0 };
	watched[count + 1] = (struct pollfd){ porter->proxy, POLLIN, 0 };
	watched[count + 2] = (struct pollfd){ porter->news, POLLIN, 0 };
	watched[count + 3] = (struct pollfd){ porter->review.socket, POLLIN, 0 };
	watched[count + 4] = (struct pollfd){ porter->canary, POLLIN, 0 };
	if (poll(watched, count + 5, LOOK_MS) < 0)
		return errno == EINTR;
	for (size_t i = 0; i < count; i++)
		if (watched[i].revents)
			serve_grants_answer(&lenders[i], porter->proxy);
	if (watched[count].revents)
		serve_grants_ask(&porter->grants, porter->requests, porter->proxy);
	if (watched[count + 2].revents)
		hear_news(porter);
	if (watched[count + 4].revents)
		fd_closep(&(int){ accept4(porter->canary, NULL, NULL, SOCK_CLOEXEC) });
	return (!watched[count + 3].revents || hear_review(porter)) &&
	       (!watched[count + 1].revents || obey(porter)) && look_around(porter);
}

static void do_nothing(UNUSED int number)
{
}

static _Noreturn void become_porter(struct porter *porter)
{
	/* Signals meant for the proxy often go to its whole group. SIG_IGN would reach a credential's
	 * command. */
	signal(SIGHUP, do_nothing);
	signal(SIGINT, do_nothing);
	signal(SIGTERM, do_nothing);
	prctl(PR_SET_NAME, "postern-porter");
	prctl(PR_SET_DUMPABLE, 0);
	streams_release();
	const int kept[] = { porter->proxy, porter->requests, porter->news, porter->listener,
			     porter->canary };
	streams_close_others(kept, COUNT_OF(kept));
	porter->clerk = clerk_for_all();
	porter->volumes = json_object();
	for (bool goes_on = begin(porter); goes_on;)
		goes_on = attend(porter);
	evutil_make_socket_nonblocking(porter->news);
	while (hear_news(porter))
		continue;
	_exit(EXIT_SUCCESS);
}

static bool connect_pair(int *ours, int *theirs)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		return false;
	*ours = pair[0];
	*theirs = pair[1];
	return true;
}

static bool fork_porter(struct porter porter, struct server_config *config, struct error *err)
{
	const struct serve_config *file = porter.started;
	if (!serve_front_listen(file, porter.socket_path ? &porter.listener : NULL, err) ||
	    (file->canary.len && !serve_config_listen(file->node, "canary", file->canary,
						      porter.socket_path ? &porter.canary : NULL, err)))
		return false;
	pid_t child = connect_pair(&config->porter, &porter.proxy) &&
				      connect_pair(&config->grants, &porter.requests) &&
				      connect_pair(&config->news, &porter.news) &&
				      evutil_make_socket_nonblocking(config->news) == 0
			      ? fork()
			      : -1;
	if (child == 0)
		become_porter(&porter);
	if (child < 0)
		error_errno(err, "cannot start the process that reads the configuration");
	fd_closep(&porter.proxy);
	fd_closep(&porter.requests);
	fd_closep(&porter.news);
	fd_closep(&porter.listener);
	fd_closep(&porter.canary);
	return child > 0;
}

bool serve_porter_start(struct serve_config *file, const char *socket_path, struct server_config *config,
			struct error *err)
{
	AUTO(packet_fds_close) struct packet_fds fds = { 0 };
	const struct porter porter = { file,       socket_path,    .proxy = -1, .requests = -1,
				       .news = -1, .listener = -1, .canary = -1 };
	json_auto_t *answer =
		fork_porter(porter, config, err) ? control_await(config->porter, &fds, err) : NULL;
	config->settings = json_incref(json_object_get(answer, "settings"));
	config->approvals = json_incref(json_object_get(answer, "approvals"));
	return answer;
}
