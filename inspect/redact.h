/* The `openshell/regex` middleware: "sk-" and 16 or more of A-Za-z0-9_- become "[REDACTED]". */
#pragma once

#include "common/arena.h"
#include "common/error.h"

#define REDACT_MAX_TEXT (256 * KIB)

/* *redacted is `text` itself if nothing was found, and otherwise a shorter copy in the arena.
 * Fails on text that is too long or is not UTF-8. */
MUST_CHECK bool redact_text(struct slice text, struct arena *arena, struct slice *redacted,
			    struct error *err);
