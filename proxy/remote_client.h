/* What remote.c and remote_sandbox.c share. */
#pragma once

#include "conf/json.h"
#include "proxy/remote.h"
#include "proxy/remote_address.h"
#include "proxy/remote_session.h"

struct remote {
	struct server *server;
	SSL_CTX *context;
	struct event *listener;
	struct deadline pause;
	struct list clients, strangers; /* the second are also among the first; oldest first */
	size_t stranger_count, turn;
	uint64_t complaint_second;
	unsigned complaints;
};

struct remote_client {
	struct remote_session session;
	struct remote *remote;
	struct list node, stranger;
	unsigned references;
	char address[REMOTE_ADDRESS_TEXT_SIZE];
	STACK_OF(X509) * chain;
	char *workload; /* NULL until it is let in */
	json_t *seed, *links;
	size_t relinks_left; /* one for each change of the settings, as loading a policy is work */
	bool is_cut, has_ended;
	struct deadline patience; /* while it has no sandbox */
	struct task free;
};

static inline json_t *remote_setting(const struct remote *remote, const char *key)
{
	return json_object_get(json_object_get(remote->server->config->settings, "remote"), key);
}

static inline json_t *remote_client_settings(const struct remote_client *client)
{
	return json_object_get(remote_setting(client->remote, "workloads"), client->workload);
}

static inline bool remote_client_is_fellow(const struct remote_client *client,
					   const struct remote_client *other)
{
	return other && other != client && other->workload && strcmp(other->workload, client->workload) == 0;
}

/* `cause` may be NULL. It may free the client. */
void remote_client_cut_off(struct remote_client *client, const char *cause);

/* Fails, because its workload has as many sandboxes as it may. */
bool remote_client_refuse_extra(const struct remote_client *client, struct error *err);
