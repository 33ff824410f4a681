/* The walls of a sandbox, in the order in which init raises them. */
#pragma once

#include "common/packet.h"
#include "sandbox-setup/landlock.h"
#include "sandbox-setup/trust.h"

struct enclosure {
	const struct plan *plan;
	struct landlock landlock;
	struct trust trust;
	int own; /* from mounts_apply */
};

/* Captures the network, changes the root, drops every privilege and loads the seccomp filter.
 * *for_supervisor gets the capture's sockets, the root, and then *notifiers (0 or 1) notifiers. */
MUST_CHECK bool enclosure_build(struct enclosure *enclosure, struct plan *plan,
				struct packet_fds *for_supervisor, int *notifiers, struct error *err);

/* Fills the trust stores, and gives up the means to write them. */
MUST_CHECK bool enclosure_trust(struct enclosure *enclosure, struct slice authority_pem, struct error *err);

/* For the command's process alone. Init stays outside the Landlock domain, where the workload can neither
 * signal nor inspect it. */
MUST_CHECK bool enclosure_enter(const struct enclosure *enclosure, struct error *err);
