/* Hosts, ports, addresses, and what may pass a connection unread. */
#include "policy/prove_search.h"

static void add_pointers(struct buffer *key, const void *pointers, size_t count)
{
	buffer_add(key, slice_of(&count, sizeof count));
	buffer_add(key, slice_of(pointers, count * sizeof(void *)));
}

struct slice prover_connect(struct prover *p, const struct probe *probe, struct arena *arena)
{
	const struct trial *trial = &probe->trial;
	struct buffer key = buffer_with_limit(arena->limit);
	prover_spend(p, 15 + p->connection_cost * size_max(trial->program.image_count, 1) / STEP_PARTS);
	p->rules_in_play = 0;
	EACH_SIDE (side, p) {
		struct policy_connection *connection = &side->connection;
		policy_judge_connection(side->policy, &trial->program, trial->host, trial->port, arena,
					connection);
		prover_check(p, strcmp(connection->decision.code, "out_of_memory") != 0);
		side->scope = NULL;
		add_pointers(&key, connection->endpoints, connection->endpoint_count);
		add_pointers(&key, connection->middlewares, connection->middleware_count);
	}
	return prover_take(p, arena, &key);
}

struct addresses {
	struct prover *p;
	bool is_reachable, has_excess;
	struct ip excess;
};

static bool admits(const struct side *side, const struct ip *ip)
{
	return side->connection.host_loopback || !address_check(side->connection.addresses, ip);
}

static void try_address(void *context, const struct ip *ip)
{
	struct addresses *found = context;
	struct prover *p = found->p;
	if (found->has_excess ||
	    !prover_spend(p, 1 + (p->own.connection.addresses.range_count +
				  p->boundary.connection.addresses.range_count) /
					     8) ||
	    !admits(&p->own, ip))
		return;
	found->is_reachable = true;
	found->has_excess = !admits(&p->boundary, ip);
	found->excess = *ip;
}

static bool names_host(const struct policy_connection *connection)
{
	for (size_t i = 0; i < connection->endpoint_count; i++)
		if (slice_equal(connection->endpoints[i]->host, connection->host))
			return true;
	return false;
}

/* An address that no endpoint names stands for many, so it is searched as a name would be. */
static struct addresses search_addresses(struct prover *p)
{
	const struct policy_connection *own = &p->own.connection, *boundary = &p->boundary.connection;
	struct addresses found = { .p = p };
	struct ip ip = ip_from_v4((const uint8_t[]){ 127, 0, 0, 1 });
	if (own->host_loopback || ((names_host(own) || names_host(boundary)) && ip_parse(own->host, &ip))) {
		try_address(&found, &ip);
	} else if (!own->addresses.ranges && address_rule_equal(own->addresses, boundary->addresses)) {
		found.is_reachable = true;
	} else {
		ip.bytes[12] = 10; /* the most telling of internal addresses */
		try_address(&found, &ip);
		EACH_SIDE (side, p)
			address_each_edge(side->connection.addresses, try_address, &found);
	}
	return found;
}

static void try_at_address(struct prover *p, struct probe probe, const struct ip *ip)
{
	char text[IP_TEXT_SIZE];
	struct slice address = slice_of_string(ip_format(ip, text));
	probe.trial.has_addresses = true;
	probe.trial.addresses = &address;
	probe.trial.address_count = 1;
	if (ip_parse(probe.trial.host, &(struct ip){ 0 }))
		probe.trial.host = address;
	probe_report_traffic(p, &probe);
}

static void try_unread(struct prover *p, const struct probe *probe, struct arena *arena)
{
	const struct policy_connection *own = &p->own.connection, *boundary = &p->boundary.connection;
	struct probe bytes = *probe, fronted = *probe;
	bytes.trial.has_bytes = true;
	if (own->handling != POLICY_PARSE) {
		fronted.trial.has_request = true;
		fronted.trial.method = SLICE("GET");
		fronted.trial.target = SLICE("/");
		fronted.remark = "naming another host, as nothing there is read";
		probe_add_header(p, arena, &fronted, "Host",
				 slice_equal(own->host, SLICE("other.test")) ? SLICE("another.test")
									     : SLICE("other.test"));
		probe_try(p, &fronted);
	} else {
		probe_try(p, &bytes);
	}
	if (own->handling == POLICY_TCP && boundary->handling == POLICY_TLS_SKIP)
		probe_report_setting(p, &bytes, "protocol");
	if (own->allow_uninspected_credentials && !boundary->allow_uninspected_credentials)
		probe_report_setting(p, probe, "allow_uninspected_credentials");
}

