/* Endpoints that one connection could match must agree on how it is treated. No step tries every pair:
 * hosts that can meet are found by walking the host automaton against itself, their endpoints are sorted
 * by port, and routes that can meet are found as the hosts were. */
#include "policy/load.h"

struct member {
	int64_t port;
	const struct policy_endpoint *endpoint;
};

/* The endpoints of one host pattern on one port, sorted by settings, with no two alike. */
struct group {
	struct member *members;
	size_t count;
	uint32_t *kind_end; /* for each member, the next that treats connections otherwise */
	const struct policy_endpoint *sample; /* one with route settings; NULL if none has any */
	bool is_varied;                       /* others differ from it */
	const struct glob *routes;            /* made when needed; its ids index `members` */
};

struct comparing {
	const struct policy *policy;
	struct error *err;
	bool refused;
	struct arena arena;
	struct conf_list
		*hosts; /* of struct group by rising port, at each host's `first_id`; made when needed */
	const struct group *a, *b; /* whose routes are being walked */
};

struct difference {
	int order;
	const char *key; /* NULL if there is none */
};

static void compare_number(struct difference *d, const char *key, int64_t a, int64_t b)
{
	if (!d->key && a != b)
		*d = (struct difference){ a < b ? -1 : 1, key };
}

static void compare_text(struct difference *d, const char *key, struct slice a, struct slice b)
{
	compare_number(d, key, slice_compare(a, b), 0);
}

static void compare_texts(struct difference *d, const char *key, struct conf_list a, struct conf_list b)
{
	compare_number(d, key, (int64_t)a.count, (int64_t)b.count);
	for (size_t i = 0; !d->key && i < a.count; i++)
		compare_text(d, key, ((struct slice *)a.items)[i], ((struct slice *)b.items)[i]);
}

static struct difference connection_difference(const struct policy_endpoint *a,
					       const struct policy_endpoint *b)
{
	struct difference d = { 0 };
	compare_number(&d, "tls", a->tls == TLS_SKIP, b->tls == TLS_SKIP);
	compare_number(&d, "protocol", a->protocol == PROTOCOL_TCP, b->protocol == PROTOCOL_TCP);
	compare_texts(&d, "allowed_ips", a->allowed_ips, b->allowed_ips);
	return d;
}

#define CREDENTIAL(member) #member, a->credentials.member, b->credentials.member

/* All but `enforcement`, where an omitted value agrees with both. */
static struct difference route_difference(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
	struct difference d = { 0 };
	compare_number(&d, "protocol", a->protocol, b->protocol);
	compare_number(&d, "allow_encoded_slash", a->allow_encoded_slash, b->allow_encoded_slash);
	compare_number(&d, "max_body_bytes", (int64_t)a->body_limit, (int64_t)b->body_limit);
	compare_number(&d, "strict_tool_names", a->mcp_options.strict_tool_names,
		       b->mcp_options.strict_tool_names);
	compare_number(&d, "operation_type", a->is_graphql_mode, b->is_graphql_mode);
	compare_text(&d, "credential_binding", a->credentials.provider, b->credentials.provider);
	compare_number(&d, CREDENTIAL(request_body_credential_rewrite));
	compare_number(&d, CREDENTIAL(websocket_credential_rewrite));
	compare_number(&d, CREDENTIAL(credential_signing));
	compare_text(&d, CREDENTIAL(signing_service));
	/* OpenShell's own S3 profile overlaps like this. A wrong region only spoils a signature. */
	if (a->entry->source->kind != SOURCE_PROVIDER || b->entry->source->kind != SOURCE_PROVIDER)
		compare_text(&d, CREDENTIAL(signing_region));
	compare_texts(&d, CREDENTIAL(credential_headers));
	compare_texts(&d, CREDENTIAL(credential_query_params));
	compare_number(&d, CREDENTIAL(credential_in_path));
	compare_number(&d, CREDENTIAL(allow_foreign_credentials));
	return d;
}

