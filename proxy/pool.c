#include "proxy/pool.h"

#include "proxy/http1_legs.h"
#include "proxy/http2_legs.h"

enum {
	IDLE_SECONDS = 30,
	MAX_IDLE = 512,
	/* Until a server has shown that it cannot multiplex, more dials than this are likely to be wasted. */
	FIRST_DIALS = 4,
	LONGEST_HOST = 255,
};

/* Hashed as bytes, so it has no padding. */
struct origin_key {
	const struct ip_range *ranges[2];
	/* Ranges are told apart by their place in memory, which means something only within one revision. */
	uint32_t revision, settings_generation;
	uint16_t scopes[2], port, protocol, host_len;
	uint8_t host[LONGEST_HOST + 1];
};

struct origin {
	struct pool *pool;
	/* The latest way there, whose members point to these copies. */
	struct way way;
	struct address_set addresses;
	struct gateway gateway;
	struct ip pinned;

	enum { SPEAKS_UNKNOWN, SPEAKS_HTTP1, SPEAKS_HTTP2 } speaks;
	struct list waiting, dials, available;
	size_t waiting_count, dial_count, upstream_count;
	struct task tend;
	struct origin_key key;
};

struct origin_dial {
	struct dial dial;
	struct origin *origin;
	struct list node;
};

static struct slice key_bytes(const struct origin_key *key)
{
	return slice_of(key, offsetof(struct origin_key, host) + key->host_len);
}

static void tend_later(struct origin *origin)
{
	loop_defer(origin->pool->group->loop, &origin->tend);
}

static void end_dial(struct origin_dial *dial)
{
	dial_cancel(&dial->dial);
	list_remove(&dial->node);
	dial->origin->dial_count--;
	free(dial);
}

static void stop_waiting(struct pool_request *request)
{
	list_remove(&request->node);
	MOVE(request->origin)->waiting_count--;
}

static void grant(struct origin *origin, struct pool_request *request)
{
	struct upstream *upstream = CONTAINER_OF(origin->available.next, struct upstream, available);
	struct leg *leg = upstream->open(upstream);
	struct error err;
	if (!leg)
		error_memory(&err);
	request->done(request, leg, upstream, leg ? NULL : &err);
}

static void serve_waiting(struct origin *origin)
{
	while (origin->waiting_count && !list_is_empty(&origin->available)) {
		struct pool_request *request = CONTAINER_OF(origin->waiting.next, struct pool_request, node);
		stop_waiting(request);
		grant(origin, request);
	}
}

/* Fails the requests that no dial under way could serve. */
static void fail_waiting(struct origin *origin, const struct error *err)
{
	while (origin->waiting_count > origin->dial_count) {
		struct pool_request *request = CONTAINER_OF(origin->waiting.next, struct pool_request, node);
		stop_waiting(request);
		request->done(request, NULL, NULL, err);
	}
}

/* Gateways commonly refuse CONNECT to port 80. */
static bool stops_at_gateway(const struct origin *origin)
{
	return origin->way.gateway && !origin->way.pinned && origin->key.protocol == POOL_PLAIN_HTTP1;
}

static bool add_upstream(struct origin *origin, struct link *link, const struct ip *address)
{
	bool multiplexes =
		origin->key.protocol == POOL_PLAIN_HTTP2 || slice_equal(tls_protocol(link->ssl), SLICE("h2"));
	struct upstream *upstream = multiplexes ? http2_upstream_new(link) : http1_upstream_new(link);
	if (!upstream) {
		link_close(link, LINK_DROP);
		return false;
	}
	upstream->origin = origin;
	upstream->has_address = address;
	if (address)
		upstream->address = *address;
	if (stops_at_gateway(origin))
		upstream->gateway = &origin->gateway;
	origin->upstream_count++;
	origin->speaks = multiplexes ? SPEAKS_HTTP2 : SPEAKS_HTTP1;
	pool_update(upstream, true, true);
	return true;
}

