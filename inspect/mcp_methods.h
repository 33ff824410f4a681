/* The methods that MCP gives to clients. */
#pragma once

#include "inspect/json_view.h"

struct mcp_parameter {
	struct slice name;
	enum json_view_kind kind; /* JSON_VIEW_ABSENT takes any */
};

enum { MCP_MAX_REQUIRED = 3 };

struct mcp_method {
	struct slice name;
	unsigned revisions;
	bool has_subject; /* the first required parameter is what Mcp-Name repeats */
	struct mcp_parameter required[MCP_MAX_REQUIRED];
};

/* NULL if no revision defines it. */
const struct mcp_method *mcp_method_named(struct slice name);

/* NULL past the last. */
const struct mcp_method *mcp_method_at(size_t index);
