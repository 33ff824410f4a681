/* Bodies that are judged whole. */
#include "tests/fuzz/fuzz.h"

#include "common/text.h"
#include "inspect/graphql.h"
#include "inspect/mcp.h"
#include "inspect/redact.h"

#include <jansson.h>

#define POST "POST / HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"

/* `expected` is jansson's reading of the same text, or NULL if it has none. */
static void walk(struct json_view value, const json_t *expected)
{
	struct json_view name, item = { 0 };
	struct slice text;
	size_t count = 0;
	REQUIRE(json_view_text(value, &fuzz_arena, &text));
	if (json_view_kind(value) == JSON_VIEW_STRING)
		REQUIRE(text_is_utf8(text) && json_view_equals(value, text));
	if (json_is_string(expected))
		REQUIRE(slice_equal(text,
				    slice_of(json_string_value(expected), json_string_length(expected))));
	while (json_view_next(value, &item))
		walk(item, json_array_get(expected, count++));
	for (item = (struct json_view){ 0 }; json_view_next_member(value, &name, &item); count++) {
		REQUIRE(json_view_text(name, &fuzz_arena, &text));
		const json_t *member = json_object_getn(expected, (const char *)text.at, text.len);
		REQUIRE(member || !expected);
		walk(item, member);
	}
	REQUIRE(!expected || count == json_array_size(expected) + json_object_size(expected));
}

FUZZ_TARGET(json, SEED(" {\"a\": [1, -2.5e+3, true, null, {}], \"\\u00e9\\n\": \"\\ud83d\\ude00\xc3\xa9\"} "),
	    SEED("{\"k\":1,\"\\u212a\":\"\\ud800\\u0000\",\"K\":false}"))
{
	struct json_view root, strict;
	json_error_t why;
	json_auto_t *expected = json_loadb((const char *)in.at, in.len,
					   JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &why);
	bool is_strict = json_view_parse_strict(in, &strict, &fuzz_err);
	if (!json_view_parse(in, &root, &fuzz_err)) {
		/* jansson overlooks a NUL after a number or a word. */
		REQUIRE(!is_strict && (!expected || fuzz_err.kind == ERROR_LIMIT || slice_has_byte(in, 0)));
		return false;
	}
	REQUIRE(expected || !is_strict || json_error_code(&why) != json_error_duplicate_key);
	walk(root, expected);
	return is_strict;
}

static void touch_operation(const struct graphql_operation *operation)
{
	fuzz_touch(operation->persisted_key);
	fuzz_touch(operation->name);
	for (size_t i = 0; i < operation->field_count; i++)
		fuzz_touch(operation->fields[i]);
}

FUZZ_TARGET(graphql_document,
	    SEED("mutation M($v: [Int!]! = [1] @d) { x: a(b: {c: \"\\u00e9\", d: \"\"\"\\\"\"\"\"\"\", e: "
		 "-1.5e3}) "
		 "...F ... on T @skip(if: $v) { g { h } } } # note\nfragment F on T { i ...G } fragment G on "
		 "T { j }"),
	    SEED("subscription M { a } query N { b }"))
{
	struct graphql_operation operation;
	if (!graphql_parse(in, SLICE_EMPTY, &fuzz_arena, &operation, &fuzz_err) &&
	    !graphql_parse(in, SLICE("M"), &fuzz_arena, &operation, &fuzz_err))
		return false;
	touch_operation(&operation);
	return true;
}

FUZZ_TARGET(graphql_request,
	    SEED(POST "\r\n[{\"query\":\"query Q{a}\",\"operationName\":\"Q\",\"variables\":{}},"
		      "{\"extensions\":{\"persistedQuery\":{\"version\":1,\"sha256Hash\":\"ab\"}}}]"),
	    SEED("GET /?query=%7Ba%7D&operationName=&extensions={}&id=1 HTTP/1.1\r\nHost: a\r\n\r\n"),
	    SEED("POST / HTTP/1.1\r\nHost: a\r\nContent-Type: application/graphql; charset=utf-8\r\n\r\n{a}"),
	    SEED("{\"type\":\"subscribe\",\"id\":\"1\",\"payload\":{\"query\":\"subscription{a}\"}}"))
{
	struct http_message request;
	struct graphql_request facts;
	if (!graphql_classify_message(in, &fuzz_arena, &facts, &fuzz_err)) {
		if (!fuzz_take_request(&in, &request) ||
		    !graphql_classify_http(&request, in, &fuzz_arena, &facts, &fuzz_err))
			return false;
		REQUIRE(facts.count);
	}
	for (size_t i = 0; i < facts.count; i++)
		touch_operation(&facts.operations[i]);
	return true;
}

static void check_calls(const struct jsonrpc_request *facts)
{
	for (size_t i = 0; i < facts->count; i++) {
		const struct jsonrpc_message *message = &facts->messages[i];
		REQUIRE(!slice_has_byte(message->method, 0) && !slice_has_byte(message->tool, 0));
		fuzz_touch(message->id.raw);
		fuzz_touch(message->arguments.raw);
	}
}

FUZZ_TARGET(
	mcp,
	SEED(POST "\r\n{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\","
		  "\"params\":{\"name\":\"t\",\"arguments\":{\"a\":1}}}"),
	SEED(POST "MCP-Protocol-Version: 2025-03-26\r\n\r\n[{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"result\":{}},"
		  "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}]"),
	SEED(POST
	     "\r\n{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"initialize\",\"params\":{\"protocolVersion\":"
	     "\"2025-11-25\",\"capabilities\":{},\"clientInfo\":{\"name\":\"c\",\"version\":\"1\"}}}"),
	SEED(POST
	     "MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: =?base64?dA==?=\r\n\r\n"
	     "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"t\",\"_meta\":"
	     "{\"" MCP_VERSION_KEY "\":\"2026-07-28\",\"" MCP_CAPABILITIES_KEY "\":{}}}}"),
	SEED("GET / HTTP/1.1\r\nHost: a\r\nAccept: text/event-stream\r\n\r\n"))
{
	struct http_message request;
	struct jsonrpc_request plain = { 0 }, facts = { 0 };
	struct mcp_options options = { MCP_EVERY_REVISION, .strict_tool_names = in.len % 2 };
	if (!fuzz_take_request(&in, &request))
		return false;
	if (jsonrpc_classify(&request, in, &fuzz_arena, &plain, &fuzz_err))
		REQUIRE(plain.count);
	bool is_accepted = mcp_classify(&request, in, &options, &fuzz_arena, &facts, &fuzz_err);
	check_calls(&plain);
	check_calls(&facts);
	return is_accepted;
}

FUZZ_TARGET(redact, SEED("a sk-0123456789abcdef_- sk-short \xc3\xa9"))
{
	struct slice once, twice;
	if (!redact_text(in, &fuzz_arena, &once, &fuzz_err))
		return false;
	REQUIRE(once.len <= in.len);
	REQUIRE(redact_text(once, &fuzz_arena, &twice, &fuzz_err) && slice_equal(once, twice));
	return true;
}