static void on_dialled(struct dial *done, struct link *link, const struct ip *address,
		       const struct error *err)
{
	struct origin_dial *dial = CONTAINER_OF(done, struct origin_dial, dial);
	struct origin *origin = dial->origin;
	end_dial(dial);
	tend_later(origin);
	struct error no_memory;
	if (!link) {
		fail_waiting(origin, err);
	} else if (add_upstream(origin, link, address)) {
		/* At once, so that a server that always hangs up fails a request and is not dialled for ever.
		 */
		serve_waiting(origin);
	} else {
		error_memory(&no_memory);
		fail_waiting(origin, &no_memory);
	}
}

static bool start_dial(struct origin *origin)
{
	const struct origin_key *key = &origin->key;
	const struct dial_target target = {
		.host = slice_of(key->host, key->host_len),
		.port = key->port,
		.tls = key->protocol >= POOL_TLS_HTTP1 ? origin->pool->rulebook->settings->tls : NULL,
		.alpn = key->protocol == POOL_TLS_ANY ? TLS_ALPN_HTTP : TLS_ALPN_HTTP1,
		.stops_at_gateway = stops_at_gateway(origin),
	};
	struct origin_dial *dial = malloc(sizeof *dial);
	if (!dial)
		return false;
	*dial = (struct origin_dial){ .dial.done = on_dialled, .origin = origin };
	list_append(&origin->dials, &dial->node);
	origin->dial_count++;
	if (dial_start(&dial->dial, origin->pool->group, &target, &origin->way))
		return true;
	end_dial(dial);
	return false;
}

static void origin_free(struct origin *origin)
{
	LIST_EACH (node, &origin->dials)
		end_dial(CONTAINER_OF(node, struct origin_dial, node));
	task_cancel(&origin->tend);
	explicit_bzero(&origin->gateway, sizeof origin->gateway);
	free(origin);
}

static void on_tend(struct task *task)
{
	struct origin *origin = CONTAINER_OF(task, struct origin, tend);
	serve_waiting(origin);
	size_t most = origin->speaks == SPEAKS_HTTP1   ? SIZE_MAX
		      : origin->speaks == SPEAKS_HTTP2 ? 1
						       : FIRST_DIALS;
	while (origin->dial_count < size_min(origin->waiting_count, most)) {
		struct error err;
		if (!start_dial(origin) && !error_memory(&err))
			fail_waiting(origin, &err);
	}
	if (!origin->waiting_count && !origin->upstream_count) {
		table_remove(&origin->pool->origins, key_bytes(&origin->key));
		origin_free(origin);
	}
}

static void set_key_rules(struct origin_key *key, const struct access *access,
			  const struct rulebook *rulebook)
{
	const struct policy_connection *both[] = { &access->own, access->ceiling };
	for (size_t i = 0; i < COUNT_OF(both); i++) {
		bool applies = both[i] && !access->own.host_loopback;
		key->ranges[i] = applies ? both[i]->addresses.ranges : NULL;
		key->scopes[i] = applies ? both[i]->addresses.scope : ADDRESS_NONE;
	}
	key->revision = key->ranges[0] || key->ranges[1] ? rulebook->revision : 0;
	key->settings_generation = rulebook->settings->generation;
}

static struct origin *find_origin(struct pool *pool, const struct pool_destination *destination)
{
	struct origin_key key;
	set_key_rules(&key, destination->access, pool->rulebook);
	key.port = destination->port;
	key.protocol = destination->protocol;
	key.host_len = (uint16_t)destination->host.len;
	if (!slice_to_string(destination->host, (char *)key.host, sizeof key.host))
		return NULL;
	struct origin *origin = table_get(&pool->origins, key_bytes(&key));
	if (origin)
		return origin;

