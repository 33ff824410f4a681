/* One new connection to a server: the given addresses raced as in RFC 8305, CONNECT if they are a
 * gateway's, then verified TLS if asked for.
 */
#pragma once

#include "dnspin/resolver.h"
#include "proxy/gateway.h"
#include "proxy/link.h"
#include "proxy/tls.h"

struct way {
	const struct address_set *addresses; /* the server's, all checked, or else the gateway's */
	const struct gateway *gateway;       /* may be NULL */
	const struct ip *pinned;             /* if set, the gateway is asked for this and not for the name */
};

struct dial_target {
	struct slice host;
	uint16_t port;
	struct tls *tls; /* NULL for plain TCP */
	struct slice alpn;
	bool stops_at_gateway; /* the gateway is sent the requests themselves, not CONNECT */
};

struct dial_attempt;

/* Embed it, zeroed, in its owner. */
struct dial {
	/* Either a link, which the callee must hand over or close, or an error. Behind a gateway the
	 * server's address is unknown, and NULL. */
	void (*done)(struct dial *dial, struct link *link, const struct ip *address, const struct error *err);
	struct dial_attempt *attempt;
};

/* Copies its arguments, and never calls `done` before it returns. False when out of memory. */
MUST_CHECK bool dial_start(struct dial *dial, struct link_group *group, const struct dial_target *target,
			   const struct way *way);

/* Does nothing unless it is under way. */
void dial_cancel(struct dial *dial);
