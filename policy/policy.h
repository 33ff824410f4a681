/* A compiled policy and its decisions. A policy never changes, so any thread may ask it; nothing here does
 * I/O. A result borrows from the policy, the arena and the arguments. A failed allocation denies. */
#pragma once

#include "common/program.h"
#include "conf/schema.h"
#include "inspect/jsonrpc.h"
#include "policy/address.h"

struct policy;

/* Compiles what policy_bundle_export gave, and keeps no reference to it. NULL on failure. */
struct policy *policy_import(const json_t *exported, struct error *err);
void policy_free(struct policy *policy);
DEFINE_CLEANUP(struct policy *, policy_free)

/* A JSON Schema of the language, for editors. NULL when out of memory. */
json_t *policy_json_schema(void);

/* What becomes of traffic that no rule allows and none denies. */
enum policy_leniency {
	POLICY_STRICT,
	POLICY_ASKS,   /* a request is POLICY_AUDIT and `is_unlisted`, and the caller must hold it */
	POLICY_LEARNS, /* the same, and bytes that are not HTTP go through */
};

/* Call it before any other thread sees the policy. Unlisted hosts lead only to public addresses. */
void policy_set_leniency(struct policy *policy, enum policy_leniency leniency);

/* When the next entry expires, in seconds since 1970; 0 if none will. The policy must then be loaded again.
 */
int64_t policy_next_expiry(const struct policy *policy);

enum policy_verdict {
	POLICY_DENY,
	POLICY_ALLOW,
	POLICY_AUDIT, /* would be denied, but goes through under `enforcement: audit` */
};

/* "deny", "allow" or "audit". */
const char *policy_verdict_name(enum policy_verdict verdict);

struct policy_decision {
	enum policy_verdict verdict;
	const char *layer;   /* as in the log: connect, http, websocket, graphql, mcp or json-rpc */
	const char *code;    /* a constant: the stable name of the reason */
	struct slice reason; /* never empty; it may quote the workload, but never a query value */
	struct slice entry;  /* the name of the entry that decided or came nearest; may be empty */
	const struct conf_node *origin; /* where that rule or endpoint is written; may be NULL */
};

/* Connections */

enum policy_handling {
	POLICY_PARSE,    /* terminate TLS if it is seen, and judge each HTTP request */
	POLICY_TLS_SKIP, /* check the SNI, then relay unread */
	POLICY_TCP,      /* relay unread */
};

struct policy_connection {
	struct policy_decision decision; /* never POLICY_AUDIT */
	enum policy_handling handling;
	bool inspected; /* request rules apply */
	/* Whether bytes that are not HTTP may be relayed. When they may not, `other_bytes` says why. */
	struct policy_decision other_bytes;
	/* A matching endpoint says so. Providers and `credential_binding` are already accounted for. */
	bool allow_uninspected_credentials;
	/* The host is host.openshell.internal and an endpoint names it exactly: dial the loopback of the
	 * machine outside, without resolving or consulting `addresses`. */
	bool host_loopback;
	struct address_rule addresses;
	enum policy_leniency leniency;
	struct policy_decision unlisted; /* if it has a code: the denial that only leniency has lifted */

	struct slice host; /* in the arena: lower case, without a final dot */
	uint16_t port;

	/* The evaluator's own */
	const struct policy_endpoint **endpoints;
	size_t endpoint_count;
	const struct policy_middleware **middlewares;
	size_t middleware_count;
	bool reads_path;
	bool has_credentials; /* and no leave to relay unread bytes beside them */
};

/* `host` is a name, or an IP address without brackets. *out does not borrow from `program` or `host`. */
void policy_judge_connection(const struct policy *policy, const struct program *program, struct slice host,
			     uint16_t port, struct arena *arena, struct policy_connection *out);

/* Requests */

enum policy_signing { POLICY_UNSIGNED, POLICY_SIGV4, POLICY_SIGV4_BODY, POLICY_SIGV4_NO_BODY };

