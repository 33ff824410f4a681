/* What a supervisor tells its proxy: one packet (common/packet.h) for each event. The proxy never answers. */
#pragma once

#include "common/arena.h"
#include "common/buffer.h"
#include "common/error.h"
#include "common/ip.h"
#include "common/program.h"

#define HANDOFF_MAX_SIZE (128 * KIB)

enum handoff_kind {
	HANDOFF_CONNECTION = 1, /* carries the accepted socket, which is non-blocking */
	HANDOFF_DNS_REFUSAL,    /* a query that got no address; the proxy logs it */
	HANDOFF_EVENT,          /* the sentinel's */
};

struct handoff {
	/* Lower case, with no final dot. A connection's is a valid host name, or is empty when the workload
	 * dialled an address that stands for no name. */
	struct slice name;
	enum handoff_kind kind;

	/* HANDOFF_CONNECTION: the socket's real destination, and who dialled it. */
	struct ip address;
	uint16_t port;
	struct program program;
	struct slice pedigree; /* as pedigree_encode leaves it; may be empty */

	/* HANDOFF_DNS_REFUSAL */
	struct slice code, reason;

	/* HANDOFF_EVENT: as sentinel_dispatch_encode leaves it. */
	struct slice event;
};

MUST_CHECK bool handoff_encode(const struct handoff *handoff, struct buffer *packet);

/* Checks everything, since a shared proxy does not trust its supervisors. The result borrows from `packet`
 * and `arena`. */
MUST_CHECK bool handoff_decode(struct slice packet, struct arena *arena, struct handoff *handoff,
			       struct error *err);
