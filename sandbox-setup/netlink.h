/* Netlink requests that are sent together, on libmnl. */
#pragma once

#include "common/base.h"

#include <libmnl/libmnl.h>

/* Room for all that Postern sends, which does not depend on input. Start with a zeroed one. */
struct netlink_batch {
	_Alignas(struct nlmsghdr) uint8_t bytes[8 * KIB];
	struct nlmsghdr *last;
	unsigned acknowledgements;
};

/* Starts the next request, as batch->last, and returns its zeroed family header. */
void *netlink_add(struct netlink_batch *batch, uint16_t type, uint16_t flags, size_t header_size);

/* True if every request with NLM_F_ACK succeeded. On failure errno says why. */
MUST_CHECK bool netlink_send(const struct netlink_batch *batch, int protocol);
