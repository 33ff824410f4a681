/* The console's whole HTTP answers: the files that are built in, and refusals. None holds any data. */
#pragma once

#include "common/buffer.h"

/* The file at `path`, or a 404. */
void pages_add_file(struct buffer *out, const char *path, bool has_body);

/* `status` is a number and its phrase. */
void pages_add_text(struct buffer *out, const char *status, const char *text);
