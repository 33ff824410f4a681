/* Removes tools from the `tools/list` results in an MCP server's reply. Every other byte passes as it is.
 * A result is known by its shape, as it may come on another stream than its request's. */
#pragma once

#include "inspect/filter.h"
#include "inspect/http_message.h"

/* A JSON body or one event that is longer breaks the stream. */
#define TOOL_FILTER_MAX_MESSAGE (16 * MIB)

typedef bool tool_filter_keeps(void *context, struct slice tool);

/* Whether the response has a body of JSON or of events. */
bool tool_filter_applies(const struct http_message *response);

/* For such a body, once any content coding is undone. Its length may change. NULL when out of memory. */
struct filter *tool_filter_new(const struct http_message *response, tool_filter_keeps *keeps, void *context);
