/* A remote client's sandbox: its workload's settings, and the little that the client may add to them. */
#include "policy/export.h"
#include "proxy/control.h"
#include "proxy/remote_client.h"

/* Of a client's own, as JSON. They are in each of its records, and in the one list of all sandboxes. */
#define LARGEST_LABELS (4 * KIB)

enum { MOST_LINKS = 1024 };

struct inlet *remote_client_inlet(struct remote_client *client)
{
	return client ? &client->session.inlet : NULL;
}

const char *remote_client_workload(const struct remote_client *client)
{
	return client->workload;
}

json_t *remote_client_furnishings(const struct remote_client *client)
{
	return client ? json_object_get(remote_client_settings(client), "furnishings") : NULL;
}

bool remote_client_may_use(const struct remote_client *client, const char *provider)
{
	return json_object_get(json_object_get(remote_client_settings(client), "providers"), provider);
}

json_t *remote_client_policy(const struct remote_client *client, const json_t *current)
{
	return policy_export_rebase(json_object_get(remote_client_settings(client), "policy"), client->links,
				    current);
}

/* Only the client can tell where the paths of programs lead. It also says which program calls, so this adds
 * nothing to what it could claim. */
static bool take_links(struct remote_client *client, const json_t *links, struct error *err)
{
	if (json_array_size(links) > MOST_LINKS)
		return error_limit(err, "more than %d of the policy's programs are links", MOST_LINKS);
	json_decref(client->links);
	client->links = json_deep_copy(links);
	return true;
}

void remote_client_relink(struct lease *lease, json_t *message)
{
	const json_t *links = json_object_get(message, "links");
	struct remote_client *client = lease->remote;
	struct error err;
	if (!links || !client->relinks_left)
		return;
	client->relinks_left--;
	json_auto_t *policy =
		take_links(client, links, &err) ? remote_client_policy(client, lease->policy) : NULL;
	if (!policy || !lease_reload(lease, policy, &err))
		remote_session_cut(&client->session);
}

static json_t *choose_credentials(const json_t *workload, const json_t *earlier)
{
	json_auto_t *granted = json_object();
	const char *name;
	json_t *nothing;
	json_object_foreach (json_object_get(workload, "providers"), name, nothing) {
		json_t *shapes = json_object_get(earlier, name);
		if (json_object_set(granted, name, json_is_array(shapes) ? shapes : nothing) != 0)
			return NULL;
	}
	return MOVE(granted);
}

static json_t *choose_labels(const json_t *workload, const json_t *wished)
{
	json_auto_t *labels = json_is_object(wished) ? json_deep_copy(wished) : json_object();
	return json_object_update(labels, json_object_get(workload, "labels")) == 0 ? MOVE(labels) : NULL;
}

static json_t *make_order(const struct remote_client *client, const json_t *wishes, enum frozen frozen)
{
	const json_t *workload = remote_client_settings(client);
	return json_pack("{so ss sO sI sI sI so so so sO* sO}", "name",
			 json_sprintf("%s/%s", client->workload, json_text_at(wishes, "name")), "command",
			 json_text_at(wishes, "command"), "seed", client->seed, "started",
			 json_number_at(wishes, "started"), "revision", json_number_at(wishes, "revision"),
			 "frozen",
			 (json_int_t)size_max(
				 frozen, size_min((size_t)json_number_at(wishes, "frozen"), FROZEN_BY_ADMIN)),
			 "policy", remote_client_policy(client, NULL), "granted",
			 choose_credentials(workload, json_object_get(wishes, "granted")), "labels",
			 choose_labels(workload, json_object_get(wishes, "labels")), "sentinel",
			 json_object_get(wishes, "sentinel"), "review", json_object_get(workload, "review"));
}

/* After a silent loss, a sandbox can be back before its old channel is known to be dead. */
static struct lease *find_former_self(const struct remote_client *client, json_int_t *other_sandboxes)
{
	struct lease *former = NULL;
	LIST_EACH (node, &client->remote->server->leases) {
		struct lease *lease = CONTAINER_OF(node, struct lease, node);
		if (lease->is_closing || !remote_client_is_fellow(client, lease->remote))
			continue;
		if (json_equal(lease->remote->seed, client->seed))
			former = lease;
		else
			++*other_sandboxes;
	}
	return former;
}

bool remote_client_open(struct peer *peer, json_t *wishes, struct error *err)
{
	struct remote_client *client = peer->remote;
	if (client->seed)
		return error_invalid(err, "a channel can ask for only one sandbox");
	if (!(client->seed = json_string(json_text_at(wishes, "seed"))))
		return error_memory(err);
	if (!control_is_plain_name(json_text_at(wishes, "name")))
		return error_invalid(err, "the sandbox's name is malformed");
	if (json_dumpb(json_object_get(wishes, "labels"), NULL, 0, JSON_COMPACT) > LARGEST_LABELS)
		return error_limit(err, "the sandbox's labels take more than %zu bytes", LARGEST_LABELS);
	if (!take_links(client, json_object_get(wishes, "links"), err))
		return false;
	json_int_t others = 0;
	struct lease *former = find_former_self(client, &others);
	if (others >= json_number_at(remote_client_settings(client), "sandboxes"))
		return remote_client_refuse_extra(client, err);
	bool must_stop = former && former->is_stopping;
	json_auto_t *order = make_order(client, wishes, former ? former->frozen : NOT_FROZEN);
	if (former)
		remote_client_cut_off(former->remote, "it has connected anew");
	if (!lease_open(peer, order, &(struct packet_fds){ { -1 }, 0 }, err))
		return false;
	deadline_clear(&client->patience);
	if (must_stop)
		lease_stop(peer->lease);
	return true;
}
