/* Checks an endpoint's rules against its protocol. */
#include "policy/load.h"

#define refuse(key, ...) conf_error(c->l->err, conf_at(c->rule->node, key), __VA_ARGS__)
#define warn(key, ...) load_warn(c->l, conf_at(c->rule->node, key), __VA_ARGS__)

struct checking {
	struct loading *l;
	struct policy_endpoint *endpoint;
	struct policy_rule *rule;
	bool denies;
};

unsigned load_operation_types(struct slice text)
{
	unsigned types = 0;
	for (enum graphql_type type = GRAPHQL_QUERY; type <= GRAPHQL_SUBSCRIPTION; type++)
		if (slice_equal_nocase(text, graphql_type_name(type)) || slice_equal(text, SLICE("*")))
			types |= 1U << type;
	return types;
}

static bool has_glob_syntax(struct slice text)
{
	for (size_t i = 0; i < text.len; i++)
		if (slice_has_byte(SLICE("*?[]{}"), text.at[i]))
			return true;
	return false;
}

static bool check_matcher(struct checking *c, const struct policy_matcher *matcher, enum glob_syntax syntax)
{
	CONF_EACH (struct slice, glob, matcher->any) {
		if (!load_check_glob(c->l, matcher->node, *glob, syntax))
			return false;
		if (c->denies && syntax == GLOB_NAME && slice_ends_with(*glob, SLICE("*")) &&
		    !slice_ends_with(*glob, SLICE(".**")) && !slice_equal(*glob, SLICE("**")))
			load_warn(c->l, matcher->node,
				  "`*` stops at a dot, so `%.*s` does not deny a value with a further dot; "
				  "`**` alone matches every value",
				  SLICE_ARGS(*glob));
	}
	return true;
}

static bool check_matchers(struct checking *c, struct conf_map matchers, enum glob_syntax syntax)
{
	CONF_EACH (struct policy_matcher, matcher, matchers)
		if (!check_matcher(c, matcher, syntax))
			return false;
	return true;
}

static bool is_usual_method(struct slice method)
{
	return http_list_has(SLICE("GET,POST,PUT,PATCH,DELETE,HEAD,OPTIONS,*,WEBSOCKET_TEXT"), method);
}

static bool check_http_rule(struct checking *c)
{
	const struct policy_rule *rule = c->rule;
	const char *missing = !rule->method.len ? "method" : !rule->path.len ? "path" : NULL;
	if (missing)
		warn(missing, "this rule has no `%s`, so it %s%s", missing,
		     c->denies ? "denies any " : "allows nothing", c->denies ? missing : "");
	if (rule->method.len && !is_usual_method(rule->method))
		warn("method", "`%.*s` is an unusual HTTP method", SLICE_ARGS(rule->method));
	if (rule->path.len && !slice_has_byte(SLICE("/{"), rule->path.at[0]) &&
	    !slice_starts_with(rule->path, SLICE("**")))
		warn("path", "every path begins with /, so `%.*s` matches none; `**` matches all",
		     SLICE_ARGS(rule->path));
	else if (c->denies && slice_ends_with(rule->path, SLICE("/*")))
		warn("path", "`*` stops at a slash, so `%.*s` does not deny deeper paths; `%.*s*` does",
		     SLICE_ARGS(rule->path), SLICE_ARGS(rule->path));
	return true;
}

