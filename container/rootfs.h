/* A container's root file system. Whoever can change a program's libraries has that program's rights, so the
 * root is made read-only, and all but its system directories are mounted writable again. */
#pragma once

#include "container/spec.h"

/* `root` is the directory. Reads terms.read, terms.write, terms.only_listed and terms.workdir. */
MUST_CHECK bool rootfs_lock(struct spec *spec, int root, const json_t *terms, struct error *err);

/* A policy_link_follower. False if the path leads nowhere. */
bool rootfs_follow(int root, const char *path, char *real);
