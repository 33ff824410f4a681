/* Policies, and the requests that they judge. */
#include "tests/fuzz/fuzz.h"

#include "common/text.h"
#include "inspect/target.h"
#include "policy/bundle.h"

#define POLICY(endpoint) \
	"version: 1\nnetwork_policies:\n  a:\n    binaries: [{path: /bin/*}]\n    endpoints:\n    " \
	"- " endpoint "\n"
#define HEAD " HTTP/1.1\r\nHost: a.test\r\n"
#define JSON "Content-Type: application/json\r\n\r\n"
#define UPGRADE \
	"Upgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Version: 13\r\n" \
	"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"

static void check_decision(const struct policy_decision *decision)
{
	REQUIRE(decision->reason.len && decision->layer &&
		(decision->code || decision->verdict == POLICY_ALLOW));
	fuzz_touch(decision->reason);
	fuzz_touch(decision->entry);
}

/* What follows the head serves as the body, or as a message after an upgrade. */
static enum policy_verdict judge(const struct policy *policy, struct slice in)
{
	static const struct program_image image = { SLICE_INIT("/bin/curl"), .trust = IMAGE_TRUSTED };
	static const struct program program = { PROGRAM_KNOWN, .images = &image, .image_count = 1 };
	struct http_message message;
	struct policy_connection connection;
	struct policy_request request;
	struct policy_message judged;
	struct slice host;
	uint16_t port;
	if (!fuzz_take_request(&in, &message) || !target_parse_authority(message.authority, &host, &port))
		return POLICY_DENY;
	if (in.len && !http_message_upgrades(&message))
		http_message_set_length(&message, in.len);
	policy_judge_connection(policy, &program, host, port ? port : 443, &fuzz_arena, &connection);
	check_decision(&connection.decision);
	if (connection.handling != POLICY_PARSE)
		return connection.decision.verdict;
	policy_judge_request(&connection, &message, &fuzz_arena, &request);
	if (request.body_limit)
		policy_judge_body(&request, in, &fuzz_arena);
	check_decision(&request.decision);
	REQUIRE(connection.decision.verdict || !request.decision.verdict);
	policy_nearest_rule(&request);
	if (request.decision.verdict && request.filters_tools)
		policy_lists_tool(&request, request.tool);
	if (!request.decision.verdict || !http_message_upgrades(&message) ||
	    request.stream != POLICY_STREAM_MESSAGES)
		return request.decision.verdict;
	policy_judge_message(&request, text_is_utf8(in), in, &fuzz_arena, &judged);
	check_decision(&judged.decision);
	return judged.decision.verdict;
}