static bool check_operation_rule(struct checking *c)
{
	struct policy_rule *rule = c->rule;
	bool has_http_key = rule->method.len || rule->path.len || rule->query.count;
	rule->operation_types = load_operation_types(rule->operation_type);
	if (!rule->operation_types)
		return refuse("operation_type",
			      "a GraphQL rule needs an `operation_type`: query, mutation, subscription or *");
	if (has_http_key && c->endpoint->protocol == PROTOCOL_WEBSOCKET)
		return refuse("operation_type",
			      "a rule for GraphQL operations may not have `method`, `path` or `query`");
	if (has_http_key)
		warn("method",
		     "`method`, `path` and `query` do not narrow a GraphQL rule; the endpoint's `path` does");
	CONF_EACH (struct slice, field, rule->fields) {
		if (!field->len)
			return refuse("fields", "`fields` may not hold an empty string");
		if (!load_check_glob(c->l, conf_at(rule->node, "fields"), *field, GLOB_NAME))
			return false;
	}
	return load_check_glob(c->l, conf_at(rule->node, "operation_name"), rule->operation_name, GLOB_NAME);
}

static bool check_websocket_rule(struct checking *c)
{
	if (rule_has_operation(c->rule))
		return check_operation_rule(c);
	if (!c->denies && c->endpoint->is_graphql_mode && slice_equal_nocase(c->rule->method, WEBSOCKET_TEXT))
		return refuse(
			"method",
			"on a WebSocket that carries GraphQL, only rules for operations can allow messages");
	return check_http_rule(c);
}

static bool check_json_rpc_rule(struct checking *c)
{
	struct slice method = c->rule->method;
	if (!method.len || (has_glob_syntax(method) && !slice_equal(method, SLICE("*"))))
		return refuse("method", "a JSON-RPC rule needs a `method`: an exact name, or *");
	return load_check_glob(c->l, conf_at(c->rule->node, "method"), method, GLOB_METHOD);
}

static bool check_tool_rule(struct checking *c)
{
	const struct policy_rule *rule = c->rule;
	if (rule->method.len && !slice_equal(rule->method, SLICE("tools/call")))
		return refuse("method", "a rule about tools or their arguments needs `method: tools/call`");
	CONF_EACH (struct slice, glob, rule->tool.any)
		if (!c->endpoint->mcp_options.strict_tool_names && has_glob_syntax(*glob))
			return conf_error(c->l->err, rule->tool.node,
					  "a glob for tools needs `mcp.strict_tool_names: true`");
	return check_matcher(c, &rule->tool, GLOB_NAME) && check_matchers(c, rule->arguments, GLOB_TEXT);
}

/* A rule for every tool beside rules for some is a slip, which would undo them. */
static bool check_beside_tool_rules(struct checking *c)
{
	struct slice method = c->rule->method;
	const struct glob *glob = glob_compile_any(&method, 1, GLOB_NAME, c->l->arena);
	if (!glob)
		return error_memory(c->l->err);
	return (method.len ? glob_match(glob, SLICE("tools/call")) != GLOB_HIT : c->denies) ||
	       refuse("method", "this rule covers every tool, while others of this endpoint allow only some; "
				"give it a `tool`");
}

static bool check_mcp_rule(struct checking *c)
{
	const struct policy_rule *rule = c->rule;
	if (!rule->method.len && !c->endpoint->mcp.allow_all_known_mcp_methods)
		return refuse(
			"method",
			"an MCP rule needs a `method`, unless `mcp.allow_all_known_mcp_methods` is true");
	if (rule_has_tool(rule))
		return check_tool_rule(c);
	if (has_glob_syntax(rule->method) && !slice_starts_with(rule->method, SLICE("tools/")))
		return refuse("method", "only an MCP method that begins `tools/` may be a glob; "
					"`mcp.allow_all_known_mcp_methods` allows them all");
	return load_check_glob(c->l, conf_at(rule->node, "method"), rule->method, GLOB_NAME) &&
	       (!c->endpoint->has_tool_rule || check_beside_tool_rules(c));
}

