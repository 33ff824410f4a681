/* The package registries that the caller has configured, in variables or in the files of the user and the
 * system. A project's own files are not read: a sandbox may have written them. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Adds `text` to *out, filling in each {{REGISTRY.PART}}.
 * REGISTRY: npm, pypi (the index), pypi_files, pypi_upload, cargo, cargo_files, go, go_files or go_checksums.
 * One on this machine's loopback gets the name by which a sandbox reaches that.
 * PART: url (without any user or password), authority, host, port, or path (without a final slash). */
MUST_CHECK bool registry_expand(struct slice text, struct buffer *out, struct error *err);

/* The same, with `url` for every registry. */
MUST_CHECK bool registry_expand_with(struct slice text, struct slice url, struct buffer *out,
				     struct error *err);

/* Whether the caller's setting is other than the tool's default. */
bool registry_is_configured(struct slice name);
