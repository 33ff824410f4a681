/* Turns a view into the root of the caller's mount namespace. */
#pragma once

#include "sandbox-setup/account.h"
#include "sandbox-setup/view.h"

/* Call it in new mount and pid namespaces. *own is the only way left to write VIEW_OWN: a descriptor of
 * the root directory that the caller must close before a workload starts. */
MUST_CHECK bool mounts_apply(struct view *view, int *own, struct error *err);

/* For root, before the namespaces exist: makes the mounts of the shares in which the account takes their
 * owner's place. Carries on after a failure, and reports the last. */
MUST_CHECK bool mounts_map_owners(struct view *view, const struct account *account, struct error *err);
