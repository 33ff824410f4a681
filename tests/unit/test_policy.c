/* What `policy check` cannot show: several sources, the export, distrusted programs and scarce memory. */
#include "policy/bundle.h"
#include "tests/unit/inspect_support.h"

#include <limits.h>

#define ENDPOINT(fields) "endpoints: [{host: a.test, port: 443, " fields "}]"
#define POLICY_FOR(binary, fields) \
	"{version: 1, network_policies: {e: {binaries: [path: " binary "], " ENDPOINT(fields) "}}}"
#define POLICY(fields) POLICY_FOR("/bin/tool", fields)
#define PROFILE(fields) "{id: x, binaries: [/bin/tool], " ENDPOINT(fields) "}"
#define READ_ONLY "protocol: rest, access: read-only"

static struct policy_bundle *bundle;
static struct policy *imported;
static struct program_image images[2];
static struct program program;
static struct policy_connection connection;
static struct policy_request request;

struct sources {
	const char *policy, *preset, *profile, *allow;
};

static int unload(UNUSED void **state)
{
	policy_bundle_free(MOVE(bundle));
	policy_free(MOVE(imported));
	return 0;
}

static const char *connect_again(void)
{
	policy_judge_connection(imported, &program, SLICE("A.test."), 443, &arena, &connection);
	return connection.decision.code;
}

/* Decisions come from the exported copy, as they do in the proxy. */
static bool load(struct sources s)
{
	unload(NULL);
	bundle = policy_bundle_new();
	if ((s.allow && !policy_bundle_add_allow(bundle, s.allow, &err)) ||
	    (s.preset && !policy_bundle_add_preset(bundle, "preset", slice_of_string(s.preset), &err)) ||
	    (s.profile && !policy_bundle_add_provider(bundle, "My-Key", slice_of_string(s.profile), &err)) ||
	    (s.policy && !policy_bundle_add_text(bundle, "p\xff", slice_of_string(s.policy), &err)) ||
	    !policy_bundle_finish(bundle, true, &err))
		return false;
	json_auto_t *exported = policy_bundle_export(bundle);
	imported = policy_import(exported, &err);
	assert_accepted(imported, "the export");
	images[0] = (struct program_image){ SLICE("/bin/tool"), .trust = IMAGE_TRUSTED };
	program = (struct program){ PROGRAM_KNOWN, .images = images, .image_count = 1 };
	connect_again();
	return true;
}

#define LOAD(...) assert_accepted(load((struct sources){ __VA_ARGS__ }), #__VA_ARGS__)

static const char *verdict_in(struct arena *memory, const char *line, const char *body)
{
	const char *fields =
		body ? FORMAT("Content-Type: application/json\r\nContent-Length: %zu\r\n", strlen(body)) : "";
	policy_judge_request(&connection, request_of(line, fields), memory, &request);
	if (request.body_limit) {
		assert_int_equal(request.decision.verdict, POLICY_DENY);
		policy_judge_body(&request, quoted(body), memory);
	}
	assert_true(request.decision.code && request.decision.reason.len);
	return policy_verdict_name(request.decision.verdict);
}

#define assert_verdict(line, body, expected) assert_string_equal(verdict_in(&arena, line, body), expected)

TEST(an_empty_bundle_denies_and_still_gives_the_path)
{
	LOAD(.policy = NULL);
	assert_verdict("GET /a?key=1", NULL, "deny");
	assert_slice(request.log_path, "/a");
}

TEST(allow_adds_to_rest_rules_but_lifts_no_deny_rule_or_route)
{
	LOAD(.policy = POLICY(READ_ONLY ", deny_rules: [{method: PUT, path: /x/**}]"),
	     .preset = POLICY("path: /graphql, protocol: graphql, access: read-only"), .allow = "a.test");
	assert_verdict("PUT /y", NULL, "allow");
	assert_verdict("PUT /x/1", NULL, "deny");
	assert_verdict("PUT /x%2F1", NULL, "deny");
	assert_verdict("POST /graphql", "{'query':'mutation{a}'}", "deny");
	assert_int_equal(connection.other_bytes.verdict, POLICY_DENY);
}

