/* A policy in memory. Each structure begins with what its author wrote, under the names of the keys
 * (language.c), and ends with what loading derives from that. */
#pragma once

#include "common/buffer.h"
#include "inspect/graphql.h"
#include "inspect/mcp.h"
#include "policy/glob.h"
#include "policy/policy.h"

/* In each of these, zero is "not written". */
enum protocol {
	PROTOCOL_NONE,
	PROTOCOL_REST,
	PROTOCOL_WEBSOCKET,
	PROTOCOL_GRAPHQL,
	PROTOCOL_MCP,
	PROTOCOL_JSON_RPC,
	PROTOCOL_TCP,
	PROTOCOL_SQL,
};
enum tls_mode { TLS_DEFAULT, TLS_SKIP, TLS_TERMINATE, TLS_PASSTHROUGH };
enum enforcement { ENFORCEMENT_DEFAULT, ENFORCEMENT_ENFORCE, ENFORCEMENT_AUDIT };
enum access { ACCESS_NONE, ACCESS_READ_ONLY, ACCESS_READ_WRITE, ACCESS_FULL };
enum persisted_mode { PERSISTED_DEFAULT, PERSISTED_DENY, PERSISTED_ALLOW_REGISTERED };
enum error_mode { ON_ERROR_DEFAULT, ON_ERROR_FAIL_CLOSED, ON_ERROR_FAIL_OPEN };
enum landlock_mode { LANDLOCK_DEFAULT, LANDLOCK_BEST_EFFORT, LANDLOCK_HARD_REQUIREMENT };

/* The method under which a client's WebSocket messages are judged. */
#define WEBSOCKET_TEXT SLICE("WEBSOCKET_TEXT")

#define HOST_LOOPBACK SLICE("host.openshell.internal")
#define POLICY_TIME_FORMAT "%Y-%m-%dT%H:%M:%SZ"

struct policy_matcher {
	const struct conf_node *node;
	struct conf_list any; /* of struct slice */

	const struct glob *glob;
	bool has_slash;
};

struct policy_rule {
	const struct conf_node *node;
	struct slice method, path, operation_type, operation_name, command;
	struct conf_list fields;                  /* of struct slice */
	struct policy_matcher tool;               /* `params.name` is moved here */
	struct conf_map query, params, arguments; /* of struct policy_matcher */

	const struct glob *name_glob, *fields_glob;
	unsigned operation_types; /* a bit for each enum graphql_type */
	bool has_bad_key;         /* the glob that would index it is malformed */
};

struct policy_allow {
	const struct conf_node *node;
	struct policy_rule allow; /* an `ask` rule is copied here, as it allows too */
	struct policy_rule ask;   /* matches as a deny rule does, so that nothing slips past it */
};

enum rule_kind { RULE_HTTP, RULE_OPERATION, RULE_CALL };

/* Rules of one kind, found through the glob that tells them apart best. A glob's ids index `rules`. */
struct rule_index {
	enum rule_kind kind;
	bool denies;
	const struct policy_rule **rules;
	size_t count;
	const struct glob *by_key;  /* path, field or tool; NULL if no rule has one */
	const struct glob *by_name; /* the other rules, by operation name or method; NULL if there are none */
};

struct policy_persisted {
	const struct conf_node *node;
	struct slice operation_type, operation_name;
	struct conf_list fields; /* of struct slice */

	struct graphql_operation operation;
};

struct policy_rpc_options {
	const struct conf_node *node;
	int64_t max_body_bytes;
	bool strict_tool_names, allow_all_known_mcp_methods;
	struct conf_list versions; /* of struct slice */
};

struct policy_binding {
	const struct conf_node *node;
	struct slice provider;
};

struct policy_endpoint {
	const struct conf_node *node;
	struct slice host, path;
	int64_t port, graphql_max_body_bytes;
	struct conf_list ports;       /* of int64_t; `port` is moved here */
	struct conf_list allowed_ips; /* of struct slice; made lower case, trimmed, sorted and unique */
	enum protocol protocol;
	enum tls_mode tls;
	enum enforcement enforcement;
	enum access access;
	enum persisted_mode persisted_queries;
	bool allow_encoded_slash, public_only;
	struct conf_list rules;                    /* of struct policy_allow */
	struct conf_list deny_rules;               /* of struct policy_rule */
	struct conf_map graphql_persisted_queries; /* of struct policy_persisted; sorted in `registry` */
	struct policy_rpc_options json_rpc, mcp;
	struct policy_binding credential_binding;
	struct policy_credentials credentials;