/* A request shows best what a new connection is good for, but the connection is an excess even without. */
static void try_new_connection(struct prover *p, const struct probe *probe)
{
	p->has_shown_connection = false;
	if (p->own.connection.handling == POLICY_PARSE)
		prove_requests(p, probe);
	if (!p->has_shown_connection)
		probe_report_traffic(p, probe);
	if (p->pace == PROVER_LEAVING)
		p->pace = PROVER_GOING;
}

void prove_connection(struct prover *p, const struct probe *probe)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	struct slice key = prover_connect(p, probe, &arena);
	if (!p->own.connection.decision.verdict)
		return;
	struct addresses addresses = search_addresses(p);
	if (!addresses.is_reachable)
		return;
	if (!p->boundary.connection.decision.verdict) {
		try_new_connection(p, probe);
		return;
	}
	if (addresses.has_excess)
		try_at_address(p, *probe, &addresses.excess);
	if (!prover_visit(p, &p->arena, &p->visited, key))
		return;
	if (p->own.connection.handling == POLICY_PARSE)
		prove_requests(p, probe);
	if (prover_spend(p, 1))
		try_unread(p, probe, &arena);
}

static void find_endpoints(struct prover *p, const struct policy *policy, struct slice host,
			   struct arena *arena, struct conf_list *endpoints)
{
	struct glob_hits hits;
	if (glob_search(policy->hosts, host, &hits))
		for (uint32_t id; glob_next(&hits, &id);)
			PUSH(p, arena, endpoints, const struct policy_endpoint *, policy->endpoints[id]);
}

static void prove_port(struct prover *p, struct slice host, uint16_t port, struct conf_list of_host)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	struct probe probe = { .trial = {
				       .program.identity = PROGRAM_ANONYMOUS, .host = host, .port = port } };
	struct conf_list endpoints = { 0 };
	size_t work = 0;
	CONF_EACH (const struct policy_endpoint *, e, of_host) {
		work += 1 + (*e)->ports.count / 16;
		if (endpoint_has_port(*e, port))
			PUSH(p, &arena, &endpoints, const struct policy_endpoint *, *e);
	}
	p->connection_cost = work * STEP_PARTS / 4;
	if (prover_spend(p, work))
		prove_programs(p, &probe, endpoints);
}

/* A witness has a colon only if a pattern asks for one. */
static bool is_host(struct prover *p, struct slice host, struct conf_list endpoints)
{
	if (!slice_has_byte(host, ':') || ip_parse(host, &(struct ip){ 0 }))
		return true;
	CONF_EACH (const struct policy_endpoint *, e, endpoints)
		if (slice_equal((*e)->host, host))
			return false;
	prover_doubt(p, "a glob for hosts picks out IPv6 addresses");
	return false;
}

static void prove_host(struct prover *p, struct slice host)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	AUTO(table_free) struct table ports = { 0 };
	struct conf_list endpoints = { 0 };
	find_endpoints(p, p->own.policy, host, &arena, &endpoints);
	size_t own_count = endpoints.count;
	find_endpoints(p, p->boundary.policy, host, &arena, &endpoints);
	if (!own_count || !is_host(p, host, endpoints))
		return;
	for (const struct policy_endpoint **e = endpoints.items; own_count--; e++)
		CONF_EACH (const int64_t, port, (*e)->ports)
			if (prover_spend(p, 1) &&
			    prover_visit(p, &arena, &ports, slice_of(port, sizeof *port)))
				prove_port(p, host, (uint16_t)*port, endpoints);
}

void prove_hosts(struct prover *p)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	struct splitter splitter = { .p = p, .arena = &arena };
	EACH_SIDE (side, p) {
		splitter_add(&splitter, side->policy->hosts);
		for (size_t i = 0; i < side->policy->middleware_count; i++) {
			splitter_add(&splitter, side->policy->middlewares[i]->include);
			splitter_add(&splitter, side->policy->middlewares[i]->exclude);
		}
	}
	struct conf_list hosts = splitter_split(&splitter, SHAPE_HOST);
	CONF_EACH (struct slice, host, hosts)
		if (prover_spend(p, 5))
			prove_host(p, *host);
}