/* What an endpoint says about credentials. Members are named after its keys. */
struct policy_credentials {
	struct slice provider; /* credential_binding.provider */
	bool request_body_credential_rewrite, websocket_credential_rewrite;
	bool allow_uninspected_credentials;
	enum policy_signing credential_signing;
	struct slice signing_service, signing_region;
	/* Further places where a placeholder may be filled. */
	struct conf_list credential_headers;      /* of struct slice: names, in any case */
	struct conf_list credential_query_params; /* of struct slice: decoded names */
	bool credential_in_path;
	bool allow_foreign_credentials; /* the sandbox may send keys of its own to a host with a bound secret
					 */
};

/* What the client may send once the server has agreed to an upgrade. */
enum policy_stream {
	POLICY_STREAM_BYTES,    /* ask policy_judge_stream once, at the first byte */
	POLICY_STREAM_MESSAGES, /* a WebSocket: ask policy_judge_message for each message */
	POLICY_STREAM_FREE,     /* anything: no rule or middleware could deny or change it */
};

struct policy_request {
	struct policy_decision decision;
	unsigned status;   /* for a denial; `rpc` may call for 200 instead */
	bool is_malformed; /* denied because it cannot be read safely, and not by a rule */

	/* Unless it is denied: only leniency lets it through; an `ask` rule matches it. */
	bool is_unlisted, is_asked;

	/* Not zero: nothing is decided yet. Read the body and call policy_judge_body. Stop reading once
	 * it is longer than this, and pass what there is: it is then denied, unless only `fail_open`
	 * middlewares want it. */
	size_t body_limit;

	struct slice log_path; /* always set, without the query: canonical if there is such a form */

	/* Unless it is denied: */
	struct slice path;          /* canonical */
	struct slice target;        /* to send upstream: origin form, with the query */
	struct slice judged_target; /* send this one instead if a credential's binding read the path */
	const struct policy_credentials *credentials;
	bool body_replaced; /* by a middleware: send `body` instead */
	struct slice body;
	enum policy_stream stream; /* if http_message_upgrades() */
	bool filters_tools;        /* the reply may list tools: keep those that pass policy_lists_tool */

	/* What was recognised, for the log and the form of a denial. */
	bool is_graphql;
	const struct jsonrpc_request
		*rpc;                  /* on an MCP or JSON-RPC endpoint: what could be read, with its ids */
	struct slice rpc_method, tool; /* of the call that decided, or else the first */
	struct slice operation_type, operation_name; /* likewise */

	struct policy_scope *scope; /* the evaluator's own */
};

/* Includes the check of Host and of an absolute-form target. On a denied connection it repeats that
 * decision and sets `log_path`. *connection, *message and *arena must stay where they are while *out is in
 * use. An allowed REST request takes a few hundred bytes of the arena, and formats nothing. */
void policy_judge_request(const struct policy_connection *connection, const struct http_message *message,
			  struct arena *arena, struct policy_request *out);

/* Completes a request that has a `body_limit`. The arena's limit should allow for 32 times that. */
void policy_judge_body(struct policy_request *request, struct slice body, struct arena *arena);

/* Whether some call of this tool could be allowed where `request` was. */
bool policy_lists_tool(const struct policy_request *request, struct slice name);

/* The allow rule that comes closest to admitting a request that none admitted, or NULL. It looks at every
 * rule, so it is for explanations and not for live traffic. */
const struct conf_node *policy_nearest_rule(const struct policy_request *request);

/* After an upgrade */

struct policy_message {
	struct policy_decision decision;
	bool replaced; /* by a middleware: send `text` instead */
	struct slice text;
	struct slice operation_type, operation_name;
};

/* One whole client message. `upgrade` and all that it borrows from must still be there. */
void policy_judge_message(const struct policy_request *upgrade, bool is_text, struct slice payload,
			  struct arena *scratch, struct policy_message *out);

/* Client bytes of a protocol other than WebSocket. One answer holds for the whole stream. */
void policy_judge_stream(const struct policy_request *upgrade, struct arena *scratch,
			 struct policy_decision *out);