	const struct policy_entry *entry;
	uint32_t order;          /* in the policy's `endpoints` */
	enum protocol inspected; /* how its requests are judged; PROTOCOL_NONE if they are not */
	bool is_graphql_mode, has_tool_rule, has_ask_rule, reads_path, has_credential_settings;
	int rank;
	size_t body_limit;
	struct mcp_options mcp_options;
	struct address_rule addresses;         /* from `allowed_ips` */
	struct slice bad_address;              /* one of them that can never be allowed */
	const struct glob *route, *rule_scope; /* `path` as a route and as a glob; NULL for every path */
	struct rule_index http_allow, http_deny;
	struct rule_index message_allow, message_deny; /* operations or calls */
	struct rule_index http_ask, message_ask;
	uint32_t *registry; /* indexes of `graphql_persisted_queries`, by rising key */
};

struct policy_binary {
	const struct conf_node *node;
	struct slice path, sha256;
	bool harness, inherit;

	const struct glob *glob; /* NULL if the path is plain text */
	struct slice resolved;   /* where its symlinks lead; may be empty */
	bool is_any_program;
	uint8_t digest[SHA256_SIZE];
};

struct policy_entry {
	const struct conf_node *node;
	struct slice name, expires;
	struct conf_list endpoints; /* of struct policy_endpoint */
	struct conf_list binaries;  /* of struct policy_binary */

	const struct policy_source *source;
};

struct policy_selector {
	const struct conf_node *node;
	struct conf_list include, exclude; /* of struct slice */
};

struct policy_middleware {
	const struct conf_node *node;
	struct slice middleware, name;
	int64_t order;
	const struct conf_node *config;
	enum error_mode on_error;
	struct policy_selector endpoints;

	bool is_redactor; /* any other is missing */
	const struct glob *include, *exclude;
};

struct policy_filesystem {
	const struct conf_node *node;
	bool include_workdir;
	struct conf_list read_only, read_write; /* of struct slice */
};

struct policy_landlock {
	const struct conf_node *node;
	enum landlock_mode compatibility;
};

struct policy_process {
	const struct conf_node *node;
	struct slice run_as_user, run_as_group;
};

struct policy_document {
	const struct conf_node *node;
	int64_t version;
	struct policy_filesystem filesystem_policy;
	struct policy_landlock landlock;
	struct policy_process process;
	struct conf_map network_policies;    /* of struct policy_entry */
	struct conf_map network_middlewares; /* of struct policy_middleware */
};

/* Where settings tie, the earlier kind supplies them. */
enum source_kind { SOURCE_POLICY, SOURCE_PROVIDER, SOURCE_PRESET, SOURCE_ALLOW, SOURCE_APPROVAL };

struct policy_source {
	struct policy_source *next;
	enum source_kind kind;
	struct slice name, text;
	struct policy_document document;
};

struct policy {
	struct arena arena;
	struct policy_source *sources; /* by kind, then as added */
	struct buffer warnings;        /* of const char * */

	struct policy_endpoint **endpoints; /* of every source, in order */
	size_t endpoint_count;
	const struct glob *hosts;                     /* its ids index `endpoints` */
	const struct policy_middleware **middlewares; /* by rising `order` */
	size_t middleware_count;
	enum policy_leniency leniency;
	int64_t next_expiry;
};

extern const struct conf_type policy_document_type, policy_endpoints_type, policy_profile_binaries_type;

const char *protocol_name(enum protocol protocol);

static inline bool rule_has_operation(const struct policy_rule *rule)
{
	return rule->operation_type.len || rule->operation_name.len || rule->fields.count;
}

static inline bool rule_has_tool(const struct policy_rule *rule)
{
	return rule->tool.node || rule->arguments.count;
}

static inline bool path_is_everything(struct slice path)
{
	return slice_equal(path, SLICE("**")) || slice_equal(path, SLICE("/**"));
}

/* `--allow` is uninspected by itself. Beside inspected endpoints it is a `rest` one of the lowest rank. */
static inline bool endpoint_is_blanket(const struct policy_endpoint *endpoint)
{
	return endpoint->entry->source->kind == SOURCE_ALLOW;
}

static inline bool endpoints_share_source(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
	return a->entry->source == b->entry->source;
}

static inline bool endpoint_has_port(const struct policy_endpoint *endpoint, int64_t wanted)
{
	CONF_EACH (const int64_t, port, endpoint->ports)
		if (*port == wanted)
			return true;
	return false;
}

/* etcd, the Kubernetes API and the kubelet */
static inline bool is_control_port(uint16_t port)
{
	return port == 2379 || port == 2380 || port == 6443 || port == 10250 || port == 10255;
}

/* The pattern for its hosts. */
static inline struct slice endpoint_hosts(const struct policy_endpoint *endpoint)
{
	return endpoint->host.len ? endpoint->host : SLICE("**");
}

/* The one spelling in which hosts are compared: lower case, no final dot, an address as ip_format has it. */
MUST_CHECK bool host_normalise(struct slice host, struct arena *arena, struct slice *normal);
