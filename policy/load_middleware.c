#include "policy/load.h"

enum { MAX_MIDDLEWARES = 10, MAX_SELECTORS = 32 };

struct redactor_config {
	const struct conf_node *node;
	int mode;
};
static const struct conf_key redactor_keys[] = {
	{ CONF_KEY(struct redactor_config, mode), .type = CONF_ONE_OF("redact") },
	{ 0 },
};
static const struct conf_type redactor_type = { CONF_RECORD, .name = "config", .keys = redactor_keys };

static bool check_config(struct loading *l, const struct policy_middleware *stage)
{
	struct redactor_config config = { 0 };
	if (stage->config && stage->is_redactor)
		return conf_read(stage->config, &redactor_type, &config, l->arena, l->err);
	if (stage->config && stage->config->kind != CONF_MAPPING)
		return conf_error(l->err, stage->config, "`config` needs a mapping");
	if (!stage->is_redactor)
		load_warn(l, conf_at(stage->node, "middleware"), "Postern has no middleware `%.*s`, so %s",
			  SLICE_ARGS(stage->middleware),
			  stage->on_error == ON_ERROR_FAIL_OPEN
				  ? "it is skipped"
				  : "traffic to the hosts that it selects is denied");
	return true;
}

static bool is_host_glob(struct slice text)
{
	for (size_t i = 0; i < text.len; i++)
		if (text.at[i] <= ' ' || text.at[i] == '{' || text.at[i] == '}')
			return false;
	return text.len && text.at[0] != '.' && !slice_ends_with(text, SLICE(".")) &&
	       !slice_find(text, SLICE(".."), NULL) && !glob_check(text, GLOB_NAME);
}

static bool compile_selector(struct loading *l, const struct conf_node *where, struct conf_list patterns,
			     const struct glob **glob)
{
	CONF_EACH (struct slice, pattern, patterns)
		if (!is_host_glob(*pattern))
			return conf_error(
				l->err, where,
				"`%.*s` is not a host glob: it may have no spaces, braces or empty labels",
				SLICE_ARGS(*pattern));
	*glob = glob_compile_any(patterns.items, patterns.count, GLOB_HOST, l->arena);
	return *glob || error_memory(l->err);
}

static bool stop_at_first(void *met, UNUSED const struct glob_state *a, UNUSED const struct glob_state *b)
{
	*(bool *)met = true;
	return false;
}

static bool clearly_excluded(const struct policy_middleware *stage, struct slice included, struct slice host)
{
	CONF_EACH (struct slice, excluded, stage->endpoints.exclude)
		if (slice_equal(*excluded, SLICE("**")) || slice_equal_nocase(*excluded, included) ||
		    slice_equal_nocase(*excluded, host))
			return true;
	uint8_t literal[GLOB_MAX_LENGTH];
	struct slice name = slice_has_byte(host, '*') ? included : host;
	for (size_t i = 0; i < name.len; i++)
		literal[i] = ascii_lower(name.at[i]);
	return !slice_has_byte(name, '*') &&
	       glob_match(stage->exclude, slice_of(literal, name.len)) == GLOB_HIT;
}

static bool check_skipped(struct loading *l, const struct policy_middleware *stage,
			  const struct policy_endpoint *endpoint)
{
	AUTO(arena_free) struct arena scratch = arena_with_limit(64 * MIB);
	struct slice host = endpoint_hosts(endpoint);
	const struct glob *hosts = glob_compile_any(&host, 1, GLOB_HOST, &scratch);
	CONF_EACH (struct slice, pattern, stage->endpoints.include) {
		const struct glob *included = glob_compile_any(pattern, 1, GLOB_HOST, &scratch);
		bool met = false;
		if (!hosts || !included || (!glob_overlaps(hosts, included, stop_at_first, &met) && !met))
			return error_memory(l->err);
		if (met && !clearly_excluded(stage, *pattern, host))
			return conf_error(l->err, stage->endpoints.node,
					  "`%.*s` cannot read the traffic of the `tls: skip` endpoint on "
					  "line %u; exclude that host, or set `on_error: fail_open`",
					  SLICE_ARGS(stage->name), endpoint->node->line);
	}
	return true;
}

static bool load_stage(struct loading *l, const struct policy_document *document,
		       struct policy_middleware *stage)
{
	const struct policy_selector *hosts = &stage->endpoints;
	stage->is_redactor = slice_equal(stage->middleware, SLICE("openshell/regex"));
	if (hosts->include.count + hosts->exclude.count > MAX_SELECTORS)
		return conf_error(l->err, hosts->node, "a middleware may list at most %d hosts",
				  MAX_SELECTORS);
	if (!check_config(l, stage) ||
	    !compile_selector(l, conf_at(hosts->node, "include"), hosts->include, &stage->include) ||
	    !compile_selector(l, conf_at(hosts->node, "exclude"), hosts->exclude, &stage->exclude))
		return false;
	CONF_EACH (struct policy_entry, entry, document->network_policies)
		CONF_EACH (struct policy_endpoint, endpoint, entry->endpoints)
			if (endpoint->tls == TLS_SKIP && stage->on_error != ON_ERROR_FAIL_OPEN &&
			    !check_skipped(l, stage, endpoint))
				return false;
	return true;
}

bool load_middlewares(struct loading *l, struct policy_document *document)
{
	struct conf_map map = document->network_middlewares;
	struct policy_middleware *stages = map.items;
	if (map.count > MAX_MIDDLEWARES)
		return conf_error(l->err, map.keys[MAX_MIDDLEWARES],
				  "a policy may have at most %d middlewares", MAX_MIDDLEWARES);
	for (size_t i = 0; i < map.count; i++) {
		if (!map.keys[i]->text.len)
			return conf_error(l->err, map.keys[i], "a middleware's key may not be empty");
		if (!stages[i].name.len)
			stages[i].name = map.keys[i]->text;
		for (size_t j = 0; j < i; j++)
			if (stages[j].order == stages[i].order)
				return conf_error(l->err, conf_at(stages[i].node, "order"),
						  "`%.*s` has the same `order` as `%.*s`",
						  SLICE_ARGS(stages[i].name), SLICE_ARGS(stages[j].name));
		if (!load_stage(l, document, &stages[i]))
			return false;
	}
	return true;
}
