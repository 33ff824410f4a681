#include "inspect/denial.h"
#include "inspect/mcp.h"
#include "tests/unit/inspect_support.h"

#define SENTENCE \
	"Postern's network policy refused this request: no rule allows DELETE /a. Do not try another way " \
	"to get " \
	"this through. If it is needed, ask the user to allow it. (Decision 01ID)"

static const struct denial refusal = { .kind = DENIAL_POLICY,
				       .status = 403,
				       .id = SLICE_INIT("01ID"),
				       .code = SLICE_INIT("no_matching_rule"),
				       .reason = SLICE_INIT("no rule allows DELETE /a") };
static struct http_message response;
static struct slice body;

static void answer(struct denial denial, const char *line, const char *fields)
{
	assert_true(denial_answer(&denial, request_of(line, fields), &arena, &response, &body));
}

static const char *field(const char *name)
{
	return string_of(http_fields_get(&response.fields, slice_of_string(name)));
}

/* The value at a path such as "errors.0.message" in the body, which must be valid JSON. */
static const char *at(const char *path)
{
	struct json_view value;
	assert_accepted(json_view_parse_strict(body, &value, &err), string_of(body));
	struct slice rest = slice_of_string(path), step;
	while (rest.len) {
		slice_cut(&rest, '.', &step);
		struct json_view child = { 0 };
		uint64_t index;
		if (!slice_to_uint(step, 9999, &index))
			assert_true(json_view_member(value, step, &child, &err));
		else
			for (uint64_t i = 0; i <= index; i++)
				if (!json_view_next(value, &child))
					return "";
		value = child;
	}
	assert_true(json_view_text(value, &arena, &rest));
	return string_of(rest);
}

static void answer_call(struct denial denial, const char *line, const char *fields, const char *calls)
{
	struct jsonrpc_request rpc;
	struct mcp_options options = { MCP_EVERY_REVISION, true };
	if (!mcp_classify(request_of(line, fields), quoted(calls), &options, &arena, &rpc, &err))
		denial.kind = DENIAL_MALFORMED;
	denial.rpc = &rpc;
	answer(denial, line, fields);
}

TEST(git_go_and_curl_get_plain_text)
{
	static const char *const heads[] = { "User-Agent: git/2.39\r\nAccept: application/json\r\n", "",
					     "Accept: */*\r\n" };
	for (size_t i = 0; i < COUNT_OF(heads); i++) {
		answer(refusal, "DELETE /a", heads[i]);
		assert_int_equal(response.status, 403);
		assert_string_equal(field("content-type"), "text/plain; charset=utf-8");
		assert_string_equal(field("postern-decision"), "01ID");
		assert_slice(body, SENTENCE "\n");
		assert_int_equal(response.length, body.len);
	}
}

TEST(npm_and_api_clients_get_json_with_an_error_string)
{
	static const char *const heads[] = { "User-Agent: npm/10.8 node/v20\r\n",
					     "Accept: application/vnd.github+json\r\n",
					     "Content-Type: application/json\r\n" };
	for (size_t i = 0; i < COUNT_OF(heads); i++) {
		answer(refusal, "DELETE /a", heads[i]);
		assert_string_equal(field("content-type"), "application/json");
		assert_string_equal(at("error"), SENTENCE);
		assert_string_equal(at("id"), "01ID");
		assert_string_equal(at("code"), "no_matching_rule");
	}
}

TEST(graphql_clients_get_errors)
{
	struct denial denial = refusal;
	denial.is_graphql = true;
	answer(denial, "POST /", "");
	assert_int_equal(response.status, 403);
	assert_string_equal(at("errors.0.message"), SENTENCE);
	assert_string_equal(at("errors.0.extensions.code"), "no_matching_rule");
}

TEST(grpc_clients_get_a_status_in_the_head)
{
	struct denial denial = refusal;
	denial.reason = SLICE("100% caf\u00e9\r\n");
	answer(denial, "POST /a.B/C", "Content-Type: application/grpc+proto\r\n");
	assert_true(response.status == 200 && response.body == HTTP_BODY_NONE && body.len == 0);
	assert_string_equal(field("grpc-status"), "7");
	assert_holds(field("grpc-message"), ": 100%25 caf%C3%A9\\x0d\\x0a.");
	denial.kind = DENIAL_UPSTREAM;
	answer(denial, "POST /a.B/C", "Content-Type: application/grpc\r\n");
	assert_string_equal(field("grpc-status"), "14");
}

