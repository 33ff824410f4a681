#include "inspect/mcp_methods.h"

#include "inspect/mcp.h"

#define EVERY MCP_EVERY_REVISION
#define STATEFUL (MCP_EVERY_REVISION & ~MCP_2026_07_28)
#define WITH_TASKS (MCP_2025_11_25 | MCP_2026_07_28)

// clang-format off
#define STRING(name) { SLICE_INIT(name), JSON_VIEW_STRING }
#define OBJECT(name) { SLICE_INIT(name), JSON_VIEW_OBJECT }
#define NUMBER(name) { SLICE_INIT(name), JSON_VIEW_NUMBER }
#define ANY(name) { SLICE_INIT(name), JSON_VIEW_ABSENT }
#define BARE(method, set) { .name = SLICE_INIT(method), .revisions = (set) }
#define NEEDS(method, set, ...) { SLICE_INIT(method), set, false, { __VA_ARGS__ } }
#define ABOUT(method, set, subject) { SLICE_INIT(method), set, true, { STRING(subject) } }
// clang-format on

static const struct mcp_method methods[] = {
	ABOUT("tools/call", EVERY, "name"),
	BARE("tools/list", EVERY),
	ABOUT("prompts/get", EVERY, "name"),
	BARE("prompts/list", EVERY),
	ABOUT("resources/read", EVERY, "uri"),
	BARE("resources/list", EVERY),
	BARE("resources/templates/list", EVERY),
	NEEDS("completion/complete", EVERY, OBJECT("ref"), OBJECT("argument")),
	BARE("notifications/cancelled", EVERY),

	NEEDS("initialize", STATEFUL, STRING("protocolVersion"), OBJECT("capabilities"),
	      OBJECT("clientInfo")),
	BARE("ping", STATEFUL),
	ABOUT("resources/subscribe", STATEFUL, "uri"),
	ABOUT("resources/unsubscribe", STATEFUL, "uri"),
	NEEDS("logging/setLevel", STATEFUL, STRING("level")),
	BARE("notifications/initialized", STATEFUL),
	NEEDS("notifications/progress", STATEFUL, ANY("progressToken"), NUMBER("progress")),
	BARE("notifications/roots/list_changed", STATEFUL),

	ABOUT("tasks/get", WITH_TASKS, "taskId"),
	ABOUT("tasks/cancel", WITH_TASKS, "taskId"),
	ABOUT("tasks/result", MCP_2025_11_25, "taskId"),
	BARE("tasks/list", MCP_2025_11_25),
	NEEDS("notifications/tasks/status", MCP_2025_11_25, STRING("taskId"), STRING("status")),

	ABOUT("tasks/update", MCP_2026_07_28, "taskId"),
	BARE("server/discover", MCP_2026_07_28),
	NEEDS("subscriptions/listen", MCP_2026_07_28, OBJECT("notifications")),
};

const struct mcp_method *mcp_method_named(struct slice name)
{
	for (size_t i = 0; i < COUNT_OF(methods); i++)
		if (slice_equal(methods[i].name, name))
			return &methods[i];
	return NULL;
}

const struct mcp_method *mcp_method_at(size_t index)
{
	return index < COUNT_OF(methods) ? &methods[index] : NULL;
}
