/* Searches the shares for things that must be covered. */
#pragma once

#include "sandbox-setup/view.h"

/* The host's Unix sockets, but for those shared by name for writing. A read-only mount does not stop a
 * connection, and only a recent Landlock does. */
MUST_CHECK bool sweep_sockets(struct view *view, struct error *err);

/* Named pipes in what `--read` shares. A read-only mount does not stop a write to one, nor
 * does Landlock where the share lies below something writable, such as the home. */
void sweep_pipes(struct view *view);

/* What in /etc is not for everyone to read. Uid 0 owns it, so it needs no capability. */
void sweep_root_secrets(struct view *view);
