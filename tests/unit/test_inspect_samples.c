/* The samples published with the GraphQL and MCP specifications. */
#include "inspect/graphql.h"
#include "inspect/mcp.h"
#include "tests/unit/inspect_support.h"

#include <glob.h>
#include <jansson.h>

TEST(kitchen_sinks_parse_but_need_an_operation_name)
{
	static const char *const files[] = { "graphql/kitchen-sink.graphql",
					     "graphql/kitchen-sink-commas.graphql" };
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		struct slice document = text_of(sample_path(files[i]));
		struct graphql_operation operation;
		assert_refused(graphql_parse(document, SLICE_EMPTY, &arena, &operation, &err), files[i],
			       "several");
		assert_accepted(graphql_parse(document, SLICE("likeStory"), &arena, &operation, &err),
				files[i]);
		assert_int_equal(operation.type, GRAPHQL_MUTATION);
		assert_int_equal(operation.field_count, 1);
		assert_slice(operation.fields[0], "like");
	}
}

TEST(a_schema_document_is_refused)
{
	struct graphql_operation operation;
	struct slice document = text_of(sample_path("graphql/schema-kitchen-sink.graphql"));
	assert_refused(graphql_parse(document, SLICE_EMPTY, &arena, &operation, &err), "",
		       "an operation or a fragment");
}

/* Sends the sample with the headers that a client would derive from it. */
static void assert_mcp_sample(const char *path, const char *revision)
{
	json_t *message = json_load_file(path, 0, NULL), *params = json_object_get(message, "params");
	const char *method = json_string_value(json_object_get(message, "method"));
	const char *name =
		json_string_value(json_object_get(params, json_object_get(params, "uri") ? "uri" : "name"));
	const char *fields = FORMAT("MCP-Protocol-Version: %s\r\n", revision);
	if (method)
		fields = FORMAT("%sMcp-Method: %s\r\n", fields, method);
	if (name)
		fields = FORMAT("%sMcp-Name: %s\r\n", fields, name);

	struct jsonrpc_request facts;
	struct mcp_options options = { mcp_revision_named(slice_of_string(revision)), true };
	bool is_accepted =
		mcp_classify(request_of("POST /", fields), text_of(path), &options, &arena, &facts, &err);
	if (method || strstr(path, "/response-")) {
		assert_accepted(is_accepted, path);
		assert_slice(facts.messages[0].method, method ? method : "");
		assert_int_equal(facts.messages[0].is_call, method != NULL);
		assert_false(facts.messages[0].is_extension);
		assert_slice(facts.messages[0].tool, method && strcmp(method, "tools/call") == 0 ? name : "");
	} else {
		assert_refused(is_accepted, path, "");
	}
	json_decref(message);
}

TEST(mcp_samples_pass_just_when_a_client_may_send_them)
{
	static const char *const revisions[] = { "2025-11-25", "2026-07-28" };
	for (size_t i = 0; i < COUNT_OF(revisions); i++) {
		glob_t found;
		assert_int_equal(glob(sample_path(FORMAT("mcp/%s/*.json", revisions[i])), 0, NULL, &found),
				 0);
		for (size_t j = 0; j < found.gl_pathc; j++)
			assert_mcp_sample(found.gl_pathv[j], revisions[i]);
		globfree(&found);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kitchen_sinks_parse_but_need_an_operation_name),
		cmocka_unit_test(a_schema_document_is_refused),
		cmocka_unit_test(mcp_samples_pass_just_when_a_client_may_send_them),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
