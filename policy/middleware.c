#include "inspect/redact.h"
#include "policy/scope.h"

bool middleware_run(const struct policy_connection *connection, struct slice *text, const char *unreadable,
		    struct arena *arena, struct policy_decision *decision)
{
	for (size_t i = 0; i < connection->middleware_count; i++) {
		const struct policy_middleware *stage = connection->middlewares[i];
		const char *failure = stage->is_redactor ? unreadable : "Postern has no such middleware";
		struct slice redacted;
		struct error err;
		if (!failure && redact_text(*text, arena, &redacted, &err)) {
			*text = redacted;
		} else if (!failure && err.kind == ERROR_MEMORY) {
			decision_out_of_memory(decision);
			return false;
		} else if (stage->on_error != ON_ERROR_FAIL_OPEN) {
			decision->origin = stage->node;
			decision_deny(decision, arena, "middleware_failed",
				      "the middleware %.*s cannot run, and fails closed: %s",
				      QUOTED(stage->name), failure ? failure : err.cause);
			return false;
		}
	}
	return true;
}
