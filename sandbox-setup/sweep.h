/* Searches the shares for things that must be covered. */
#pragma once

#include "sandbox-setup/view.h"

/* The host's Unix sockets, but for those shared by name for writing. A read-only mount does not stop a
 * connection, and only a recent Landlock does. */
MUST_CHECK bool sweep_sockets(struct view *view, struct error *err);

/* What in /etc is not for everyone to read. Uid 0 owns it, so it needs no capability. */
void sweep_root_secrets(struct view *view);
