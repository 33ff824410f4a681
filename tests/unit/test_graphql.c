#include "inspect/graphql.h"
#include "tests/unit/inspect_support.h"

#define JSON "Content-Type: application/json\r\n"

static struct graphql_request facts;
static struct graphql_operation operation;

struct example {
	const char *input, *expected;
};

static const char *summary_of(const struct graphql_operation *o)
{
	if (o->persisted_key.len)
		return FORMAT("#%s", string_of(o->persisted_key));
	const char *text = FORMAT("%s %s:", string_of(graphql_type_name(o->type)), string_of(o->name));
	for (size_t i = 0; i < o->field_count; i++)
		text = FORMAT("%s %s", text, string_of(o->fields[i]));
	return text;
}

static bool parses(const char *document, const char *name)
{
	return graphql_parse(quoted(document), slice_of_string(name), &arena, &operation, &err);
}

static bool classifies(const char *line, const char *fields, const char *body)
{
	return graphql_classify_http(request_of(line, fields), quoted(body), &arena, &facts, &err);
}

static bool posts(const char *body)
{
	return classifies("POST /", JSON, body);
}

static bool fetches(const char *query)
{
	return classifies(FORMAT("GET /?%s", query), "", "");
}

static bool sends(const char *text)
{
	return graphql_classify_message(quoted(text), &arena, &facts, &err);
}

static bool parses_alone(const char *document)
{
	facts = (struct graphql_request){ .operations = &operation, .count = 1 };
	return parses(document, NULL);
}

static void assert_each_gives(bool (*classify)(const char *), const struct example *examples, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		assert_accepted(classify(examples[i].input), examples[i].input);
		assert_int_equal(facts.count, 1);
		assert_string_equal(summary_of(facts.operations), examples[i].expected);
	}
}

static void assert_each_refused(bool (*classify)(const char *), const struct example *examples, size_t count)
{
	for (size_t i = 0; i < count; i++)
		assert_refused(classify(examples[i].input), examples[i].input, examples[i].expected);
}

TEST(top_level_fields_are_real_names_through_fragments)
{
	static const struct example examples[] = {
		{ "{a,,b{c}}", "query : a b" },
		{ "mutation M{safe:drop}", "mutation M: drop" },
		{ "subscription @d{__typename}", "subscription : __typename" },
		{ "query mutation{query on fragment}", "query mutation: query on fragment" },
		{ "{a ...{b ...on T @skip(if:true){c}} ...@d{e}}", "query : a b c e" },
		{ "fragment G on Q{b} {...F} fragment F on Q{a ...G}", "query : a b" },
		{ "{a{...F}} fragment F on T{b}", "query : a" },
		{ "{...F} fragment F on Q{a ...G} fragment G on Q{b ...F}", "query : a b" },
		{ "query F{...F} fragment F on Q{a}", "query F: a" },
		{ "{a(s:'} b {', t:'\\\\') c}", "query : a c" },
		{ "{a(s:'''x \\''' } \n b''', e:'') c}", "query : a c" },
		{ "{a #b\rc #d\ne\ufeff}", "query : a c e" },
		{ "'About' query Q('v' $v:[[Int!]]! = [[1]] @d, "
		  "$w:T={a:-1.5e3,b:[],c:{}}){a(x:$v,y:'\\u{1F600}')}",
		  "query Q: a" },
	};
	assert_each_gives(parses_alone, examples, COUNT_OF(examples));
}

TEST(malformed_documents_are_refused)
{
	static const char *const documents[] = {
		"",
		"{}",
		"{a",
		"{a}}",
		"{a ?}",
		"{a()}",
		"{a:}",
		"{a(x:)}",
		"{a(x:1y:2)}",
		"{a(x:01)}",
		"{a(x:1.)}",
		"{a(x:1...F)}",
		"{a(x:'\n')}",
		"{a(x:'\\q')}",
		"{a(x:'\\u{}')}",
		"{a(x:'''y)}",
		"{a(x:'",
		"{..F}",
		"{...on}",
		"{...on T}",
		"query(){a}",
		"query($a){a}",
		"type Q{a:Int}",
		"'about' {a}",
		"Query{a}",
		"{a} fragment on on T{a}",
		"{a} fragment F{a}",
		"{caf\u00e9}",
		"{a #\u2028 b\n}",
		"{a #\v b\n}",
	};
	for (size_t i = 0; i < COUNT_OF(documents); i++)
		assert_refused(parses(documents[i], NULL), documents[i], "malformed GraphQL");
	assert_refused(parses("{\n  a(x 1)\n}", NULL), "", "line 2, column 7: expected a colon");
}

TEST(documents_that_servers_read_differently_are_refused)
{
	static const struct example examples[] = {
		{ "{...F} fragment F on Q{a} fragment F on Q{b}", "fragment F is defined twice" },
		{ "query A{a} mutation A{b}", "operation A is defined twice" },
		{ "{a ...F}", "fragment F is not defined" },
		{ "{a{...F}}", "fragment F is not defined" },
		{ "query A{a} query B{b}", "several operations" },
		{ "fragment F on Q{a}", "no operation" },
	};
	assert_each_refused(parses_alone, examples, COUNT_OF(examples));
}