/* A policy, a NUL and a request. */
FUZZ_TARGET(
	policy,
	SEED(POLICY(
		"{host: '*.a.test', ports: [443, 80], protocol: rest, enforcement: enforce, rules: [{allow: "
		"{method: GET, path: '/{a,b}/[c-e]?/**', query: {q: {any: [x*]}}}}], "
		"deny_rules: [{method: '*', path: /a/cc/no}]}") "\0GET /a/cd/e?q=x HTTP/1.1\r\nHost: "
								"b.a.test\r\n\r\n"),
	SEED(POLICY(
		"{host: a.test, port: 443, path: /g, protocol: graphql, persisted_queries: allow_registered, "
		"graphql_persisted_queries: {k: {operation_type: query, fields: [a]}}, "
		"rules: [{allow: {operation_type: query, operation_name: Q*, fields: [a]}}]}") "\0POST "
											       "/g" HEAD JSON
											       "{\"query\":"
											       "\"query "
											       "Q{a}\"}"),
	SEED(POLICY(
		"{host: a.test, port: 443, protocol: mcp, mcp: {versions: ['2025-03-26'], max_body_bytes: "
		"999}, "
		"rules: [{allow: {method: tools/call, tool: t*, arguments: {r: a/*}}}]}") "\0POST /" HEAD
		     JSON "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\","
											  "\"params\":{"
											  "\"name\":\"t\","
											  "\"arguments\":{"
											  "\"r\":\"a/b\"}}}"),
	SEED(POLICY(
		"{host: a.test, port: 443, protocol: websocket, access: read-write}") "network_middlewares: "
										      "{k: {middleware: "
										      "openshell/regex, "
										      "config: {mode: "
										      "redact}, "
										      "endpoints: {include: "
										      "['**']}}}\n\0GET "
										      "/" HEAD UPGRADE
										      "sk-0123456789abcdef"),
	SEED(POLICY("{host: a.test, port: 443, tls: skip, allowed_ips: [10.0.0.0/8, 'fd00::1']}\n"
		    "    - {host: '*.b.test', port: 1, protocol: json-rpc, rules: [{allow: {method: "
		    "m}}]}") "filesystem_policy: {include_workdir: true, read_only: [/usr], read_write: "
			     "[/tmp]}\n"
			     "landlock: {compatibility: best_effort}\nprocess: {run_as_user: "
			     "sandbox}\n\0GET /" HEAD "\r\n"))
{
	struct slice text;
	slice_cut(&in, 0, &text);
	AUTO(policy_bundle_freep) struct policy_bundle *bundle = policy_bundle_new();
	if (!policy_bundle_add_text(bundle, "input", text, &fuzz_err) ||
	    !policy_bundle_finish(bundle, false, &fuzz_err))
		return false;
	/* The proxy judges with an imported copy. */
	json_auto_t *exported = policy_bundle_export(bundle);
	AUTO(policy_freep) struct policy *imported = policy_import(exported, &fuzz_err);
	REQUIRE(imported);
	enum policy_verdict verdict = judge(policy_bundle_policy(bundle), in);
	REQUIRE(judge(imported, in) == verdict);
	return verdict;
}

/* Without the cost of loading, many more requests are tried. */
FUZZ_TARGET(decisions, SEED("GET /r/a/../b%2ec?q=x1&z" HEAD "X-HTTP-Method-Override: GET\r\n\r\n"),
	    SEED("POST /g" HEAD JSON "[{\"query\":\"mutation{add}\"},{\"query\":\"{a}\"}]"),
	    SEED("GET /g" HEAD UPGRADE "{\"type\":\"start\",\"id\":\"1\",\"payload\":{\"query\":\"{a}\"}}"),
	    SEED("POST /m" HEAD JSON "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\","
		 "\"params\":{\"name\":\"t\",\"arguments\":{\"r\":[\"a/b\",1.0]}}}"),
	    SEED("POST /j" HEAD JSON "[{\"jsonrpc\":\"2.0\",\"method\":\"m\"}]"))
{
	static const char text[] = "version: 1\n"
				   "network_policies:\n"
				   "  a:\n"
				   "    binaries: [{path: /bin/*}]\n"
				   "    endpoints:\n"
				   "    - {host: a.test, port: 443, path: /r/**, protocol: rest,\n"
				   "       rules: [{allow: {method: GET, path: /r/*.c, query: {q: x*}}}],\n"
				   "       deny_rules: [{method: '*', path: /r/no/**}]}\n"
				   "    - {host: a.test, port: 443, path: /g, protocol: graphql,\n"
				   "       rules: [{allow: {operation_type: query}},\n"
				   "               {allow: {operation_type: mutation, fields: [add]}}]}\n"
				   "    - {host: a.test, port: 443, path: /m, protocol: mcp,\n"
				   "       mcp: {allow_all_known_mcp_methods: true},\n"
				   "       rules: [{allow: {tool: t, arguments: {r: a/*}}}]}\n"
				   "    - {host: a.test, port: 443, path: /j, protocol: json-rpc,\n"
				   "       rules: [{allow: {method: m}}]}\n";
	static struct policy_bundle *bundle;
	if (!bundle) {
		bundle = policy_bundle_new();
		REQUIRE(policy_bundle_add_text(bundle, "fixed", slice_of_string(text), &fuzz_err) &&
			policy_bundle_finish(bundle, false, &fuzz_err));
	}
	return judge(policy_bundle_policy(bundle), in);
}
