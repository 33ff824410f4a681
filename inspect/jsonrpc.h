/* The messages in a JSON-RPC 2.0 request. The facts point into the body and the arena.
 * The caller limits the size of the body; the arena needs about 100 bytes for each message. */
#pragma once

#include "inspect/http_message.h"
#include "inspect/json_view.h"

struct jsonrpc_message {
	bool is_call;        /* a request or a notification; otherwise a response */
	struct slice method; /* decoded, without NUL; may be empty */
	struct json_view id; /* absent in a notification */
	struct json_view params;

	/* Set by mcp_classify */
	bool is_extension;          /* no revision gives clients this method: a rule must name it exactly */
	bool is_tool_call;          /* the method is tools/call */
	struct slice tool;          /* its params.name: decoded, without NUL */
	struct json_view arguments; /* its params.arguments: an object, or absent */
};

/* After a rejection it holds what could be read, so that the answer can bear the ids. */
struct jsonrpc_request {
	struct jsonrpc_message *messages;
	size_t count;
	bool is_batch;

	/* Set by mcp_classify */
	bool may_list_tools;  /* the reply may hold a list of tools */
	bool ignores_reply;   /* the client reads answers from another stream, and sees only a failed status
				 here */
	bool has_bad_headers; /* rejected for its revision or its Mcp-* headers, which calls for status 400 */
};

/* For a `json-rpc` endpoint: a POST of one or more calls. False means rejected, whatever the policy says. */
MUST_CHECK bool jsonrpc_classify(const struct http_message *request, struct slice body, struct arena *arena,
				 struct jsonrpc_request *facts, struct error *err);

/* The same, but it takes responses too. */
MUST_CHECK bool jsonrpc_read(const struct http_message *request, struct slice body, struct arena *arena,
			     struct jsonrpc_request *facts, struct error *err);