TEST(only_the_named_operation_counts)
{
	assert_true(parses("query A{a} mutation B{b} query C{c}", "B"));
	assert_string_equal(summary_of(&operation), "mutation B: b");
	assert_refused(parses("{a} fragment A on Q{b}", "A"), "", "no operation named A");
}

TEST(depth_and_tokens_are_limited)
{
	assert_true(parses(FORMAT("%s%s", repeated("{a", 128), repeated("}", 128)), NULL));
	assert_refused(parses(repeated("{a", 129), NULL), "sets", "nested over 128");
	assert_refused(parses(repeated("{...", 9000), NULL), "inline fragments", "nested over 128");
	assert_refused(parses(FORMAT("{a(x:%s", repeated("[{y:", 4000)), NULL), "values", "nested over 128");
	assert_refused(parses(FORMAT("query($a:%s", repeated("[", 9000)), NULL), "types", "nested over 128");
	assert_true(parses(FORMAT("{%s}", repeated("a ", 19998)), NULL));
	assert_refused(parses(FORMAT("{%s}", repeated("a ", 19999)), NULL), "fields", "over 20000 tokens");
}

TEST(fragments_that_fan_out_are_each_visited_once)
{
	struct buffer document = buffer_with_limit(SIZE_MAX);
	for (int i = 0; i < 1500; i++)
		buffer_printf(&document, "fragment F%d on Q{f ...F%d ...F%d}", i, i + 1, i + 1);
	buffer_add_string(&document, "fragment F1500 on Q{f} {...F0}");
	assert_true(parses(string_of(contents_of(&document)), NULL));
	assert_int_equal(operation.field_count, 1501);
}

TEST(a_post_holds_a_query_or_a_persisted_key)
{
	static const struct example examples[] = {
		{ "{'query':'{a}','operationName':null,'variables':{'query':'mutation{x}'},'id':null}",
		  "query : a" },
		{ "{'\\u0071uery':'query A{a}\\nmutation B{b}','operationName':'B'}", "mutation B: b" },
		{ "{'query':'{a}','extensions':{'persistedQuery':{'sha256Hash':'h'}}}", "query : a" },
		{ "{'query':' ','extensions':{'persistedQuery':{'sha256Hash':'h'}}}", "#h" },
		{ "{'id':'i'}", "#i" },
		{ "{'documentId':'d','query':null}", "#d" },
		{ "{'queryId':'q'}", "#q" },
	};
	assert_each_gives(posts, examples, COUNT_OF(examples));
}

TEST(every_operation_of_a_batch_is_given)
{
	assert_true(posts("[{'query':'{a}'}, {'id':'i'}, {'query':'mutation{b}'}]"));
	assert_true(facts.is_batch);
	assert_int_equal(facts.count, 3);
	assert_string_equal(summary_of(&facts.operations[2]), "mutation : b");
}

TEST(ambiguous_or_empty_posts_are_refused)
{
	static const struct example examples[] = {
		{ "[]", "empty" },
		{ "[{'query':'{a}'},1]", "array of objects" },
		{ "[{'query':'{a}'},{'query':'{'}]", "malformed GraphQL" },
		{ "{}", "neither a query nor" },
		{ "{'query':'{a}','query':'mutation{b}'}", "repeated" },
		{ "{'query':'{a}','Query':'mutation{b}'}", "repeated" },
		{ "{'id':'i','QUERY':'mutation{b}'}", "could be taken for" },
		{ "{'query':'{a}','id':'i'}", "`id` beside `query`" },
		{ "{'query':'{a}','documentId':'i'}", "`documentId` beside `query`" },
		{ "{'id':'i','extensions':{'persistedQuery':{'sha256Hash':'h'}}}", "beside another" },
		{ "{'id':'i','query':['mutation{b}']}", "query must be a string" },
		{ "{'id':'i','extensions':'{}'}", "extensions must be an object" },
		{ "{'query':'query A{a}','operationName':'A\\u0000B'}", "NUL" },
	};
	assert_each_refused(posts, examples, COUNT_OF(examples));
}

TEST(a_post_must_be_plain_json)
{
	static const struct example heads[] = {
		{ "", "needs Content-Type" },
		{ "Content-Type: application/graphql\r\n", "needs Content-Type" },
		{ "Content-Type: application/x-www-form-urlencoded\r\n", "needs Content-Type" },
		{ "Content-Type: multipart/form-data; boundary=json\r\n", "needs Content-Type" },
		{ "Content-Type: application/json; charset=utf-7\r\n", "character set" },
		{ JSON "Content-Type: text/plain\r\n", "repeated" },
		{ JSON "Content-Encoding: identity, gzip\r\n", "compressed" },
	};
	const char *body = "{'query':'{a}'}";
	for (size_t i = 0; i < COUNT_OF(heads); i++)
		assert_refused(classifies("POST /", heads[i].input, body), heads[i].input, heads[i].expected);
	assert_true(
		classifies("POST /", "Content-Type: Application/GraphQL+JSON; charset=\"UTF-8\"\r\n", body));
	assert_refused(classifies("PUT /", JSON, body), "", "GET or POST");
}

