/* Every key of the policy language. */
#include "policy/model.h"

#define BYTE_LIMIT CONF_RANGE(1, UINT32_MAX)
#define PORT_NUMBER CONF_RANGE(1, UINT16_MAX)

static const struct conf_type glob_type = { CONF_STRING, .text_only = true };

static const struct conf_key matcher_keys[] = {
	{ CONF_KEY(struct policy_matcher, any), CONF_LIST_OF(&glob_type), "Globs, of which one must match",
	  .required = true },
	{ 0 },
};
static const struct conf_type matcher_type = { CONF_RECORD, .keys = matcher_keys,
					       .size = sizeof(struct policy_matcher), .shorthand = "any" };

#define RULE(member) CONF_KEY(struct policy_rule, member)
static const struct conf_key rule_keys[] = {
	{ RULE(method), &conf_string,
	  .help = "An HTTP method, WEBSOCKET_TEXT, an MCP or JSON-RPC method, or *" },
	{ RULE(path), &conf_string, .help = "A glob for the canonical path" },
	{ RULE(query), CONF_MAP_OF(&matcher_type),
	  .help = "Query parameters that must be present and match" },
	{ RULE(operation_type), &conf_string, .help = "GraphQL: query, mutation, subscription or *" },
	{ RULE(operation_name), &conf_string, .help = "GraphQL: a glob for the operation's name" },
	{ RULE(fields), &conf_strings, .help = "GraphQL: globs for the top-level fields" },
	{ RULE(tool), &matcher_type, .help = "MCP: the tool's name" },
	{ RULE(params), CONF_MAP_OF(&matcher_type), .help = "MCP: `name` is the long form of `tool`" },
	{ RULE(arguments), CONF_MAP_OF(&matcher_type),
	  .help = "MCP: tool arguments that must be present and match" },
	{ RULE(command), &conf_string, .help = "SQL: accepted, and never matched" },
	{ 0 },
};
static const struct conf_type rule_type = CONF_RECORD_OF(struct policy_rule, rule_keys);

static const struct conf_key allow_keys[] = {
	{ CONF_KEY(struct policy_allow, allow), &rule_type, .help = "What is allowed" },
	{ CONF_KEY(struct policy_allow, ask), &rule_type,
	  .help = "What waits for a reviewer, in place of `allow`" },
	{ 0 },
};
static const struct conf_type allow_type = CONF_RECORD_OF(struct policy_allow, allow_keys);

#define PERSISTED(member) CONF_KEY(struct policy_persisted, member)
static const struct conf_key persisted_keys[] = {
	{ PERSISTED(operation_type), &conf_string, "query, mutation or subscription", .required = true },
	{ PERSISTED(operation_name), &conf_string, .help = "The operation's name" },
	{ PERSISTED(fields), &conf_strings, "Its top-level fields", .required = true },
	{ 0 },
};
static const struct conf_type persisted_type = CONF_RECORD_OF(struct policy_persisted, persisted_keys);

#define RPC(member) CONF_KEY(struct policy_rpc_options, member)
#define RPC_BODY_LIMIT RPC(max_body_bytes), BYTE_LIMIT, .help = "A longer body is denied; 65536 by default"
static const struct conf_key json_rpc_keys[] = {
	{ RPC_BODY_LIMIT },
	{ 0 },
};
static const struct conf_type json_rpc_type = CONF_RECORD_OF(struct policy_rpc_options, json_rpc_keys);

static const struct conf_key mcp_keys[] = {
	{ RPC_BODY_LIMIT },
	{ RPC(strict_tool_names), &conf_flag, .help = "Deny unusual tool names; true by default" },
	{ RPC(allow_all_known_mcp_methods), &conf_flag, .help = "Allow MCP's own methods without a rule" },
	{ RPC(versions), &conf_strings, .help = "The revisions that may pass; by default, all known" },
	{ 0 },
};
static const struct conf_type mcp_type = CONF_RECORD_OF(struct policy_rpc_options, mcp_keys);

static const struct conf_key binding_keys[] = {
	{ CONF_KEY(struct policy_binding, provider), &conf_string, "A provider's name", .required = true },
	{ 0 },
};
static const struct conf_type binding_type = CONF_RECORD_OF(struct policy_binding, binding_keys);

static const char *const protocols[] = {
	"rest", "websocket", "graphql", "mcp", "json-rpc", "tcp", "sql", NULL
};
static const struct conf_type protocol_type = { CONF_CHOICE, .choices = protocols, .any_case = true };

const char *protocol_name(enum protocol protocol)
{
	return protocol ? protocols[protocol - 1] : "none";
}

