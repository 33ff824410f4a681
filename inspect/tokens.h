/* Hides what looks like a credential in text that is kept for people: command lines, and what a model or its
 * user wrote. It goes by looks, so it hides some things that are harmless, and cannot know every password. */
#pragma once

#include "common/buffer.h"

/* Adds `text` with "[REDACTED]" in place of each. It takes NUL for the border between two arguments, so give
 * it a command line before that is quoted. */
void tokens_add_redacted(struct buffer *out, struct slice text);