	origin = calloc(1, sizeof *origin);
	if (origin)
		memcpy(&origin->key, &key, key_bytes(&key).len);
	if (!origin || !table_put(&pool->origins, key_bytes(&origin->key), origin)) {
		free(origin);
		return NULL;
	}
	origin->pool = pool;
	origin->tend.run = on_tend;
	if (key.protocol != POOL_TLS_ANY)
		origin->speaks = key.protocol == POOL_PLAIN_HTTP2 ? SPEAKS_HTTP2 : SPEAKS_HTTP1;
	list_init(&origin->waiting);
	list_init(&origin->dials);
	list_init(&origin->available);
	return origin;
}

static void keep_way(struct origin *origin, const struct way *way)
{
	origin->addresses = *way->addresses;
	origin->way = (struct way){ .addresses = &origin->addresses };
	if (way->gateway) {
		origin->gateway = *way->gateway;
		origin->way.gateway = &origin->gateway;
	}
	if (way->pinned) {
		origin->pinned = *way->pinned;
		origin->way.pinned = &origin->pinned;
	}
}

void pool_acquire(struct pool *pool, const struct pool_destination *destination, const struct way *way,
		  struct pool_request *request)
{
	struct origin *origin = find_origin(pool, destination);
	if (!origin) {
		struct error err;
		error_memory(&err);
		request->done(request, NULL, NULL, &err);
	} else if (!origin->waiting_count && !list_is_empty(&origin->available)) {
		grant(origin, request);
	} else {
		keep_way(origin, way);
		request->origin = origin;
		list_append(&origin->waiting, &request->node);
		origin->waiting_count++;
		tend_later(origin);
	}
}

void pool_cancel(struct pool_request *request)
{
	struct origin *origin = request->origin;
	if (!origin)
		return;
	stop_waiting(request);
	/* Otherwise requests that are made and dropped could pile up dials without limit. */
	if (origin->dial_count > origin->waiting_count)
		end_dial(CONTAINER_OF(origin->dials.previous, struct origin_dial, node));
	tend_later(origin);
}

static void on_idle_deadline(struct deadline *deadline)
{
	struct upstream *upstream = CONTAINER_OF(deadline, struct upstream, idle_deadline);
	upstream->close(upstream);
}

static void set_idle(struct pool *pool, struct upstream *upstream, bool is_idle)
{
	if (is_idle == list_is_linked(&upstream->idle))
		return;
	if (is_idle) {
		list_append(&pool->idle, &upstream->idle);
		upstream->idle_deadline.expire = on_idle_deadline;
		deadline_set(pool->group->loop, &upstream->idle_deadline,
			     ++pool->idle_count > MAX_IDLE ? 0 : IDLE_SECONDS);
	} else {
		list_remove(&upstream->idle);
		deadline_clear(&upstream->idle_deadline);
		pool->idle_count--;
	}
}

void pool_update(struct upstream *upstream, bool has_room, bool is_idle)
{
	struct origin *origin = upstream->origin;
	if (!origin)
		return;
	set_idle(origin->pool, upstream, is_idle);
	/* The one used last is the least likely to have been closed by its server. */
	if (!has_room)
		list_remove(&upstream->available);
	else if (!list_is_linked(&upstream->available))
		list_prepend(&origin->available, &upstream->available);
	if (origin->waiting_count)
		tend_later(origin);
}

void pool_forget(struct upstream *upstream)
{
	pool_update(upstream, false, false);
	struct origin *origin = MOVE(upstream->origin);
	if (origin && !--origin->upstream_count)
		tend_later(origin);
}

void pool_init(struct pool *pool, struct link_group *group)
{
	*pool = (struct pool){ .group = group };
	list_init(&pool->idle);
}

void pool_close(struct pool *pool)
{
	for (struct upstream *upstream; (upstream = LIST_FRONT(&pool->idle, struct upstream, idle));)
		upstream->close(upstream);
	size_t cursor = 0;
	for (struct origin *origin; (origin = table_next(&pool->origins, &cursor));)
		origin_free(origin);
	table_free(&pool->origins);
}
