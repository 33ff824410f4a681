/* The package registries that the caller has configured, in variables or in the files of the user and the
 * system. A project's own files are not read: a sandbox may have written them. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Adds `text` to *out, filling in each {{REGISTRY.PART}}.
 * REGISTRY: npm, pypi (the index) or pypi_upload.
 * PART: url (without any user or password), authority, host, port, or path (without a final slash). */
MUST_CHECK bool registry_expand(struct slice text, struct buffer *out, struct error *err);
