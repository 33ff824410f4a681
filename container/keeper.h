/* The process that holds a container's supervisor. The runtime starts it, so it has the rights over the
 * container that the launcher may lack. It ends with the container, and ends the container if the launcher or
 * the fence is lost. It holds no credential.
 *
 * Messages are as in proxy/control.h. From the runtime to the launcher, on the socket that the keeper gets:
 *   create {config} + root file system       -> terms {...} + handoff
 * From the keeper:
 *   running {id} + pidfd, root; notice {text}; error {cause}; noted; ended
 * To it, each answered with `noted`:
 *   state {frozen, stop} */
#pragma once

#include "common/error.h"
#include "sandbox-setup/supervisor.h"

#include <jansson.h>

/* What the keeper reads as terms.supervision. */
json_t *keeper_describe(const struct supervisor_config *config);

/* Listens in the berth, then forks. The descriptors stay the caller's. */
MUST_CHECK bool keeper_start(const char *berth, int launcher, int handoff, const json_t *terms,
			     struct error *err);

/* The createRuntime hook: opens the listeners in the container's network namespace, for the keeper. */
MUST_CHECK bool keeper_hook(const char *berth, struct error *err);
