/* Checks an endpoint's own keys and derives its settings. Its rules are load_rules.c's. */
#include "policy/load.h"

enum { DEFAULT_BODY_LIMIT = 65536, MAX_LABEL = 63, MAX_NAME = 253 };

#define refuse(key, ...) conf_error(l->err, conf_at(e->node, key), __VA_ARGS__)
#define warn(key, ...) load_warn(l, conf_at(e->node, key), __VA_ARGS__)

static const char *wildcard_problem(struct slice host)
{
	size_t labels = 0;
	for (bool more = true; more; labels++) {
		struct slice label;
		more = slice_cut(&host, '.', &label);
		if (slice_find(label, SLICE("**"), NULL) && (labels || label.len > 2))
			return "`**` must be the whole first label";
		if (labels && label.len > 1 && slice_has_byte(label, '*'))
			return "after the first label, `*` must be a whole label";
	}
	return labels < 3 ? "a wildcard needs at least three labels, as in *.example.com" : NULL;
}

static bool is_dns_name(struct slice host)
{
	size_t label = 0;
	for (size_t i = 0; i < host.len; i++) {
		uint8_t byte = host.at[i];
		if (byte == '.' ? !label
				: !ascii_is_alphanumeric(byte) && !slice_has_byte(SLICE("-_*"), byte))
			return false;
		label = byte == '.' ? 0 : label + 1;
		if (label > MAX_LABEL)
			return false;
	}
	return label && host.len <= MAX_NAME;
}

static bool load_host(struct loading *l, struct policy_endpoint *e)
{
	struct ip ip;
	bool is_ip = ip_parse(e->host, &ip), is_wildcard = slice_has_byte(e->host, '*');
	const char *problem = is_wildcard ? wildcard_problem(e->host) : NULL;
	if (problem)
		return refuse("host", "the host `%.*s` is too broad or malformed: %s", SLICE_ARGS(e->host),
			      problem);
	if (e->protocol == PROTOCOL_TCP && (is_ip || !is_dns_name(e->host)))
		return refuse("host",
			      "`protocol: tcp` needs a `host` that is a DNS name, without a final dot");
	if (!e->host.len && e->protocol == PROTOCOL_MCP)
		return refuse("host", "`protocol: mcp` needs a `host`");
	if (!e->host.len)
		return e->allowed_ips.count || refuse("host", "an endpoint needs a `host`, or `allowed_ips`");
	if (!load_check_glob(l, conf_at(e->node, "host"), e->host, GLOB_HOST))
		return false;
	if (!host_normalise(e->host, l->arena, &e->host))
		return error_memory(l->err);
	if (is_ip || is_wildcard || is_dns_name(e->host))
		return true;
	if (endpoint_is_blanket(e))
		return refuse("host", "this is not a host name or an IP address");
	warn("host",
	     "nothing matches the host `%.*s`: write a bare name in ASCII, with no scheme, port or path",
	     SLICE_ARGS(e->host));
	return true;
}

