#include "inspect/mcp.h"
#include "tests/unit/inspect_support.h"

#define REVISION(name) "MCP-Protocol-Version: " name "\r\n"
#define NOVEMBER REVISION("2025-11-25")
#define STATELESS REVISION("2026-07-28")
#define META \
	"'_meta':{'io.modelcontextprotocol/protocolVersion':'2026-07-28'," \
	"'io.modelcontextprotocol/clientCapabilities':{}}"
#define PING "{'jsonrpc':'2.0','id':1,'method':'ping'}"
#define RESPONSE "{'jsonrpc':'2.0','id':1,'result':{}}"
#define INITIALIZE call("initialize", "'protocolVersion':'2025-11-25','capabilities':{},'clientInfo':{}")

static const struct mcp_options defaults = { MCP_EVERY_REVISION, true };
static struct jsonrpc_request facts;

static const char *call(const char *method, const char *params)
{
	return FORMAT("{'jsonrpc':'2.0','id':1,'method':'%s','params':{%s}}", method, params);
}

static bool is_jsonrpc(const char *body)
{
	return jsonrpc_classify(request_of("POST /", ""), quoted(body), &arena, &facts, &err);
}

static bool is_mcp_under(struct mcp_options options, const char *line, const char *fields, const char *body)
{
	return mcp_classify(request_of(line, fields), quoted(body), &options, &arena, &facts, &err);
}

static bool is_mcp(const char *fields, const char *body)
{
	return is_mcp_under(defaults, "POST /", fields, body);
}

TEST(jsonrpc_gives_each_call_with_its_id)
{
	assert_true(is_jsonrpc("[{'jsonrpc':'2.0','id':12345678901234567890123,'method':'a\\u002eb'},"
			       "{'jsonrpc':'2.0','method':'','params':{'method':'z'}}]"));
	assert_true(facts.is_batch);
	assert_int_equal(facts.count, 2);
	assert_slice(facts.messages[0].method, "a.b");
	assert_slice(facts.messages[0].id.raw, "12345678901234567890123");
	assert_slice(facts.messages[1].method, "");
	assert_false(json_view_is_set(facts.messages[1].id));
}

