/* Adds Postern's filter (sandbox-setup/syscall_filter.h) to a container's seccomp profile. A runtime loads
 * only one, so the two are merged: a call gets through only if both would let it. */
#pragma once

#include "container/spec.h"

/* The runtime is to send each copy's listener to the socket at `listener_path`. */
MUST_CHECK bool seccomp_profile_merge(struct spec *spec, const char *listener_path, struct error *err);
