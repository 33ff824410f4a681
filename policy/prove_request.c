/* Paths, methods, and what may follow an upgrade. */
#include "policy/prove_search.h"

#include <stdio.h>

#define AFTER_UPGRADE SLICE("data after an upgrade")

static void add_hits(struct prover *p, struct arena *arena, struct rule_in_play play,
		     const struct rule_index *index, struct slice key, struct conf_list *rules)
{
	struct glob_hits hits;
	play.denies = index->denies;
	if (index->by_key && glob_search(index->by_key, key, &hits))
		for (uint32_t id; glob_next(&hits, &id);) {
			play.rule = index->rules[id];
			PUSH(p, arena, rules, struct rule_in_play, play);
		}
}

struct conf_list prover_find_rules(struct prover *p, struct arena *arena, enum rule_kind kind,
				   struct slice key)
{
	struct conf_list rules = { 0 };
	EACH_SIDE (side, p)
		for (size_t i = 0; i < side_endpoint_count(side); i++) {
			const struct policy_endpoint *e = side->scope->endpoints[i].endpoint;
			const struct rule_index *allow = kind == RULE_HTTP ? &e->http_allow
									   : &e->message_allow,
						*deny = kind == RULE_HTTP ? &e->http_deny : &e->message_deny;
			struct rule_in_play play = { .endpoint = e, .is_own = side == &p->own };
			if (allow->kind == kind && side->scope->endpoints[i].allows)
				add_hits(p, arena, play, allow, key, &rules);
			if (deny->kind == kind)
				add_hits(p, arena, play, deny, key, &rules);
			play.asks = true;
			if (deny->kind == kind)
				add_hits(p, arena, play, kind == RULE_HTTP ? &e->http_ask : &e->message_ask,
					 key, &rules);
		}
	prover_spend(p, rules.count);
	return rules;
}

static struct probe upgraded(struct prover *p, struct arena *arena, struct probe probe, struct slice protocol)
{
	probe_add_header(p, arena, &probe, "Upgrade", protocol);
	probe_add_header(p, arena, &probe, "Connection", SLICE("Upgrade"));
	if (slice_equal(protocol, SLICE("websocket"))) {
		probe_add_header(p, arena, &probe, "Sec-WebSocket-Version", SLICE("13"));
		probe_add_header(p, arena, &probe, "Sec-WebSocket-Key", SLICE("AAAAAAAAAAAAAAAAAAAAAA=="));
	}
	probe.act = "upgrading to";
	probe.subject = protocol;
	return probe;
}

static void try_bytes(struct prover *p, struct probe upgrade)
{
	upgrade.trial.has_bytes = true;
	upgrade.remark = "and then binary data";
	upgrade.facet = AFTER_UPGRADE;
	probe_try(p, &upgrade);
}

static void try_messages(struct prover *p, struct probe upgrade)
{
	const struct policy_endpoint *chosen = p->own.scope->chosen;
	bool is_graphql = chosen && chosen->is_graphql_mode;
	try_bytes(p, upgrade);
	upgrade.trial.has_message = true;
	upgrade.trial.message = is_graphql ? SLICE("{\"type\":\"ping\"}") : SLICE("x");
	upgrade.facet = AFTER_UPGRADE;
	upgrade.act = is_graphql ? "and then a message that manages the WebSocket"
				 : "and then any WebSocket message";
	upgrade.subject = SLICE_EMPTY;
	probe_try_content(p, &upgrade);
	if (is_graphql)
		prove_operations(p, &upgrade);
}

/* Where the policy reads no body, the boundary may. */
static void try_body(struct prover *p, struct probe probe)
{
	if (side_protocol(&p->boundary) < PROTOCOL_GRAPHQL && !p->boundary.connection.middleware_count)
		return;
	probe.trial.body = SLICE("x");
	probe.remark = "with any body";
	probe_try_content(p, &probe);
}

static void try_http(struct prover *p, const struct probe *probe, struct arena *arena)
{
	if (!probe_try(p, probe))
		return;
	try_body(p, *probe);
	if (!side_protocol(&p->own)) {
		struct probe h2c = upgraded(p, arena, *probe, SLICE("h2c"));
		probe_try(p, &h2c);
	}
	if (slice_equal(probe->trial.method, SLICE("GET")))
		try_messages(p, upgraded(p, arena, *probe, SLICE("websocket")));
	else
		try_bytes(p, upgraded(p, arena, *probe, SLICE("x")));
}

