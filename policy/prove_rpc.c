/* MCP and JSON-RPC. A batch passes only if each of its messages would, so single ones are enough. */
#include "common/text.h"
#include "inspect/mcp_methods.h"
#include "policy/prove_search.h"

#include <openssl/evp.h>

#define TOOLS_CALL SLICE("tools/call")

static struct slice header_value(struct prover *p, struct arena *arena, struct slice text)
{
	if (http_is_token(text))
		return text;
	uint8_t *encoded = arena_alloc(arena, (text.len + 2) / 3 * 4 + 1);
	const char *value = NULL;
	if (encoded && EVP_EncodeBlock(encoded, text.at, (int)text.len) >= 0)
		value = arena_printf(arena, "=?base64?%s?=", encoded);
	prover_check(p, value);
	return slice_of_string(value);
}

/* Writes the least that MCP asks of a call. The first parameter, if it is a string, is `subject`. */
static void write_params(struct buffer *out, const struct mcp_method *method, struct slice subject,
			 struct slice arguments, unsigned revision)
{
	const char *comma = "";
	buffer_add_string(out, ",\"params\":{");
	for (size_t i = 0; method && i < MCP_MAX_REQUIRED && method->required[i].name.len; i++, comma = ",") {
		enum json_view_kind kind = method->required[i].kind;
		buffer_printf(out, "%s\"%.*s\":", comma, SLICE_ARGS(method->required[i].name));
		if (kind == JSON_VIEW_STRING)
			text_add_json(out, subject);
		else
			buffer_add_string(out, kind == JSON_VIEW_OBJECT ? "{}" : "1");
	}
	if (arguments.len)
		buffer_printf(out, ",\"arguments\":%.*s", SLICE_ARGS(arguments));
	if (revision == MCP_2026_07_28)
		buffer_printf(
			out, "%s\"_meta\":{\"" MCP_VERSION_KEY "\":\"%.*s\",\"" MCP_CAPABILITIES_KEY "\":{}}",
			comma, SLICE_ARGS(mcp_revision_name(revision)));
	buffer_add_byte(out, '}');
}

static void add_revision(struct prover *p, struct arena *arena, struct probe *probe, unsigned revision)
{
	probe_add_header(p, arena, probe, "MCP-Protocol-Version", mcp_revision_name(revision));
	if (side_protocol(&p->boundary) == PROTOCOL_MCP &&
	    !(p->boundary.scope->chosen->mcp_options.revisions & revision))
		probe->remark = arena_printf(arena, "under the revision %.*s",
					     SLICE_ARGS(mcp_revision_name(revision)));
}

/* A revision of 0 is plain JSON-RPC. For a tool, the probe has its name and arguments. */
static void try_call(struct prover *p, struct probe probe, struct slice name, const char *id,
		     unsigned revision)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	AUTO(buffer_free) struct buffer body = buffer_with_limit(2 * MIB);
	const struct mcp_method *method = mcp_method_named(name);
	bool is_tool = revision && slice_equal(name, TOOLS_CALL);
	struct slice subject = is_tool ? probe.subject : SLICE("x");
	if (!prover_spend(p, 15))
		return;
	buffer_printf(&body, "{\"jsonrpc\":\"2.0\",\"id\":%s,\"method\":", id);
	text_add_json(&body, name);
	if (revision) {
		write_params(&body, method, subject, probe.arguments, revision);
		add_revision(p, &arena, &probe, revision);
	}
	if (revision == MCP_2026_07_28)
		probe_add_header(p, &arena, &probe, "Mcp-Method", name);
	if (revision == MCP_2026_07_28 && method && method->has_subject)
		probe_add_header(p, &arena, &probe, "Mcp-Name", header_value(p, &arena, subject));
	prover_check(p, buffer_add_byte(&body, '}'));
	probe.trial.body = buffer_slice(&body);
	probe.act = is_tool ? "calling the tool" : "calling the method";
	probe.subject = probe.facet = is_tool ? subject : name;
	probe_try_content(p, &probe);
}

/* Every revision has the same tools, so one that both sides take and one that only the policy does are
 * enough. */
static void prove_arguments(struct prover *p, const struct probe *outer, struct slice arguments)
{
	unsigned own = p->own.scope->chosen->mcp_options.revisions;
	unsigned shared = side_protocol(&p->boundary) == PROTOCOL_MCP
				  ? own & p->boundary.scope->chosen->mcp_options.revisions
				  : 0;
	unsigned sets[] = { shared, own & ~shared };
	struct probe probe = *outer;
	probe.arguments = arguments;
	for (size_t i = 0; i < COUNT_OF(sets); i++)
		if (sets[i])
			try_call(p, probe, TOOLS_CALL, "1",
				 sets[i] & MCP_2025_11_25 ? MCP_2025_11_25 : sets[i] & -sets[i]);
}

