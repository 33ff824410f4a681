/* `postern run --fence`: proves the second fence, which the platform puts around the launcher itself, before
 * the workload starts. It contacts nobody but the proxy. */
#pragma once

#include "common/error.h"

struct remote_options;

/* Over vsock, the machine must have no network device. Over TCP, the proxy's canary port must be blocked
 * while its channel's works. A network plugin takes time to let one through and to block the other, so it
 * tries for `seconds`. */
MUST_CHECK bool fence_await(const struct remote_options *options, unsigned seconds, struct error *err);