TEST(an_encoded_slash_counts_only_for_the_source_that_accepts_it)
{
	LOAD(.policy = POLICY(READ_ONLY), .allow = "a.test");
	assert_verdict("GET /@a%2fb", NULL, "allow");
	LOAD(.policy = POLICY("protocol: rest, access: full"),
	     .preset = POLICY(READ_ONLY ", allow_encoded_slash: true"));
	assert_verdict("GET /@a%2fb", NULL, "allow");
	assert_verdict("PUT /@a%2fb", NULL, "deny");
}

TEST(the_stricter_handling_holds_between_sources)
{
	LOAD(.policy = POLICY("tls: skip"), .allow = "a.test");
	assert_int_equal(connection.handling, POLICY_TLS_SKIP);
	LOAD(.policy = POLICY("protocol: tcp"), .preset = POLICY(READ_ONLY));
	assert_true(connection.handling == POLICY_PARSE && connection.inspected);
	LOAD(.policy = POLICY("tls: skip"), .profile = PROFILE(""));
	assert_string_equal(connection.decision.code, "uninspected_credentials");
}

TEST(one_sources_audit_does_not_soften_anothers_deny_rule)
{
	LOAD(.policy = POLICY(READ_ONLY ", path: /v1/**, enforcement: audit"),
	     .profile = PROFILE(READ_ONLY ", deny_rules: [{method: PUT, path: /**}]"));
	assert_verdict("POST /v1/a", NULL, "audit");
	assert_verdict("PUT /v1/a", NULL, "deny");
	assert_slice(request.decision.entry, "_provider_my_key");
}

TEST(a_providers_credential_settings_outlast_a_policys_silence)
{
	LOAD(.policy = POLICY(READ_ONLY ", path: /v1/**"),
	     .profile = PROFILE(READ_ONLY ", credential_signing: sigv4, signing_service: s3"));
	assert_verdict("GET /v1/a", NULL, "allow");
	assert_int_equal(request.credentials->credential_signing, POLICY_SIGV4);
}

TEST(graphql_rules_of_two_sources_add_up)
{
	LOAD(.policy = POLICY("protocol: graphql, rules: [allow: {operation_type: mutation, fields: [a]}]"),
	     .preset = POLICY("protocol: graphql, access: read-only"));
	assert_verdict("POST /", "{'query':'mutation{a}'}", "allow");
	assert_verdict("POST /", "{'query':'{b}'}", "allow");
	assert_verdict("POST /", "{'query':'mutation{b}'}", "deny");
}

TEST(allow_does_not_widen_addresses)
{
	LOAD(.policy = POLICY("allowed_ips: [10.0.0.0/8]"), .allow = "a.test");
	assert_int_equal(connection.addresses.scope, ADDRESS_LISTED);
	LOAD(.policy = POLICY("public_only: true"), .allow = "a.test");
	assert_int_equal(connection.addresses.scope, ADDRESS_PUBLIC);
	assert_refused(load((struct sources){ .policy = POLICY("allowed_ips: [10.0.0.0/8]"),
					      .preset = POLICY("allowed_ips: [10.0.0.1]") }),
		       "two lists", "differ in `allowed_ips`");
}

TEST(the_hosts_loopback_is_open_only_where_it_is_named)
{
	static const char *const allows[] = { "host.openshell.internal:8080", "*.openshell.internal:8080" };
	for (size_t i = 0; i < COUNT_OF(allows); i++) {
		LOAD(.allow = allows[i]);
		policy_judge_connection(imported, &program, SLICE("host.openshell.internal"), 8080, &arena,
					&connection);
		assert_int_equal(connection.host_loopback, i == 0);
	}
}

TEST(only_trusted_images_have_the_rights_of_their_names)
{
	LOAD(.policy = POLICY(""));
	images[1] = images[0];
	images[0].trust = IMAGE_TAINTED;
	assert_string_equal(connect_again(), "binary_tainted");
	program.image_count = 2;
	assert_string_equal(connect_again(), "allowed");
	program.identity = PROGRAM_ANONYMOUS;
	assert_string_equal(connect_again(), "binary_not_allowed");
	LOAD(.allow = "a.test");
	program.identity = PROGRAM_ANONYMOUS;
	assert_string_equal(connect_again(), "allowed");
	program.identity = PROGRAM_UNKNOWN;
	assert_string_equal(connect_again(), "unknown_program");
}