static void prove_tool(struct prover *p, struct probe probe, struct slice tool)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	struct conf_list found = prover_find_rules(p, &arena, RULE_CALL, tool), rules = { 0 };
	CONF_EACH (const struct rule_in_play, play, found)
		if (play->rule->arguments.count)
			PUSH(p, &arena, &rules, struct rule_in_play, *play);
	probe.subject = tool;
	p->rules_in_play += found.count;
	prove_details(p, RULE_CALL, rules, prove_arguments, &probe);
	p->rules_in_play -= found.count;
}

/* The classes of tools do not tell lengths apart. A long name has a twin with an odd byte, which the boundary
 * refuses as well, unless the globs of a strict endpoint deny every such twin. */
static void doubt_long_tools(struct prover *p)
{
	const struct policy_scope *own = p->own.scope;
	if (own->chosen->mcp_options.strict_tool_names || side_protocol(&p->boundary) != PROTOCOL_MCP ||
	    !p->boundary.scope->chosen->mcp_options.strict_tool_names)
		return;
	for (size_t i = 0; i < own->count; i++)
		if (own->endpoints[i].endpoint->mcp_options.strict_tool_names &&
		    own->endpoints[i].endpoint->message_deny.by_key)
			prover_doubt(p, "endpoints that differ in `strict_tool_names` share a path");
}

/* Streams, responses and the end of a session. */
static void try_transport(struct prover *p, struct probe probe, unsigned revision)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	add_revision(p, &arena, &probe, revision);
	if (slice_equal(probe.trial.method, SLICE("GET"))) {
		probe.act = "opening an MCP stream";
		probe_add_header(p, &arena, &probe, "Accept", SLICE("text/event-stream"));
	} else if (slice_equal(probe.trial.method, SLICE("DELETE"))) {
		probe.act = "ending an MCP session";
		probe_add_header(p, &arena, &probe, "Mcp-Session-Id", SLICE("x"));
	} else {
		probe.act = "answering an MCP server";
		probe.trial.body = SLICE("{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}");
	}
	probe.facet = slice_of_string(probe.act);
	(probe.trial.body.len ? probe_try_content : probe_try)(p, &probe);
}

static void add_index(struct splitter *methods, struct splitter *tools, const struct rule_index *index)
{
	if (index->kind != RULE_CALL)
		return;
	splitter_add(methods, index->by_name);
	splitter_add(tools, index->by_key);
	/* A method that MCP does not define is compared with a rule's as text. */
	for (size_t i = 0; i < index->count; i++)
		if (!rule_has_tool(index->rules[i]))
			splitter_add_text(methods, index->rules[i]->method);
	prover_spend(methods->p, index->count);
}

static void prove_mcp(struct prover *p, const struct probe *probe, struct splitter *methods,
		      struct splitter *tools)
{
	struct conf_list names = splitter_split(tools, SHAPE_TOOL);
	doubt_long_tools(p);
	CONF_EACH (struct slice, tool, names)
		if (prover_spend(p, 1))
			prove_tool(p, *probe, *tool);
	for (size_t i = 0; mcp_method_at(i); i++)
		splitter_add_text(methods, mcp_method_at(i)->name);
	names = splitter_split(methods, SHAPE_TEXT);
	CONF_EACH (struct slice, name, names)
		for (unsigned revision = MCP_2026_07_28; revision && !slice_equal(*name, TOOLS_CALL);
		     revision >>= 1)
			try_call(p, *probe, *name, "1", revision);
}

static void prove_json_rpc(struct prover *p, struct probe probe, struct splitter *methods)
{
	struct conf_list names = splitter_split(methods, SHAPE_TEXT);
	CONF_EACH (struct slice, name, names)
		try_call(p, probe, *name, "1", 0);
	probe.remark = "in a form that MCP does not have";
	if (side_protocol(&p->boundary) == PROTOCOL_MCP)
		CONF_EACH (struct slice, name, names)
			try_call(p, probe, *name, "1.5", 0);
}

void prove_calls(struct prover *p, const struct probe *probe)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	struct splitter methods = { .p = p, .arena = &arena }, tools = methods;
	bool is_post = slice_equal(probe->trial.method, SLICE("POST"));
	EACH_SIDE (side, p)
		for (size_t i = 0; is_post && i < side_endpoint_count(side); i++) {
			add_index(&methods, &tools, &side->scope->endpoints[i].endpoint->message_allow);
			add_index(&methods, &tools, &side->scope->endpoints[i].endpoint->message_deny);
		}
	if (side_protocol(&p->own) == PROTOCOL_JSON_RPC) {
		prove_json_rpc(p, *probe, &methods);
		return;
	}
	if (is_post)
		prove_mcp(p, probe, &methods, &tools);
	for (unsigned revision = MCP_2025_11_25; revision; revision >>= 1)
		try_transport(p, *probe, revision);
}
