/* What a container shares with the host: its bind mounts, and its root file system. */
#pragma once

#include "container/spec.h"

/* Makes the root's path and each bind mount's source absolute, so that the bundle can be another. */
MUST_CHECK bool volumes_anchor(struct spec *spec, const char *bundle, struct error *err);

/* Refuses a mount that leads out: one with a socket, the kernel's own files, or one of terms.hidden. Keeps
 * terms.inputs from being changed. A mount at one of terms.write may have sockets. */
MUST_CHECK bool volumes_guard(struct spec *spec, const json_t *terms, struct error *err);

/* Whether the container can change what the host finds at `path`. */
bool volumes_can_steer(const json_t *config, const char *path);
