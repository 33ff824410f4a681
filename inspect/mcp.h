/* The Model Context Protocol over HTTP: JSON-RPC under the rules of the request's revision. */
#pragma once

#include "inspect/jsonrpc.h"

#define MCP_MAX_BATCH 64

/* In params._meta */
#define MCP_VERSION_KEY "io.modelcontextprotocol/protocolVersion"
#define MCP_CAPABILITIES_KEY "io.modelcontextprotocol/clientCapabilities"

/* Bits, so that they make sets. */
enum mcp_revision {
	MCP_2024_11_05 = 1 << 0,
	MCP_2025_03_26 = 1 << 1,
	MCP_2025_06_18 = 1 << 2,
	MCP_2025_11_25 = 1 << 3,
	MCP_2026_07_28 = 1 << 4,
	MCP_EVERY_REVISION = (1 << 5) - 1,
};

/* The bit for a name such as "2025-11-25", or 0. */
unsigned mcp_revision_named(struct slice name);
struct slice mcp_revision_name(enum mcp_revision revision);

struct mcp_options {
	unsigned revisions; /* those that may pass */
	bool strict_tool_names;
};

/* False means rejected, whatever the policy says. Only calls need a rule. There is no message at all in the
 * GET that opens a stream or the DELETE that ends a session. */
MUST_CHECK bool mcp_classify(const struct http_message *request, struct slice body,
			     const struct mcp_options *options, struct arena *arena,
			     struct jsonrpc_request *facts, struct error *err);