static bool has_route_settings(const struct policy_endpoint *e)
{
	return e->allowed_ips.count || e->tls || e->has_credential_settings ||
	       (e->protocol && e->protocol != PROTOCOL_TCP);
}

static int compare_members(const void *left, const void *right)
{
	const struct member *x = left, *y = right;
	const struct policy_endpoint *a = x->endpoint, *b = y->endpoint;
	struct difference d = { 0 };
	compare_number(&d, "", x->port, y->port);
	compare_number(&d, "", (intptr_t)a->entry->source, (intptr_t)b->entry->source);
	compare_number(&d, "", connection_difference(a, b).order, 0);
	compare_number(&d, "", has_route_settings(a), has_route_settings(b));
	compare_number(&d, "", a->enforcement, b->enforcement);
	compare_text(&d, "", a->path, b->path);
	return d.key ? d.order : route_difference(a, b).order;
}

/* True if `key` is NULL. */
static bool agree(struct comparing *c, const struct policy_endpoint *a, const struct policy_endpoint *b,
		  const char *key)
{
	const struct policy_endpoint *first = a->order < b->order ? a : b, *second = first == a ? b : a;
	c->refused = key;
	return !key || conf_error(c->err, conf_at(second->node, key),
				  "this endpoint and the one at %s:%u can match the same traffic, but differ "
				  "in `%s`; make them agree, or give them different hosts, ports or paths",
				  first->node->source, first->node->line, key);
}

/* Between sources, the stricter setting holds. Of two lists of addresses, neither is that. */
static const char *connection_conflict(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
	struct difference d = { 0 };
	if (endpoints_share_source(a, b))
		return connection_difference(a, b).key;
	if (a->allowed_ips.count && b->allowed_ips.count)
		compare_texts(&d, "allowed_ips", a->allowed_ips, b->allowed_ips);
	return d.key;
}

static const char *route_conflict(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
	const char *key = route_difference(a, b).key;
	return !key && a->enforcement && b->enforcement && a->enforcement != b->enforcement ? "enforcement"
											    : key;
}

static bool routes_meet(void *context, const struct glob_state *x, const struct glob_state *y)
{
	struct comparing *c = context;
	for (uint32_t i = x->first_id; i < x->first_id + x->id_count; i++) {
		for (uint32_t j = y->first_id; j < y->first_id + y->id_count; j++) {
			const struct policy_endpoint *a = c->a->members[c->a->routes->ids[i]].endpoint;
			const struct policy_endpoint *b = c->b->members[c->b->routes->ids[j]].endpoint;
			if (a->rank == b->rank && endpoints_share_source(a, b) &&
			    !agree(c, a, b, route_conflict(a, b)))
				return false;
		}
	}
	return true;
}

static bool compile_routes(struct group *group, struct arena *arena)
{
	size_t count = 0;
	if (group->routes)
		return true;
	struct glob_pattern *routes = arena_array(arena, group->count, sizeof *routes);
	for (uint32_t i = 0; routes && i < group->count; i++) {
		const struct policy_endpoint *e = group->members[i].endpoint;
		if (has_route_settings(e))
			routes[count++] = (struct glob_pattern){ e->path.len ? e->path : SLICE("*"), i };
	}
	group->routes = routes ? glob_compile(routes, count, GLOB_WILDCARD, arena) : NULL;
	return group->routes;
}

static bool check_groups(struct comparing *c, struct group *a, struct group *b)
{
	for (uint32_t i = 0; i < a->count; i = a->kind_end[i]) {
		for (uint32_t j = 0; j < b->count; j = b->kind_end[j]) {
			const struct policy_endpoint *x = a->members[i].endpoint, *y = b->members[j].endpoint;
			if (!agree(c, x, y, connection_conflict(x, y)))
				return false;
		}
	}
	if (!a->sample || !b->sample ||
	    (!a->is_varied && !b->is_varied && !route_conflict(a->sample, b->sample)))
		return true;
	c->a = a;
	c->b = b;
	return compile_routes(a, &c->arena) && compile_routes(b, &c->arena) &&
	       glob_overlaps(a->routes, b->routes, routes_meet, c);
}