TEST(each_call_with_an_id_gets_an_error_with_status_200)
{
	answer_call(refusal, "POST /", "", "{'jsonrpc':'2.0','id':'a\\'b','method':'ping'}");
	assert_int_equal(response.status, 200);
	assert_string_equal(at("id"), "a\"b");
	assert_string_equal(at("error.code"), "403");
	assert_string_equal(at("error.message"), SENTENCE);

	answer_call(refusal, "POST /", "",
		    "[{'jsonrpc':'2.0','method':'x'},{'jsonrpc':'2.0','id':9007199254740993,'method':'ping'},"
		    "{'jsonrpc':'2.0','id':5,'result':1},{'jsonrpc':'2.0','id':2,'method':'ping'}]");
	assert_string_equal(at("0.id"), "9007199254740993");
	assert_string_equal(at("1.id"), "2");
	assert_string_equal(at("2"), "");
}

TEST(a_large_batch_gets_every_id_without_repeating_the_reason)
{
	const char *ping = "{'jsonrpc':'2.0','id':1,'method':'ping'}";
	answer_call(refusal, "POST /", "", FORMAT("[%s%s]", repeated(FORMAT("%s,", ping), 1499), ping));
	assert_string_equal(at("1499.id"), "1");
	assert_true(body.len < 200 * KIB);
}

TEST(json_rpc_keeps_the_status_where_no_call_can_bear_the_error)
{
	answer_call(refusal, "POST /", "", "{'jsonrpc':'2.0','method':'notifications/initialized'}");
	assert_int_equal(response.status, 403);
	assert_string_equal(at("id"), "null");
	answer_call(refusal, "POST /", "Mcp-Method: other\r\n", "{'jsonrpc':'2.0','id':1,'method':'ping'}");
	assert_int_equal(response.status, 400);
}

TEST(a_client_of_the_first_mcp_transport_gets_a_failed_status)
{
	static const char *const heads[] = { "Accept: */*\r\n",
					     "Accept: application/json, text/event-stream\r\n" };
	for (size_t i = 0; i < COUNT_OF(heads); i++) {
		answer_call(refusal, "POST /messages?session_id=1", heads[i],
			    "{'jsonrpc':'2.0','id':1,'method':'ping'}");
		assert_int_equal(response.status, i ? 200 : 403);
	}
}

TEST(no_other_kind_reads_as_a_policy_denial)
{
	for (enum denial_kind kind = DENIAL_MALFORMED; kind <= DENIAL_INTERNAL; kind++) {
		struct denial denial = { .kind = kind,
					 .status = 502,
					 .id = SLICE("01ID"),
					 .code = SLICE("code"),
					 .reason = SLICE("the cause") };
		answer(denial, "GET /", "");
		assert_int_equal(response.status, 502);
		assert_holds(string_of(body), "the cause");
		assert_null(strstr(string_of(body), "policy"));
		assert_null(strstr(string_of(body), "refused"));
	}
}

TEST(a_hostile_reason_stays_text_and_is_cut)
{
	struct denial denial = refusal;
	denial.reason = slice_of_string(FORMAT("\"\x1b[2J\xff%s", repeated("x", MIB)));
	answer(denial, "GET /", "Accept: application/json\r\n");
	assert_holds(at("error"), "\"\\x1b[2J\\xffxxx");
	assert_true(body.len < 4 * KIB && !slice_has_byte(body, 0x1b));
}

TEST(head_and_unparsed_requests_are_answered)
{
	answer(refusal, "HEAD /", "");
	assert_true(response.body == HTTP_BODY_NONE && body.len == 0);
	assert_int_equal(response.length, sizeof SENTENCE);
	assert_true(denial_answer(&refusal, &(struct http_message){ 0 }, &arena, &response, &body));
	assert_slice(body, SENTENCE "\n");
}

TEST(the_brief_form_begins_with_the_id)
{
	struct buffer brief = buffer_with_limit(KIB);
	denial_add_brief(&brief, &refusal);
	assert_slice(contents_of(&brief), "Postern 01ID: refused by policy: no rule allows DELETE /a");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(git_go_and_curl_get_plain_text),
		cmocka_unit_test(npm_and_api_clients_get_json_with_an_error_string),
		cmocka_unit_test(graphql_clients_get_errors),
		cmocka_unit_test(grpc_clients_get_a_status_in_the_head),
		cmocka_unit_test(each_call_with_an_id_gets_an_error_with_status_200),
		cmocka_unit_test(a_large_batch_gets_every_id_without_repeating_the_reason),
		cmocka_unit_test(json_rpc_keeps_the_status_where_no_call_can_bear_the_error),
		cmocka_unit_test(a_client_of_the_first_mcp_transport_gets_a_failed_status),
		cmocka_unit_test(no_other_kind_reads_as_a_policy_denial),
		cmocka_unit_test(a_hostile_reason_stays_text_and_is_cut),
		cmocka_unit_test(head_and_unparsed_requests_are_answered),
		cmocka_unit_test(the_brief_form_begins_with_the_id),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
