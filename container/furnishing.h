/* The files and variables that Postern adds to a container: trust, the resolver and placeholders. */
#pragma once

#include "container/berth.h"
#include "container/spec.h"
#include "proxy/client.h"
#include "sandbox-setup/plan.h"

/* Writes the files in the berth, and sets "mounts" and "variables" in *terms. `root` is the image's root, and
 * `process` is from its configuration. */
MUST_CHECK bool furnishing_make(const struct berth *berth, int root, const json_t *process,
				const struct sandbox_request *request, const struct sandbox_grant *grant,
				struct spec *terms, struct error *err);
