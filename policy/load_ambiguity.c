/* Endpoints that one connection could match must agree on how it is treated.
 * Hosts that can meet are found by walking the host automaton against itself. The endpoints of one host are
 * then sorted into groups with equal settings, and only groups that differ are compared. */
#include "policy/load.h"

struct comparing {
	struct loading *l;
	const struct policy_endpoint **sorted; /* in the order of the automaton's ids, then by settings */
	uint32_t *group_end;                   /* for each place in `sorted`; 0 until its host is sorted */
	bool failed;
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

static int compare_settings(const void *left, const void *right)
{
	const struct policy_endpoint *a = *(struct policy_endpoint *const *)left,
				     *b = *(struct policy_endpoint *const *)right;
	struct difference d = connection_difference(a, b);
	compare_number(&d, "", (intptr_t)a->entry->source, (intptr_t)b->entry->source);
	compare_number(&d, "", has_route_settings(a), has_route_settings(b));
	compare_number(&d, "", a->enforcement, b->enforcement);
	compare_number(&d, "", a->rank, b->rank);
	return d.key ? d.order : route_difference(a, b).order;
}

static bool share_a_port(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
	CONF_EACH (const int64_t, port, a->ports)
		if (endpoint_has_port(b, *port))
			return true;
	return false;
}

static bool refuse_pair(struct comparing *c, const struct policy_endpoint *a, const struct policy_endpoint *b,
			const char *key)
{
	const struct policy_endpoint *first = a->order < b->order ? a : b, *second = first == a ? b : a;
	c->failed = true;
	return conf_error(c->l->err, conf_at(second->node, key),
			  "this endpoint and the one at %s:%u can match the same traffic, but differ in "
			  "`%s`; make them agree, or give them different hosts, ports or paths",
			  first->node->source, first->node->line, key);
}

/* Two groups that differ in `key`. */
struct clash {
	struct comparing *c;
	const char *key;
	uint32_t start[2], end[2];
	const struct glob *routes[2];
};

static bool check_ports(const struct clash *clash, uint32_t i, uint32_t j)
{
	const struct policy_endpoint *a = clash->c->sorted[i], *b = clash->c->sorted[j];
	return !share_a_port(a, b) || refuse_pair(clash->c, a, b, clash->key);
}

static bool routes_meet(void *context, const struct glob_state *x, const struct glob_state *y)
{
	const struct clash *clash = context;
	for (uint32_t i = 0; i < x->id_count; i++)
		for (uint32_t j = 0; j < y->id_count; j++)
			if (!check_ports(clash, clash->routes[0]->ids[x->first_id + i],
					 clash->routes[1]->ids[y->first_id + j]))
				return false;
	return true;
}

static bool check_routes(struct clash *clash)
{
	AUTO(arena_free) struct arena scratch = arena_with_limit(clash->c->l->arena->limit);
	for (size_t side = 0; side < 2; side++) {
		uint32_t start = clash->start[side], count = clash->end[side] - start;
		struct glob_pattern *routes = arena_array(&scratch, count, sizeof *routes);
		for (uint32_t i = 0; routes && i < count; i++) {
			struct slice path = clash->c->sorted[start + i]->path;
			routes[i] = (struct glob_pattern){ path.len ? path : SLICE("*"), start + i };
		}
		clash->routes[side] = routes ? glob_compile(routes, count, GLOB_WILDCARD, &scratch) : NULL;
		if (!clash->routes[side])
			return false;
	}
	return glob_overlaps(clash->routes[0], clash->routes[1], routes_meet, clash);
}

static bool check_groups(struct comparing *c, uint32_t i, uint32_t j)
{
	const struct policy_endpoint *a = c->sorted[i], *b = c->sorted[j];
	struct clash clash = {
		c, connection_difference(a, b).key, { i, j }, { c->group_end[i], c->group_end[j] }, { 0 }
	};
	bool same_source = a->entry->source == b->entry->source;
	if (!same_source) {
		/* Between sources, the stricter setting holds. Of two lists of addresses, neither is that. */
		struct difference d = { 0 };
		if (a->allowed_ips.count && b->allowed_ips.count)
			compare_texts(&d, "allowed_ips", a->allowed_ips, b->allowed_ips);
		clash.key = d.key;
	}
	if (clash.key) {
		for (uint32_t x = i; x < clash.end[0]; x++)
			for (uint32_t y = j; y < clash.end[1]; y++)
				if (!check_ports(&clash, x, y))
					return false;
		return true;
	}
	if (!same_source || a->rank != b->rank || !has_route_settings(a) || !has_route_settings(b))
		return true;
	clash.key = route_difference(a, b).key;
	if (!clash.key && a->enforcement && b->enforcement && a->enforcement != b->enforcement)
		clash.key = "enforcement";
	return !clash.key || check_routes(&clash);
}

static void sort_host(struct comparing *c, const struct glob_state *host)
{
	const struct policy *policy = c->l->policy;
	uint32_t start = host->first_id, end = start + host->id_count;
	if (c->group_end[start])
		return;
	for (uint32_t i = start; i < end; i++)
		c->sorted[i] = policy->endpoints[policy->hosts->ids[i]];
	qsort(c->sorted + start, host->id_count, sizeof *c->sorted, compare_settings);
	for (uint32_t i = end; i-- > start;)
		c->group_end[i] = i + 1 < end && !compare_settings(&c->sorted[i], &c->sorted[i + 1])
					  ? c->group_end[i + 1]
					  : i + 1;
}

static bool hosts_meet(void *context, const struct glob_state *x, const struct glob_state *y)
{
	struct comparing *c = context;
	if (x > y || (x == y && x->id_count == 1))
		return true; /* the walk gives each pair both ways round */
	sort_host(c, x);
	sort_host(c, y);
	for (uint32_t i = x->first_id; i < x->first_id + x->id_count; i = c->group_end[i])
		for (uint32_t j = x == y ? c->group_end[i] : y->first_id; j < y->first_id + y->id_count;
		     j = c->group_end[j])
			if (!check_groups(c, i, j))
				return false;
	return true;
}

bool load_check_ambiguity(struct loading *l)
{
	const struct glob *hosts = l->policy->hosts;
	struct comparing c = {
		.l = l,
		.sorted = arena_array(l->arena, hosts->id_count, sizeof *c.sorted),
		.group_end = arena_array(l->arena, hosts->id_count, sizeof *c.group_end),
	};
	return (c.sorted && c.group_end && glob_overlaps(hosts, hosts, hosts_meet, &c)) ||
	       (!c.failed && error_memory(l->err));
}