static void try_websocket(struct prover *p, struct probe upgrade)
{
	if (!probe_try(p, &upgrade))
		return;
	try_body(p, upgrade);
	try_messages(p, upgrade);
}

static void prove_query(struct prover *p, const struct probe *outer, struct slice query)
{
	max_align_t space[4 * KIB / sizeof(max_align_t)];
	AUTO(arena_free) struct arena arena = arena_on(space, sizeof space, MIB);
	struct probe probe = *outer;
	enum protocol protocol = side_protocol(&p->own);
	if (query.len)
		probe.trial.target = slice_of_string(arena_printf(
			&arena, "%.*s?%.*s", SLICE_ARGS(outer->trial.target), SLICE_ARGS(query)));
	if (!prover_check(p, probe.trial.target.len))
		return;
	if (protocol >= PROTOCOL_GRAPHQL && slice_equal(probe.trial.method, SLICE("POST")))
		probe_add_header(p, &arena, &probe, "Content-Type", SLICE("application/json"));
	if (protocol >= PROTOCOL_MCP)
		prove_calls(p, &probe);
	else if (protocol == PROTOCOL_GRAPHQL)
		prove_operations(p, &probe);
	else if (protocol == PROTOCOL_WEBSOCKET)
		try_websocket(p, upgraded(p, &arena, probe, SLICE("websocket")));
	else
		try_http(p, &probe, &arena);
}

static void doubt_envelope(struct prover *p, const struct policy_rule *rule)
{
	for (size_t i = 0; i < rule->query.count; i++)
		if (http_list_has(SLICE("query,operationName,extensions,id,documentId,queryId"),
				  rule->query.keys[i]->text))
			prover_doubt(p, "a rule's `query` names a parameter that carries GraphQL");
}

static void prove_method(struct prover *p, struct probe probe, struct slice method, struct conf_list of_path)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	struct conf_list rules = { 0 };
	enum protocol protocol = side_protocol(&p->own);
	CONF_EACH (const struct rule_in_play, found, of_path) {
		struct rule_in_play play = *found;
		struct slice wanted = play.rule->method;
		bool is_for_request = rules_match_method(wanted, method);
		if (!play.rule->query.count)
			continue;
		if (is_for_request)
			PUSH(p, &arena, &rules, struct rule_in_play, play);
		if (is_for_request && protocol == PROTOCOL_GRAPHQL && slice_equal(method, SLICE("GET")))
			doubt_envelope(p, play.rule);
		play.is_for_stream =
			protocol < PROTOCOL_GRAPHQL && (rules_match_method(wanted, WEBSOCKET_TEXT) ||
							rules_match_method(wanted, SLICE("POST")));
		if (play.is_for_stream && (!is_for_request || (play.is_own && !play.denies)))
			PUSH(p, &arena, &rules, struct rule_in_play, play);
	}
	probe.trial.method = method;
	probe.facet = probe.facet.len ? probe.facet : method;
	prove_details(p, RULE_HTTP, rules, prove_query, &probe);
}

static bool is_new_method(struct prover *p, struct arena *arena, struct table *tried, struct slice method)
{
	struct slice folded;
	return prover_spend(p, 1) && http_is_token(method) && !slice_equal(method, SLICE("*")) &&
	       prover_check(p, arena_copy_lower(arena, method, &folded)) &&
	       prover_visit(p, arena, tried, folded);
}