#define ENDPOINT(member) CONF_KEY(struct policy_endpoint, member)
#define CREDENTIAL(member) #member, offsetof(struct policy_endpoint, credentials.member)
static const struct conf_key endpoint_keys[] = {
	{ ENDPOINT(host), &conf_string,
	  .help = "A name, an IP address, or a wildcard such as *.example.com" },
	{ ENDPOINT(port), PORT_NUMBER, .help = "The port" },
	{ ENDPOINT(ports), CONF_LIST_OF(PORT_NUMBER), .help = "Several ports, in place of `port`" },
	{ ENDPOINT(protocol), &protocol_type, .help = "How requests are read and judged" },
	{ ENDPOINT(path), &conf_string, .help = "The route: the paths that this endpoint stands for" },
	{ ENDPOINT(access), CONF_ONE_OF("read-only", "read-write", "full"),
	  .help = "A preset, in place of `rules`" },
	{ ENDPOINT(rules), CONF_LIST_OF(&allow_type), .help = "What is allowed" },
	{ ENDPOINT(deny_rules), CONF_LIST_OF(&rule_type), .help = "What is denied, whatever allows it" },
	{ ENDPOINT(enforcement), CONF_ONE_OF("enforce", "audit"),
	  .help = "audit logs what enforce, the default, denies" },
	{ ENDPOINT(tls), CONF_ONE_OF("skip", "terminate", "passthrough"), .help = "skip relays TLS unread" },
	{ ENDPOINT(allowed_ips), &conf_strings, .help = "Addresses or ranges that the host must lead to" },
	{ ENDPOINT(public_only), &conf_flag, .help = "Keep an exact host from internal addresses" },
	{ ENDPOINT(allow_encoded_slash), &conf_flag, .help = "Accept %2F in a path" },
	{ ENDPOINT(graphql_max_body_bytes), BYTE_LIMIT,
	  .help = "A longer GraphQL body is denied; 65536 by default" },
	{ ENDPOINT(persisted_queries), CONF_ONE_OF("deny", "allow_registered"),
	  .help = "GraphQL queries sent by hash or id" },
	{ ENDPOINT(graphql_persisted_queries), CONF_MAP_OF(&persisted_type),
	  .help = "What each hash or id stands for" },
	{ ENDPOINT(json_rpc), &json_rpc_type, .help = "Options for JSON-RPC" },
	{ ENDPOINT(mcp), &mcp_type, .help = "Options for MCP" },
	{ ENDPOINT(credential_binding), &binding_type,
	  .help = "The provider whose credentials may be used here" },
	{ CREDENTIAL(credential_headers), &conf_strings,
	  .help = "Further headers in which placeholders are filled" },
	{ CREDENTIAL(credential_query_params), &conf_strings,
	  .help = "Query parameters in which placeholders are filled" },
	{ CREDENTIAL(credential_in_path), &conf_flag, .help = "Fill placeholders in the path" },
	{ CREDENTIAL(request_body_credential_rewrite), &conf_flag,
	  .help = "Fill placeholders in request bodies" },
	{ CREDENTIAL(websocket_credential_rewrite), &conf_flag,
	  .help = "Fill placeholders in WebSocket text messages" },
	{ CREDENTIAL(allow_uninspected_credentials), &conf_flag,
	  .help = "Relay unread bytes to a host that has credentials" },
	{ CREDENTIAL(allow_foreign_credentials), &conf_flag, .help = "Let the sandbox send keys of its own" },
	{ CREDENTIAL(credential_signing), CONF_ONE_OF("sigv4", "sigv4:body", "sigv4:no_body"),
	  .help = "Sign requests for AWS" },
	{ CREDENTIAL(signing_service), &conf_string, .help = "The AWS service to sign for" },
	{ CREDENTIAL(signing_region), &conf_string, .help = "The AWS region; by default, the host's" },
	{ 0 },
};
static const struct conf_type endpoint_type = CONF_RECORD_OF(struct policy_endpoint, endpoint_keys);
const struct conf_type policy_endpoints_type = { CONF_LIST, .name = "endpoints", .item = &endpoint_type };

#define BINARY(member) CONF_KEY(struct policy_binary, member)
static const struct conf_key binary_keys[] = {
	{ BINARY(path), &conf_string, "An executable's path, or a glob", .required = true },
	{ BINARY(sha256), &conf_string, .help = "The hash that the executable must have" },
	{ BINARY(inherit), &conf_flag,
	  .help = "Whether the programs it starts have its rights; true by default" },
	{ BINARY(harness), &conf_flag, .help = "Accepted and ignored" },
	{ 0 },
};
static const struct conf_type binary_type = CONF_RECORD_OF(struct policy_binary, binary_keys);
static const struct conf_type profile_binary_type = { CONF_RECORD, .keys = binary_keys,
						      .size = sizeof(struct policy_binary),
						      .shorthand = "path" };