TEST(a_resolved_symlink_reaches_the_proxy_and_the_sandbox)
{
	char self[PATH_MAX];
	LOAD(.policy = POLICY_FOR("/proc/self/exe", ""), .preset = POLICY_FOR("/opt/*", ""),
	     .allow = "b.test");
	images[0].path = slice_of_string(realpath("/proc/self/exe", self));
	assert_string_equal(connect_again(), "allowed");
	struct policy_strings named = policy_bundle_sandbox(bundle)->binaries;
	assert_int_equal(named.count, 3);
	assert_string_equal(named.items[1], self);
}

TEST(a_tool_is_listed_if_some_call_of_it_could_pass)
{
	LOAD(.policy = POLICY("protocol: mcp, mcp: {allow_all_known_mcp_methods: true}, rules: [allow: "
			      "{tool: 'a*', arguments: {k: v}}], "
			      "deny_rules: [{tool: ab}, {tool: ac, arguments: {k: w}}]"));
	assert_verdict("POST /", "{'jsonrpc':'2.0','id':1,'method':'tools/list'}", "allow");
	assert_true(request.filters_tools && policy_lists_tool(&request, SLICE("ac")));
	assert_false(policy_lists_tool(&request, SLICE("ab")) || policy_lists_tool(&request, SLICE("b")));
}

TEST(an_allowed_rest_request_fits_in_a_few_hundred_bytes)
{
	struct arena small = arena_with_limit(400);
	LOAD(.policy = POLICY("protocol: rest, rules: [allow: {method: GET, path: /a/**, query: {b: c}}]"));
	assert_string_equal(verdict_in(&small, "GET /a/b?b=c", NULL), "allow");
	arena_free(&small);
}

TEST(no_lack_of_memory_lets_a_denied_request_through)
{
	LOAD(.policy = POLICY("protocol: graphql, access: full, deny_rules: [{operation_type: mutation, "
			      "fields: [b]}]"));
	for (size_t limit = 0; limit < 8 * KIB; limit += 16) {
		AUTO(arena_free) struct arena scarce = arena_with_limit(limit);
		policy_judge_connection(imported, &program, SLICE("a.test"), 443, &scarce, &connection);
		assert_string_equal(verdict_in(&scarce, "POST //",
					       "{'query':'mutation{a ...F} fragment F on M{\\u0062}'}"),
				    "deny");
	}
	assert_string_equal(request.decision.code, "deny_rule");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_empty_bundle_denies_and_still_gives_the_path),
		cmocka_unit_test(allow_adds_to_rest_rules_but_lifts_no_deny_rule_or_route),
		cmocka_unit_test(an_encoded_slash_counts_only_for_the_source_that_accepts_it),
		cmocka_unit_test(the_stricter_handling_holds_between_sources),
		cmocka_unit_test(one_sources_audit_does_not_soften_anothers_deny_rule),
		cmocka_unit_test(a_providers_credential_settings_outlast_a_policys_silence),
		cmocka_unit_test(graphql_rules_of_two_sources_add_up),
		cmocka_unit_test(allow_does_not_widen_addresses),
		cmocka_unit_test(the_hosts_loopback_is_open_only_where_it_is_named),
		cmocka_unit_test(only_trusted_images_have_the_rights_of_their_names),
		cmocka_unit_test(a_resolved_symlink_reaches_the_proxy_and_the_sandbox),
		cmocka_unit_test(a_tool_is_listed_if_some_call_of_it_could_pass),
		cmocka_unit_test(an_allowed_rest_request_fits_in_a_few_hundred_bytes),
		cmocka_unit_test(no_lack_of_memory_lets_a_denied_request_through),
	};
	return cmocka_run_group_tests(tests, NULL, unload);
}
