/* Why a connection happened. A decision's record has the id of its lineage under the key "lineage":
 *
 *   {"id", "v": 1, "uid" (of the sandbox's owner), "match": "exact" | "approximate" | "untraced",
 *    "call": {"id", "tool", "command", and where known "intent", "text" (the model's), "prompt" (the
 * user's)}, "programs": [{"pid", "path", "command", "tied": true (the one that ran the call), "omitted" (how
 * many before it are left out)}]}
 *
 * An untraced one has no "call". Programs come oldest first. Tokens are redacted. All text is the workload's
 * or its model's, may hold control characters, and must be shown as text: see audit/lineage_display.h. */
#pragma once

#include "common/error.h"

#include <jansson.h>

/* Looks in the store beside `log` (NULL for the default log), then asks the running proxies, which answer a
 * sandbox's owner and reviewers. `daemon` is as for proxies_list. It may block for a moment. A new value, or
 * NULL with the cause. */
json_t *why_find(const char *daemon, const char *log, const char *lineage_id, struct error *err);