TEST(a_post_with_graphql_in_its_url_is_refused)
{
	static const char *const queries[] = { "query=mutation%7Bb%7D", "%6fperationName=B", "id=", "QUERY=x",
					       "extensions%5BpersistedQuery%5D=x" };
	for (size_t i = 0; i < COUNT_OF(queries); i++)
		assert_false(classifies(FORMAT("POST /?%s", queries[i]), JSON, "{'query':'{a}'}"));
	assert_true(classifies("POST /?api_key=k", JSON, "{'query':'{a}'}"));
}

TEST(a_get_holds_its_envelope_in_parameters)
{
	static const struct example examples[] = {
		{ "query=%7Ba%7D&operationName=&id=&extensions=&variables=%7B%7D", "query : a" },
		{ "query=mutation+A%7Ba%7Dquery+B%7Bb%7D&operationName=B", "query B: b" },
		{ "extensions=%7B%22persistedQuery%22:%7B%22sha256Hash%22:%22h%22%7D%7D", "#h" },
		{ "documentId=d", "#d" },
	};
	assert_each_gives(fetches, examples, COUNT_OF(examples));
	assert_true(facts.is_get);
}

TEST(ambiguous_or_mutating_gets_are_refused)
{
	static const struct example examples[] = {
		{ "", "neither a query nor" },
		{ "query=mutation%7Ba%7D", "cannot be sent with GET" },
		{ "query=%7Ba%7D&query=", "repeated" },
		{ "id=i&Query=%7Ba%7D", "another way" },
		{ "id=i&queryId=i", "only one of" },
		{ "query=%7Ba%7D&id=i", "beside `query`" },
		{ "id=i&extensions=%7B", "malformed JSON" },
		{ "query=%7", "bad escape" },
	};
	assert_each_refused(fetches, examples, COUNT_OF(examples));
	assert_refused(classifies("GET /?query=%7Ba%7D", JSON, "{'query':'mutation{b}'}"), "", "body");
}

TEST(both_subprotocols_start_any_type_of_operation)
{
	static const struct example examples[] = {
		{ "{'type':'subscribe','id':'1','payload':{'query':'subscription{a}'}}", "subscription : a" },
		{ "{'type':'start','id':'1','payload':{'query':'mutation{b}'}}", "mutation : b" },
		{ "{'type':'start','id':'1','payload':{'id':'i'}}", "#i" },
	};
	assert_each_gives(sends, examples, COUNT_OF(examples));
}

TEST(messages_that_manage_the_connection_hold_no_operation)
{
	static const char *const types[] = {
		"connection_init", "connection_terminate", "ping", "pong", "complete", "stop"
	};
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		assert_true(sends(FORMAT("{'type':'%s','payload':{'token':'t'}}", types[i])));
		assert_int_equal(facts.count, 0);
	}
}

TEST(other_messages_are_refused)
{
	static const struct example examples[] = {
		{ "hello", "malformed JSON" },
		{ "[{'type':'ping'}]", "no `type`" },
		{ "{'type':'next','id':'1'}", "no `type`" },
		{ "{'type':'ping','type':'start'}", "repeated" },
		{ "{'type':'start','id':1,'payload':{'query':'{a}'}}", "string `id`" },
		{ "{'type':'start','id':'','payload':{'query':'{a}'}}", "string `id`" },
		{ "{'type':'start','id':'1','payload':[{'query':'{a}'}]}", "object `payload`" },
	};
	assert_each_refused(sends, examples, COUNT_OF(examples));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(top_level_fields_are_real_names_through_fragments),
		cmocka_unit_test(malformed_documents_are_refused),
		cmocka_unit_test(documents_that_servers_read_differently_are_refused),
		cmocka_unit_test(only_the_named_operation_counts),
		cmocka_unit_test(depth_and_tokens_are_limited),
		cmocka_unit_test(fragments_that_fan_out_are_each_visited_once),
		cmocka_unit_test(a_post_holds_a_query_or_a_persisted_key),
		cmocka_unit_test(every_operation_of_a_batch_is_given),
		cmocka_unit_test(ambiguous_or_empty_posts_are_refused),
		cmocka_unit_test(a_post_must_be_plain_json),
		cmocka_unit_test(a_post_with_graphql_in_its_url_is_refused),
		cmocka_unit_test(a_get_holds_its_envelope_in_parameters),
		cmocka_unit_test(ambiguous_or_mutating_gets_are_refused),
		cmocka_unit_test(both_subprotocols_start_any_type_of_operation),
		cmocka_unit_test(messages_that_manage_the_connection_hold_no_operation),
		cmocka_unit_test(other_messages_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