/* Each protocol's own methods. For plain HTTP: those of the presets, those of the rules, and one more. */
static void prove_methods(struct prover *p, const struct probe *probe, struct conf_list rules,
			  struct arena *arena)
{
	static const char *const usual[] = {
		[PROTOCOL_NONE] = "GET,POST,PUT,PATCH,DELETE,HEAD,OPTIONS",
		[PROTOCOL_WEBSOCKET] = "GET",
		[PROTOCOL_GRAPHQL] = "POST,GET",
		[PROTOCOL_MCP] = "POST,GET,DELETE",
		[PROTOCOL_JSON_RPC] = "POST",
	};
	AUTO(table_free) struct table tried = { 0 };
	enum protocol protocol = side_protocol(&p->own);
	bool takes_any = protocol <= PROTOCOL_REST;
	/* A rule for POST also lets data follow a GET's upgrade, which makes a poor first example of it. */
	CONF_EACH (const struct rule_in_play, play, rules)
		if (takes_any && play->is_own && slice_equal(play->rule->method, SLICE("POST")) &&
		    is_new_method(p, arena, &tried, SLICE("POST")))
			prove_method(p, *probe, SLICE("POST"), rules);
	for (struct slice rest = slice_of_string(usual[takes_any ? PROTOCOL_NONE : protocol]), method;
	     rest.len;) {
		slice_cut(&rest, ',', &method);
		if (is_new_method(p, arena, &tried, method))
			prove_method(p, *probe, method, rules);
	}
	if (!takes_any)
		return;
	CONF_EACH (const struct rule_in_play, play, rules)
		if (is_new_method(p, arena, &tried, play->rule->method))
			prove_method(p, *probe, play->rule->method, rules);
	char other[32] = "PURGE";
	for (unsigned i = 1; prover_spend(p, 1) && !is_new_method(p, arena, &tried, slice_of_string(other));
	     i++)
		snprintf(other, sizeof other, "PURGE%u", i);
	struct probe unusual = *probe;
	unusual.facet = SLICE("other methods");
	prove_method(p, unusual, slice_of_string(other), rules);
}

static void doubt_audited_asks(struct prover *p)
{
	const struct policy_scope *own = p->own.scope;
	for (size_t i = 0; own->audits && i < own->count; i++)
		if (own->endpoints[i].endpoint->has_ask_rule && own->endpoints[i].endpoint->deny_rules.count)
			prover_doubt(p,
				     "an endpoint under `enforcement: audit` has both `ask` and deny rules");
}

static void prove_target(struct prover *p, struct probe probe, struct slice target)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	const struct http_message message = { .method = SLICE("GET"), .target = target };
	size_t endpoints = p->own.connection.endpoint_count + p->boundary.connection.endpoint_count;
	if (!prover_spend(p, 30 + endpoints))
		return;
	if (target.len > TARGET_MAX_PATH) {
		prover_doubt(p, "a rule asks for a path that is too long");
		return;
	}
	EACH_SIDE (side, p) {
		struct policy_request request = { 0 };
		if (side->connection.decision.verdict && side->connection.handling == POLICY_PARSE) {
			policy_judge_request(&side->connection, &message, &arena, &request);
			prover_check(p, request.path.len);
		}
		side->scope = request.scope;
	}
	if (prover_spend(p, 1) && (p->own.scope->chosen || !p->own.connection.inspected)) {
		struct conf_list rules = prover_find_rules(p, &arena, RULE_HTTP, p->own.scope->target.path);
		p->rules_in_play = endpoints + rules.count;
		doubt_audited_asks(p);
		probe.trial.has_request = true;
		probe.trial.target = target;
		prove_methods(p, &probe, rules, &arena);
	}
	p->own.scope = p->boundary.scope = NULL;
}

/* A parameter is no part of the canonical path, so this asks about %2F in every class. */
static void prove_encoded_slash(struct prover *p, const struct probe *probe, struct conf_list paths)
{
	static const char *const endings[] = { "x%2Fx", ";%2F" };
	for (size_t i = 0; i < COUNT_OF(endings); i++)
		CONF_EACH (struct slice, path, paths) {
			AUTO(buffer_free) struct buffer target = buffer_with_limit(path->len + KIB);
			buffer_add(&target, *path);
			if (prover_check(p, buffer_add_string(&target, endings[i])))
				prove_target(p, *probe, buffer_slice(&target));
		}
}

void prove_requests(struct prover *p, const struct probe *probe)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	struct splitter splitter = { .p = p, .arena = &arena };
	bool takes_encoded_slash = !p->own.connection.inspected;
	EACH_SIDE (side, p)
		for (size_t i = 0; i < side->connection.endpoint_count; i++) {
			const struct policy_endpoint *e = side->connection.endpoints[i];
			takes_encoded_slash |= side == &p->own && e->allow_encoded_slash;
			splitter_add(&splitter, e->route);
			splitter_add(&splitter, e->rule_scope);
			splitter_add(&splitter, e->http_allow.by_key);
			splitter_add(&splitter, e->http_deny.by_key);
			splitter_add(&splitter, e->http_ask.by_key);
		}
	struct conf_list paths = splitter_split(&splitter, SHAPE_PATH);
	CONF_EACH (struct slice, path, paths)
		prove_target(p, *probe, *path);
	if (takes_encoded_slash && p->boundary.connection.inspected)
		prove_encoded_slash(p, probe, paths);
}