static bool survey_group(struct group *group, struct arena *arena)
{
	const struct policy_endpoint *next = NULL;
	group->kind_end = arena_array(arena, group->count, sizeof *group->kind_end);
	for (uint32_t i = (uint32_t)group->count; group->kind_end && i--;) {
		const struct policy_endpoint *e = group->members[i].endpoint;
		bool is_like_next =
			next && endpoints_share_source(e, next) && !connection_difference(e, next).key;
		group->kind_end[i] = is_like_next ? group->kind_end[i + 1] : i + 1;
		next = e;
		if (!has_route_settings(e))
			continue;
		if (!group->sample)
			group->sample = e;
		group->is_varied |= e->enforcement != group->sample->enforcement ||
				    route_difference(e, group->sample).key;
	}
	return group->kind_end;
}

static struct member *list_members(struct comparing *c, const struct glob_state *host, size_t *count)
{
	const uint32_t *ids = c->policy->hosts->ids + host->first_id;
	size_t total = 0;
	for (uint32_t i = 0; i < host->id_count; i++)
		total += c->policy->endpoints[ids[i]]->ports.count;
	struct member *members = arena_array(&c->arena, total, sizeof *members);
	if (!members)
		return NULL;
	for (uint32_t i = 0; i < host->id_count; i++)
		CONF_EACH (const int64_t, port, c->policy->endpoints[ids[i]]->ports)
			members[(*count)++] = (struct member){ *port, c->policy->endpoints[ids[i]] };
	qsort(members, total, sizeof *members, compare_members);
	return members;
}

static bool group_host(struct comparing *c, const struct glob_state *host)
{
	struct conf_list *list = &c->hosts[host->first_id];
	size_t count = 0;
	if (list->items)
		return true;
	struct member *members = list_members(c, host, &count);
	struct group *groups = list->items = arena_array(&c->arena, count, sizeof *groups), *last = NULL;
	if (!members || !groups)
		return false;
	for (size_t i = 0; i < count; i++) {
		if (!last || members[i].port != last->members->port) {
			last = &groups[list->count++];
			*last = (struct group){ &members[i], .count = 1 };
		} else if (compare_members(&members[i], &last->members[last->count - 1])) {
			last->members[last->count++] = members[i];
		}
	}
	CONF_EACH (struct group, group, *list)
		if (!survey_group(group, &c->arena) || !check_groups(c, group, group))
			return false;
	return true;
}

static bool hosts_meet(void *context, const struct glob_state *x, const struct glob_state *y)
{
	struct comparing *c = context;
	if (x >= y) /* the walk gives each pair both ways round */
		return x > y || x->id_count == 1 || group_host(c, x);
	if (!group_host(c, x) || !group_host(c, y))
		return false;
	struct conf_list left = c->hosts[x->first_id], right = c->hosts[y->first_id];
	for (size_t i = 0, j = 0; i < left.count && j < right.count;) {
		struct group *a = (struct group *)left.items + i, *b = (struct group *)right.items + j;
		if (a->members->port == b->members->port && !check_groups(c, a, b))
			return false;
		i += a->members->port <= b->members->port;
		j += b->members->port <= a->members->port;
	}
	return true;
}

bool load_check_ambiguity(struct loading *l)
{
	const struct glob *hosts = l->policy->hosts;
	struct comparing c = { l->policy, l->err, .arena = arena_with_limit(l->arena->limit) };
	c.hosts = arena_array(&c.arena, hosts->id_count, sizeof *c.hosts);
	bool agreed = c.hosts && glob_overlaps(hosts, hosts, hosts_meet, &c);
	arena_free(&c.arena);
	return agreed || (!c.refused && error_memory(l->err));
}