static int compare_slices(const void *a, const void *b)
{
	return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

static bool load_addresses(struct loading *l, struct policy_endpoint *e)
{
	struct slice *texts = e->allowed_ips.items;
	size_t count = 0;
	if (!texts)
		return true;
	if (e->public_only)
		return refuse("public_only", "`public_only` and `allowed_ips` exclude each other");
	struct ip_range *ranges = arena_array(l->arena, e->allowed_ips.count, sizeof *ranges);
	CONF_EACH (struct slice, text, e->allowed_ips)
		if (!ranges || !arena_copy_lower(l->arena, slice_trim(*text), text))
			return error_memory(l->err);
	qsort(texts, e->allowed_ips.count, sizeof *texts, compare_slices);
	CONF_EACH (struct slice, text, e->allowed_ips) {
		if (count && slice_equal(*text, texts[count - 1]))
			continue;
		if (!ip_range_parse(*text, &ranges[count]) || address_range_is_forbidden(&ranges[count])) {
			e->bad_address = text->len ? *text : SLICE("\"\"");
			warn("allowed_ips",
			     "`%.*s` is no address range, or holds loopback or link-local addresses, so "
			     "every connection to this endpoint is denied",
			     SLICE_ARGS(*text));
		}
		texts[count++] = *text;
	}
	e->allowed_ips.count = count;
	e->addresses = (struct address_rule){ ADDRESS_LISTED, (uint32_t)count, ranges };
	return true;
}

static bool is_set(const struct conf_node *value)
{
	return !conf_is_empty(value) &&
	       !(value->scalar == CONF_BOOLEAN && slice_equal_nocase(value->text, SLICE("false"))) &&
	       !(value->scalar == CONF_INTEGER && slice_equal(value->text, SLICE("0")));
}

static bool check_tcp(struct loading *l, const struct policy_endpoint *e)
{
	static const char *const fitting[] = { "host",        "port",
					       "ports",       "protocol",
					       "allowed_ips", "public_only",
					       "tls",         "allow_uninspected_credentials" };
	for (size_t i = 0; e->protocol == PROTOCOL_TCP && i < e->node->count; i++) {
		const struct conf_node *key = e->node->items[2 * i];
		bool fits = !is_set(e->node->items[2 * i + 1]);
		for (size_t j = 0; j < COUNT_OF(fitting); j++)
			fits |= slice_equal(key->text, slice_of_string(fitting[j]));
		if (!fits)
			return conf_error(l->err, key,
					  "`protocol: tcp` relays bytes unread, so `%.*s` cannot apply",
					  SLICE_ARGS(key->text));
	}
	return true;
}

static bool load_route(struct loading *l, struct policy_endpoint *e)
{
	for (size_t i = 0; i < e->path.len; i++)
		e->rank += e->path.at[i] != '*' && (e->path.at[i] & 0xc0) != 0x80;
	e->rank -= endpoint_is_blanket(e);
	if (!e->path.len || path_is_everything(e->path))
		return true;
	if (e->path.at[0] != '/')
		return refuse("path", "an endpoint's `path` must begin with /, or be **");
	if (!load_check_glob(l, conf_at(e->node, "path"), e->path, GLOB_PATH))
		return false;
	e->reads_path = true;
	e->route = glob_compile_any(&e->path, 1, GLOB_ROUTE, l->arena);
	e->rule_scope = glob_compile_any(&e->path, 1, GLOB_PATH, l->arena);
	return (e->route && e->rule_scope) || error_memory(l->err);
}

static bool load_protocol(struct loading *l, struct policy_endpoint *e)
{
	bool is_rpc = e->protocol == PROTOCOL_MCP || e->protocol == PROTOCOL_JSON_RPC;
	const char *name = protocol_name(e->protocol);
	if (e->access && e->rules.count)
		return refuse("access", "`access` and `rules` exclude each other");
	if (e->deny_rules.count && !e->protocol)
		return refuse("deny_rules", "`deny_rules` needs a `protocol`, such as rest");
	if (is_rpc && e->access)
		return refuse("access", "`protocol: %s` has no `access` presets; write `rules`", name);
	if (e->protocol && e->protocol != PROTOCOL_TCP && !e->access && !e->rules.count &&
	    !e->mcp.allow_all_known_mcp_methods)
		return refuse("protocol", "`protocol: %s` needs %s`rules`", name,
			      is_rpc ? "" : "`access` or ");
	if (e->protocol == PROTOCOL_SQL && e->enforcement == ENFORCEMENT_ENFORCE)
		return refuse("enforcement", "SQL is relayed unread, so it cannot be enforced");
	if (e->tls == TLS_TERMINATE || e->tls == TLS_PASSTHROUGH)
		warn("tls", "TLS is terminated by default, which is all that this means; only `tls: skip` "
			    "relays it unread");

	e->inspected = e->protocol < PROTOCOL_TCP ? e->protocol : PROTOCOL_NONE;
	if (!e->protocol && (e->rules.count || (e->access && e->access != ACCESS_FULL))) {
		e->inspected = PROTOCOL_REST;
		warn(e->access ? "access" : "rules",
		     "there is no `protocol`, so requests are judged as `rest`");
	} else if (!e->protocol && (e->access || (e->path.len && !e->credential_binding.node))) {
		warn(e->access ? "access" : "path",
		     "there is no `protocol`, so every request is allowed, on every path");
	}
	return true;
}

static bool load_versions(struct loading *l, struct policy_endpoint *e)
{
	const struct conf_node *versions = conf_find(e->mcp.node, "versions");
	if (versions && !versions->count)
		return conf_error(l->err, versions,
				  "`versions` may not be empty; leave it out to accept every known revision");
	e->mcp_options.revisions = versions ? 0 : MCP_EVERY_REVISION;
	for (size_t i = 0; versions && i < versions->count; i++) {
		unsigned revision = mcp_revision_named(versions->items[i]->text);
		if (revision <= MCP_2024_11_05 || (revision & e->mcp_options.revisions))
			return conf_error(l->err, versions->items[i],
					  "`versions` takes 2025-03-26, 2025-06-18, 2025-11-25 and "
					  "2026-07-28, each at most once");
		e->mcp_options.revisions |= revision;
	}
	return true;
}

static bool load_options(struct loading *l, struct policy_endpoint *e)
{
	static const char *const mcp_only[] = { "strict_tool_names", "allow_all_known_mcp_methods",
						"versions" };
	for (size_t i = 0; e->protocol != PROTOCOL_MCP && i < COUNT_OF(mcp_only); i++)
		if (!conf_is_empty(conf_find(e->mcp.node, mcp_only[i])))
			return conf_error(l->err, conf_at(e->mcp.node, mcp_only[i]),
					  "`mcp.%s` needs `protocol: mcp`", mcp_only[i]);
	e->mcp_options.strict_tool_names =
		e->mcp.strict_tool_names || conf_is_empty(conf_find(e->mcp.node, "strict_tool_names"));

	int64_t limit = conf_is_empty(e->mcp.node) ? e->json_rpc.max_body_bytes : e->mcp.max_body_bytes;
	if (e->protocol == PROTOCOL_GRAPHQL)
		limit = e->graphql_max_body_bytes;
	if (e->inspected >= PROTOCOL_GRAPHQL)
		e->body_limit = limit ? (size_t)limit : DEFAULT_BODY_LIMIT;
	return load_versions(l, e);
}

static bool load_credentials(struct loading *l, struct policy_endpoint *e)
{
	struct policy_credentials *c = &e->credentials;
	c->provider = e->credential_binding.provider;
	if (c->credential_signing && !c->signing_service.len)
		return refuse("credential_signing", "`credential_signing` needs a `signing_service`");
	if (c->credential_signing && c->request_body_credential_rewrite)
		return refuse(
			"credential_signing",
			"`credential_signing` and `request_body_credential_rewrite` exclude each other");
	CONF_EACH (struct slice, name, c->credential_headers)
		if (!http_is_token(*name))
			return refuse("credential_headers", "`%.*s` is not a header's name",
				      SLICE_ARGS(*name));
	e->has_credential_settings =
		c->provider.len || c->request_body_credential_rewrite || c->websocket_credential_rewrite ||
		c->credential_signing || c->credential_headers.count || c->credential_query_params.count ||
		c->credential_in_path || c->allow_foreign_credentials || c->allow_uninspected_credentials;
	return true;
}

static int compare_registered(const void *a, const void *b, void *map)
{
	const struct conf_node **keys = ((struct conf_map *)map)->keys;
	return slice_compare(keys[*(const uint32_t *)a]->text, keys[*(const uint32_t *)b]->text);
}

static bool load_registry(struct loading *l, struct policy_endpoint *e)
{
	struct conf_map *map = &e->graphql_persisted_queries;
	if (!map->count)
		return true;
	e->registry = arena_array(l->arena, map->count, sizeof *e->registry);
	if (!e->registry)
		return error_memory(l->err);
	for (uint32_t i = 0; i < map->count; i++) {
		struct policy_persisted *query = (struct policy_persisted *)map->items + i;
		unsigned types = load_operation_types(query->operation_type);
		if (__builtin_popcount(types) != 1)
			return conf_error(l->err, conf_at(query->node, "operation_type"),
					  "`operation_type` must be query, mutation or subscription");
		query->operation = (struct graphql_operation){ .type = __builtin_ctz(types),
							       .name = query->operation_name,
							       .fields = query->fields.items,
							       .field_count = query->fields.count };
		e->registry[i] = i;
	}
	qsort_r(e->registry, map->count, sizeof *e->registry, compare_registered, map);
	return true;
}

static bool allows_everything(const struct policy_endpoint *e)
{
	bool everything = e->access == ACCESS_FULL || (!e->protocol && !e->inspected) ||
			  e->protocol == PROTOCOL_TCP ||
			  (e->mcp.allow_all_known_mcp_methods && !e->has_tool_rule);
	CONF_EACH (struct policy_allow, item, e->rules) {
		const struct policy_rule *rule = &item->allow;
		bool any_method = slice_equal(rule->method, SLICE("*"));
		everything |= e->protocol == PROTOCOL_SQL        ? slice_equal(rule->command, SLICE("*"))
			      : e->protocol == PROTOCOL_JSON_RPC ? any_method
			      : e->protocol == PROTOCOL_GRAPHQL
				      ? slice_equal(rule->operation_type, SLICE("*")) &&
						!rule->operation_name.len && !rule->fields.count
				      : any_method && path_is_everything(rule->path) && !rule->query.count;
	}
	return everything && !e->deny_rules.count && !e->has_ask_rule && !(e->inspected && e->route);
}

/* Rules that nothing would apply must not look as if they held. */
static bool check_unread(struct loading *l, struct policy_endpoint *e)
{
	if (e->protocol == PROTOCOL_SQL)
		return e->enforcement == ENFORCEMENT_AUDIT || allows_everything(e) ||
		       refuse("protocol", "SQL is relayed unread, so these rules would never apply; write "
					  "`access: full`, or `enforcement: audit`");
	if (e->tls != TLS_SKIP)
		return true;
	if (!allows_everything(e))
		return refuse("tls", "`tls: skip` relays bytes unread, so this endpoint's rules would never "
				     "apply; remove one or the other");
	e->inspected = PROTOCOL_NONE;
	return true;
}

static bool load_ask_rules(struct loading *l, struct policy_endpoint *e)
{
	CONF_EACH (struct policy_allow, item, e->rules) {
		if (!item->allow.node == !item->ask.node)
			return conf_error(l->err, item->node ? item->node : e->node,
					  "a rule needs either `allow` or `ask`");
		if (item->ask.node)
			item->allow = item->ask;
		e->has_ask_rule |= item->ask.node != NULL;
	}
	return true;
}

bool load_endpoint(struct loading *l, struct policy_endpoint *e)
{
	if (!e->ports.count && !e->port)
		return refuse("port", "an endpoint needs a `port` or `ports`, from 1 to 65535");
	if (!e->ports.count)
		e->ports = (struct conf_list){ &e->port, 1 };
	return check_tcp(l, e) && load_ask_rules(l, e) && load_host(l, e) && load_addresses(l, e) &&
	       load_route(l, e) && load_protocol(l, e) && load_options(l, e) && load_credentials(l, e) &&
	       load_registry(l, e) && load_check_rules(l, e) && check_unread(l, e) &&
	       (!e->inspected || load_index_rules(l, e));
}
