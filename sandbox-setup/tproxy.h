/* The nftables rules that steer a namespace's new TCP connections to one listener. */
#pragma once

#include "common/slice.h"

struct tproxy_target {
	int family;            /* AF_INET or AF_INET6 */
	struct slice own;      /* the listener's address, in 4 or 16 bytes */
	struct slice loopback; /* the bytes that loopback addresses begin with */
	uint16_t port;         /* the listener's */
	uint16_t always_port;  /* steered even on `own` and loopback addresses, which are otherwise left alone
				*/
};

/* On failure errno says why. */
MUST_CHECK bool tproxy_install(const struct tproxy_target *target);