const struct conf_type policy_profile_binaries_type = { CONF_LIST, .name = "binaries",
							.item = &profile_binary_type };

#define ENTRY(member) CONF_KEY(struct policy_entry, member)
static const struct conf_key entry_keys[] = {
	{ ENTRY(name), &conf_string, .help = "For logs; by default, the entry's key" },
	{ ENTRY(expires), &conf_string, .help = "When the entry lapses, such as 2030-01-31T18:00:00Z" },
	{ ENTRY(endpoints), &policy_endpoints_type, .help = "What may be reached" },
	{ ENTRY(binaries), CONF_LIST_OF(&binary_type), .help = "The programs that may reach it" },
	{ 0 },
};
static const struct conf_type entry_type = CONF_RECORD_OF(struct policy_entry, entry_keys);

static const struct conf_key selector_keys[] = {
	{ CONF_KEY(struct policy_selector, include), &conf_strings, "Host globs", .required = true },
	{ CONF_KEY(struct policy_selector, exclude), &conf_strings,
	  .help = "Host globs that win over `include`" },
	{ 0 },
};
static const struct conf_type selector_type = CONF_RECORD_OF(struct policy_selector, selector_keys);

#define MIDDLEWARE(member) CONF_KEY(struct policy_middleware, member)
static const struct conf_key middleware_keys[] = {
	{ MIDDLEWARE(middleware), &conf_string, "openshell/regex is built in", .required = true },
	{ MIDDLEWARE(name), &conf_string, .help = "For logs; by default, the key" },
	{ MIDDLEWARE(order), CONF_RANGE(INT32_MIN, INT32_MAX),
	  .help = "Lower runs first; no two may be alike" },
	{ MIDDLEWARE(config), &conf_any, .help = "For openshell/regex, only `mode: redact`" },
	{ MIDDLEWARE(on_error), CONF_ONE_OF("fail_closed", "fail_open"),
	  .help = "Deny (the default) or go on when it cannot run" },
	{ MIDDLEWARE(endpoints), &selector_type, "The hosts that it runs on", .required = true },
	{ 0 },
};
static const struct conf_type middleware_type = CONF_RECORD_OF(struct policy_middleware, middleware_keys);

#define FILESYSTEM(member) CONF_KEY(struct policy_filesystem, member)
static const struct conf_key filesystem_keys[] = {
	{ FILESYSTEM(include_workdir), &conf_flag, .help = "Make the working directory writable" },
	{ FILESYSTEM(read_only), &conf_strings, .help = "Absolute paths to show read-only" },
	{ FILESYSTEM(read_write), &conf_strings, .help = "Absolute paths to show writable" },
	{ 0 },
};
static const struct conf_type filesystem_type = CONF_RECORD_OF(struct policy_filesystem, filesystem_keys);

static const struct conf_key landlock_keys[] = {
	{ CONF_KEY(struct policy_landlock, compatibility), CONF_ONE_OF("best_effort", "hard_requirement"),
	  .help = "Whether to start without Landlock" },
	{ 0 },
};
static const struct conf_type landlock_type = CONF_RECORD_OF(struct policy_landlock, landlock_keys);

#define PROCESS(member) CONF_KEY(struct policy_process, member)
static const struct conf_key process_keys[] = {
	{ PROCESS(run_as_user), &conf_string, .help = "sandbox, or a user id other than 0" },
	{ PROCESS(run_as_group), &conf_string, .help = "sandbox, or a group id other than 0" },
	{ 0 },
};
static const struct conf_type process_type = CONF_RECORD_OF(struct policy_process, process_keys);

#define DOCUMENT(member) CONF_KEY(struct policy_document, member)
static const struct conf_key document_keys[] = {
	{ DOCUMENT(version), CONF_RANGE(1, 1), "The language's version", .required = true },
	{ DOCUMENT(filesystem_policy), &filesystem_type, .help = "The files that the sandbox sees" },
	{ DOCUMENT(landlock), &landlock_type, .help = "How files are confined" },
	{ DOCUMENT(process), &process_type, .help = "Who the sandbox runs as" },
	{ DOCUMENT(network_policies), CONF_MAP_OF(&entry_type), .help = "Which programs may reach what" },
	{ DOCUMENT(network_middlewares), CONF_MAP_OF(&middleware_type),
	  .help = "Stages that run on allowed traffic" },
	{ 0 },
};
const struct conf_type policy_document_type = { CONF_RECORD, .name = "policy", .keys = document_keys,
						.size = sizeof(struct policy_document) };

json_t *policy_json_schema(void)
{
	return conf_json_schema(&policy_document_type, "Postern policy");
}
