/* One new connection to a server: the given addresses raced as in RFC 8305, then verified TLS if asked for.
 */
#pragma once

#include "dnspin/resolver.h"
#include "proxy/link.h"
#include "proxy/tls.h"

struct dial_target {
	struct slice host;
	uint16_t port;
	struct tls *tls; /* NULL for plain TCP */
	struct slice alpn;
};

struct dial_attempt;

/* Embed it, zeroed, in its owner. */
struct dial {
	/* Either a link, which the callee must hand over or close, or an error. */
	void (*done)(struct dial *dial, struct link *link, const struct ip *address, const struct error *err);
	struct dial_attempt *attempt;
};

/* Copies its arguments, and never calls `done` before it returns. The addresses must be checked ones.
 * False when out of memory. */
MUST_CHECK bool dial_start(struct dial *dial, struct link_group *group, const struct dial_target *target,
			   const struct address_set *addresses);

/* Does nothing unless it is under way. */
void dial_cancel(struct dial *dial);