static bool check_rule(struct checking *c)
{
	const struct policy_rule *rule = c->rule;
	enum protocol protocol = c->endpoint->inspected;
	bool is_rpc = protocol == PROTOCOL_MCP || protocol == PROTOCOL_JSON_RPC;
	if (rule_has_tool(rule) && protocol != PROTOCOL_MCP)
		return refuse("tool", "`tool`, `params` and `arguments` need `protocol: mcp`");
	if (is_rpc && (rule->path.len || rule->query.count))
		return refuse("path", "a rule for %s has no `path` or `query`; put `path` on the endpoint",
			      protocol_name(protocol));
	if (protocol == PROTOCOL_REST && rule_has_operation(rule))
		return refuse("operation_type",
			      "a rule for GraphQL operations needs `protocol: graphql` or `websocket`");
	if ((is_rpc && rule_has_operation(rule)) || (protocol && rule->command.len))
		warn("command", "this rule has keys of another protocol than %s, which are ignored",
		     protocol_name(protocol));
	if (!load_check_glob(c->l, conf_at(rule->node, "path"), rule->path, GLOB_PATH) ||
	    !check_matchers(c, rule->query, GLOB_NAME))
		return false;
	static bool (*const checks[])(struct checking *) = {
		[PROTOCOL_REST] = check_http_rule,         [PROTOCOL_WEBSOCKET] = check_websocket_rule,
		[PROTOCOL_GRAPHQL] = check_operation_rule, [PROTOCOL_MCP] = check_mcp_rule,
		[PROTOCOL_JSON_RPC] = check_json_rpc_rule,
	};
	return !protocol || checks[protocol](c);
}

/* Notes what the checks of other rules depend on. */
static bool survey_rule(struct checking *c)
{
	struct policy_rule *rule = c->rule;
	for (size_t i = 0; i < rule->params.count; i++) {
		if (!slice_equal(rule->params.keys[i]->text, SLICE("name")))
			return conf_error(c->l->err, rule->params.keys[i],
					  "`params` takes only `name`, under `protocol: mcp`; a tool's "
					  "arguments go in `arguments`");
		if (rule->tool.node)
			return refuse("tool", "`tool` is short for `params.name`; write only one of them");
		rule->tool = *(struct policy_matcher *)rule->params.items;
	}
	c->endpoint->has_tool_rule |= !c->denies && rule_has_tool(rule);
	c->endpoint->is_graphql_mode |=
		c->endpoint->protocol == PROTOCOL_WEBSOCKET && rule_has_operation(rule);
	return true;
}

static bool each_rule(struct loading *l, struct policy_endpoint *endpoint, bool (*check)(struct checking *))
{
	CONF_EACH (struct policy_allow, item, endpoint->rules)
		if (!check(&(struct checking){ l, endpoint, &item->allow, false }))
			return false;
	CONF_EACH (struct policy_rule, rule, endpoint->deny_rules)
		if (!check(&(struct checking){ l, endpoint, rule, true }))
			return false;
	return true;
}

static bool some_rule_has_a_subject(const struct policy_endpoint *e)
{
	CONF_EACH (struct policy_allow, item, e->rules) {
		const struct policy_rule *rule = &item->allow;
		if (rule->method.len || rule->path.len || rule->command.len || rule_has_operation(rule) ||
		    rule_has_tool(rule))
			return true;
	}
	return false;
}

bool load_check_rules(struct loading *l, struct policy_endpoint *e)
{
	bool allows_all = e->mcp.allow_all_known_mcp_methods;
	e->is_graphql_mode =
		e->protocol == PROTOCOL_WEBSOCKET &&
		(e->graphql_persisted_queries.count || e->persisted_queries == PERSISTED_ALLOW_REGISTERED);
	if (!each_rule(l, e, survey_rule))
		return false;
	if (e->rules.count && !allows_all && !some_rule_has_a_subject(e))
		return conf_error(l->err, conf_at(e->node, "rules"),
				  "these rules say nothing that could be allowed");
	if (e->rules.count && allows_all && !e->has_tool_rule)
		load_warn(l, conf_at(e->node, "rules"),
			  "`allow_all_known_mcp_methods` allows every known method, so rules that name only "
			  "methods narrow nothing");
	return each_rule(l, e, check_rule);
}