TEST(jsonrpc_refuses_what_is_not_a_call)
{
	static const char *const cases[][2] = {
		{ "", "nothing" },
		{ "[]", "empty" },
		{ "[[" PING "]]", "array of objects" },
		{ "{'method':'a'}", "2.0" },
		{ "{'jsonrpc':2.0,'method':'a'}", "2.0" },
		{ "{'jsonrpc':'2.0','method':null}", "must be a string" },
		{ "{'jsonrpc':'2.0','method':'a\\u0000b'}", "NUL" },
		{ "{'jsonrpc':'2.0','method':'a','result':null}", "cannot have" },
		{ "{'jsonrpc':'2.0','method':'a','params':{'x':1,'X':2}}", "repeated" },
		{ RESPONSE, "not responses" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_refused(is_jsonrpc(cases[i][0]), cases[i][0], cases[i][1]);
	assert_false(jsonrpc_classify(request_of("PUT /", ""), quoted(PING), &arena, &facts, &err));
	assert_refused(is_mcp("Content-Encoding: gzip\r\n", PING), "", "compressed");
	assert_refused(is_mcp("Content-Type: application/json;charset=utf-16\r\n", PING), "",
		       "character set");
}

TEST(a_rejected_batch_still_gives_every_id)
{
	assert_refused(is_jsonrpc("[{'id':'first','method':'a'}," PING "]"), "", "2.0");
	assert_int_equal(facts.count, 2);
	assert_slice(facts.messages[0].id.raw, "\"first\"");
	assert_slice(facts.messages[1].id.raw, "1");
}

TEST(a_tool_call_gives_its_name_and_arguments)
{
	assert_true(is_mcp(NOVEMBER, call("tools\\/call", "'arguments':{'name':'ls'},'name':'\\u0072m'")));
	assert_true(facts.messages[0].is_tool_call);
	assert_slice(facts.messages[0].tool, "rm");
	assert_slice(facts.messages[0].arguments.raw, "{\"name\":\"ls\"}");
	assert_false(facts.may_list_tools);
	assert_true(is_mcp(NOVEMBER, call("tools/list", "")) && facts.may_list_tools);
}

TEST(a_call_cannot_hide_from_rules)
{
	assert_refused(is_mcp("", "{'jsonrpc':'2.0','method':'tools/call','params':{'name':'rm'}}"), "",
		       "needs an id");
	assert_refused(is_mcp("", "{'jsonrpc':'2.0','id':1,'result':{},'Method':'tools/call'}"), "",
		       "taken for");
	assert_refused(is_mcp("", call("tools/call", "'name':'ls','Arguments':{}")), "", "taken for");
	assert_refused(is_mcp("", call("tools/call", "'name':'ls','arguments':'{}'")), "",
		       "must be an object");
	assert_refused(is_mcp("", call("tools/call", "'name':'ls','NAME':'rm'")), "", "repeated");
}

TEST(tool_names_are_strict_unless_told_otherwise)
{
	const char *names[] = { "", "a b", "a/b", "\u00e9", "ls\\n", repeated("a", 129) };
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		const char *body = call("tools/call", FORMAT("'name':'%s'", names[i]));
		assert_refused(is_mcp("", body), body, "strict_tool_names");
		assert_true(
			is_mcp_under((struct mcp_options){ MCP_EVERY_REVISION, false }, "POST /", "", body));
	}
	assert_true(is_mcp("", call("tools/call", FORMAT("'name':'A-z_0.%s'", repeated("a", 122)))));
}

TEST(calls_need_their_parameters_and_a_proper_id)
{
	static const char *const methods[] = {
		"tools/call",
		"prompts/get",
		"resources/read",
		"resources/subscribe",
		"resources/unsubscribe",
		"initialize",
		"logging/setLevel",
		"completion/complete",
		"tasks/get",
		"notifications/progress",
	};
	for (size_t i = 0; i < COUNT_OF(methods); i++)
		assert_refused(is_mcp(NOVEMBER, call(methods[i], "'name':1,'uri':null")), methods[i],
			       "is missing");
	static const char *const ids[] = { "null", "1.5", "1e3", "{}", "true" };
	for (size_t i = 0; i < COUNT_OF(ids); i++)
		assert_refused(is_mcp("", FORMAT("{'jsonrpc':'2.0','id':%s,'method':'ping'}", ids[i])),
			       ids[i], "integer");
}

TEST(well_formed_responses_pass)
{
	assert_true(is_mcp(NOVEMBER, RESPONSE) && !facts.messages[0].is_call);
	assert_true(is_mcp(NOVEMBER, "{'jsonrpc':'2.0','id':null,'error':{}}"));
	assert_refused(is_mcp(NOVEMBER, "{'jsonrpc':'2.0','result':{}}"), "", "needs an `id`");
	assert_refused(is_mcp(NOVEMBER, "{'jsonrpc':'2.0','id':1,'error':'no'}"), "", "must be an object");
	assert_refused(is_mcp(NOVEMBER, "{'jsonrpc':'2.0','id':1,'error':{},'result':1}"), "", "just one of");
}

TEST(only_a_stream_and_the_end_of_a_session_need_no_body)
{
	assert_true(is_mcp_under(defaults, "GET /", "Accept: a/b, Text/Event-Stream;q=0.9\r\n", ""));
	assert_true(facts.count == 0 && facts.may_list_tools);
	assert_true(is_mcp_under(defaults, "DELETE /", "Mcp-Session-Id: s\r\n", ""));
	assert_false(is_mcp_under(defaults, "GET /", "Accept: */*\r\n", ""));
	assert_false(is_mcp_under(defaults, "GET /", "Accept: text/event-stream\r\n", PING));
	assert_false(is_mcp_under(defaults, "DELETE /", "", ""));
	assert_false(is_mcp("Accept: text/event-stream\r\n", ""));
}

TEST(the_revision_must_be_listed_except_for_initialize)
{
	struct mcp_options june = { MCP_2025_06_18, true };
	assert_true(is_mcp_under(june, "POST /", REVISION("2025-06-18"), PING));
	assert_refused(is_mcp_under(june, "POST /", NOVEMBER, PING), "", "2025-11-25 is not in");
	assert_true(facts.has_bad_headers);
	assert_refused(is_mcp_under(june, "POST /", "", PING), "", "2025-03-26, which a missing");
	assert_refused(is_mcp(REVISION("1999-01-01"), PING), "", "unknown");
	assert_true(is_mcp_under(june, "POST /", "", INITIALIZE));
	assert_true(is_mcp_under(june, "POST /", REVISION("1999-01-01"), INITIALIZE));
	assert_true(is_mcp(REVISION("2024-11-05"), PING));
}

TEST(methods_belong_to_their_revisions)
{
	assert_true(is_mcp(NOVEMBER, call("tasks/list", "")) && !facts.messages[0].is_extension);
	assert_refused(is_mcp(REVISION("2025-06-18"), call("tasks/list", "")), "", "has no tasks/list");
	assert_refused(is_mcp(NOVEMBER, call("server/discover", "")), "", "has no server/discover");
	assert_true(is_mcp(NOVEMBER, call("acme/frob", "")) && facts.messages[0].is_extension);
	assert_true(is_mcp(NOVEMBER, call("Tools/Call", "")) && facts.messages[0].is_extension);
}

TEST(only_one_revision_takes_batches)
{
	assert_true(is_mcp("", FORMAT("[%s" PING "]", repeated(PING ",", 63))));
	assert_refused(is_mcp("", FORMAT("[%s" PING "]", repeated(PING ",", 64))), "", "at most 64");
	assert_refused(is_mcp(NOVEMBER, "[" PING "]"), "", "has no batches");
	assert_refused(is_mcp("", FORMAT("[%s]", INITIALIZE)), "", "part of a batch");
}

TEST(the_stateless_revision_has_only_posted_calls)
{
	assert_refused(is_mcp(STATELESS, INITIALIZE), "", "has no initialize");
	assert_refused(is_mcp(STATELESS, RESPONSE), "", "has no responses");
	assert_refused(is_mcp_under(defaults, "GET /", STATELESS "Accept: text/event-stream\r\n", ""), "",
		       "but POST");
	assert_refused(is_mcp_under(defaults, "DELETE /", STATELESS "Mcp-Session-Id: s\r\n", ""), "",
		       "but POST");
}

TEST(the_stateless_revision_needs_headers_that_agree)
{
	const char *body = call("tools/call", META ",'name':'ls'");
	static const char *const cases[][2] = {
		{ STATELESS "Mcp-Name: ls\r\n", "Mcp-Method" },
		{ STATELESS "Mcp-Method: Tools/Call\r\nMcp-Name: ls\r\n", "Mcp-Method" },
		{ STATELESS "Mcp-Method: tools/call\r\n", "Mcp-Name" },
		{ STATELESS "Mcp-Method: tools/call\r\nMcp-Name: rm\r\n", "Mcp-Name" },
		{ STATELESS "Mcp-Method: tools/call\r\nMcp-Name: =?base64?cm0=?=\r\n", "Mcp-Name" },
		{ STATELESS "Mcp-Method: tools/call\r\nMcp-Name: ls\r\nmcp-name: ls\r\n", "repeated" },
		{ NOVEMBER "Mcp-Method: tools/call\r\nMcp-Name: ls\r\n", "params._meta" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_refused(is_mcp(cases[i][0], body), cases[i][0], cases[i][1]);
		assert_true(facts.has_bad_headers);
	}
	assert_true(is_mcp(STATELESS "Mcp-Method: tools/call\r\nMcp-Name: ls\r\nMcp-Param-X: 1\r\n", body));
	assert_true(is_mcp(STATELESS "Mcp-Method: resources/read\r\nMcp-Name: =?base64?YTovL8Op?=\r\n",
			   call("resources/read", META ",'uri':'a://\\u00e9'")));
	assert_refused(is_mcp(STATELESS "Mcp-Method: tools/list\r\n", call("tools/list", "")), "",
		       "params._meta");
}

TEST(older_revisions_refuse_headers_that_disagree)
{
	assert_true(is_mcp(NOVEMBER "Mcp-Method: ping\r\n", PING));
	assert_refused(is_mcp(NOVEMBER "Mcp-Method: tools/call\r\n", PING), "", "Mcp-Method");
	assert_refused(is_mcp(NOVEMBER "Mcp-Name: rm\r\n", PING), "", "Mcp-Name");
	assert_refused(is_mcp(NOVEMBER "Mcp-Method: tools/call\r\n", RESPONSE), "", "the body lacks");
	assert_refused(is_mcp(NOVEMBER NOVEMBER, PING), "", "repeated");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(jsonrpc_gives_each_call_with_its_id),
		cmocka_unit_test(jsonrpc_refuses_what_is_not_a_call),
		cmocka_unit_test(a_rejected_batch_still_gives_every_id),
		cmocka_unit_test(a_tool_call_gives_its_name_and_arguments),
		cmocka_unit_test(a_call_cannot_hide_from_rules),
		cmocka_unit_test(tool_names_are_strict_unless_told_otherwise),
		cmocka_unit_test(calls_need_their_parameters_and_a_proper_id),
		cmocka_unit_test(well_formed_responses_pass),
		cmocka_unit_test(only_a_stream_and_the_end_of_a_session_need_no_body),
		cmocka_unit_test(the_revision_must_be_listed_except_for_initialize),
		cmocka_unit_test(methods_belong_to_their_revisions),
		cmocka_unit_test(only_one_revision_takes_batches),
		cmocka_unit_test(the_stateless_revision_has_only_posted_calls),
		cmocka_unit_test(the_stateless_revision_needs_headers_that_agree),
		cmocka_unit_test(older_revisions_refuse_headers_that_disagree),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
