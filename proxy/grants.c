#include "proxy/grants.h"

#include "credstore/order.h"
#include "proxy/remote.h"

static json_t *all_grants(const struct server *server)
{
	return json_object_get(server->config->settings, "credentials");
}

static json_t *find_grant(const struct peer *peer, const char *name)
{
	json_t *grant = json_object_get(all_grants(peer->server), name), *user;
	size_t index;
	if (peer->remote)
		return remote_client_may_use(peer->remote, name) ? grant : NULL;
	json_array_foreach (json_object_get(grant, "users"), index, user)
		if (json_integer_value(user) == peer->credentials.uid)
			return grant;
	return peer_is_in_groups(peer, json_object_get(grant, "groups")) ? grant : NULL;
}

json_t *grants_offered(const struct peer *peer)
{
	json_auto_t *offers = json_object();
	const char *name;
	json_t *grant;
	json_object_foreach (all_grants(peer->server), name, grant)
		if (find_grant(peer, name) &&
		    json_object_set(offers, name, json_object_get(grant, "profile")) != 0)
			return NULL;
	return MOVE(offers);
}

static json_t *credentials_of(const json_t *order, const char *name)
{
	return json_object_get(order_find_provider(order, name), "credentials");
}

/* A copy of the grant's order, whose placeholders look like those of the `earlier` credentials. */
static json_t *shaped_order(const json_t *grant, const char *name, const json_t *earlier)
{
	static const char *const keys[] = { "prefix", "length" };
	json_auto_t *order = json_deep_copy(json_object_get(grant, "order"));
	size_t index;
	json_t *credential;
	json_array_foreach (credentials_of(order, name), index, credential)
		for (size_t i = 0; i < COUNT_OF(keys); i++) {
			const json_t *value = json_object_get(json_array_get(earlier, index), keys[i]);
			if (value && json_object_set_new(credential, keys[i], json_deep_copy(value)) != 0)
				return NULL;
		}
	return MOVE(order);
}

bool grants_take(struct lease *lease, json_t *order, struct error *err)
{
	const char *name;
	json_t *earlier;
	if (!(lease->granted = json_object()))
		return error_memory(err);
	json_object_foreach (json_object_get(order, "granted"), name, earlier) {
		const json_t *grant = find_grant(lease->launcher, name);
		/* A sandbox that returns after a restart goes on without it. */
		if (!grant && json_is_array(earlier))
			continue;
		if (!grant)
			return error_invalid(err, "no credential %s is granted to you", name);
		json_t *taken = shaped_order(grant, name, earlier);
		if (json_object_set_new(lease->granted, name, taken) != 0 ||
		    (!json_object_get(order, "credentials") &&
		     json_object_set_new(order, "credentials", order_new()) != 0))
			return error_memory(err);
		if (!order_merge(json_object_get(order, "credentials"), taken, err))
			return error_prefix(err, "--provider %s", name);
	}
	return true;
}

json_t *grants_shapes(const struct lease *lease)
{
	json_auto_t *shapes = json_object();
	const char *name;
	json_t *taken;
	json_object_foreach (lease->granted, name, taken)
		if (json_object_set(shapes, name, credentials_of(taken, name)) != 0)
			return NULL;
	return MOVE(shapes);
}

void grants_review(struct lease *lease)
{
	const char *name;
	json_t *taken;
	json_object_foreach (lease->granted, name, taken) {
		const json_t *grant = lease->launcher ? find_grant(lease->launcher, name) : NULL;
		json_auto_t *now = shaped_order(grant, name, credentials_of(taken, name));
		keyring_review_grant(lease->tenant->keyring, name, !json_equal(now, taken));
	}
}

void grants_share_out(struct server *server, json_t *answer)
{
	LIST_EACH (node, &server->leases) {
		const struct lease *lease = CONTAINER_OF(node, struct lease, node);
		if (json_object_size(lease->granted))
			keyring_take_granted(lease->tenant->keyring, answer);
	}
}
