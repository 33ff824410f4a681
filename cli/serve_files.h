/* A shared proxy's own files, which a sandbox of the same user could otherwise reach. A list of them is
 * {"hidden": [PATH...], "inputs": [PATH...]}: the first cannot be read, and the second cannot be changed.
 * "log" is the log's path, unless that is the default. */
#pragma once

#include "cli/run_options.h"
#include "cli/serve_config.h"
#include "cli/serve_grants.h"

/* The key and the log are those of the configuration that the proxy was `started` with. */
json_t *serve_files_list(struct serve_config *started, struct serve_config *now,
			 const struct serve_grants *grants, struct error *err);

/* Leaves the list in the state directory, for sandboxes that use another proxy or start while it is down. */
MUST_CHECK bool serve_files_record(const char *config_path, const json_t *files, struct error *err);

/* Keeps a sandbox from `files`, which may be NULL, and from all that are recorded. */
MUST_CHECK bool serve_files_shield(struct run_options *options, const json_t *files, struct error *err);
