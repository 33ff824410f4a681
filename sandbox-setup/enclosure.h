/* The walls of a sandbox, in the order in which init raises them. */
#pragma once

#include "common/packet.h"
#include "sandbox-setup/landlock.h"
#include "sandbox-setup/plan.h"

struct enclosure {
	const struct plan *plan;
	struct landlock landlock;
};

/* Captures the network and changes the root. *for_supervisor gets the capture's sockets, and *stores is for
 * trust_fill_stores. */
MUST_CHECK bool enclosure_build(struct enclosure *enclosure, struct plan *plan,
				struct packet_fds *for_supervisor, struct packet_fds *stores,
				struct error *err);

/* Drops every privilege and loads the seccomp filter. *for_supervisor gets the root, and then *notifiers (0
 * or 1) notifiers. */
MUST_CHECK bool enclosure_lock(struct enclosure *enclosure, struct packet_fds *for_supervisor, int *notifiers,
			       struct error *err);

/* For the command's process alone. Init stays outside the Landlock domain, where the workload can neither
 * signal nor inspect it. */
MUST_CHECK bool enclosure_enter(const struct enclosure *enclosure, struct error *err);
