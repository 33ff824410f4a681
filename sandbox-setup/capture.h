/* Makes a new network namespace deliver every TCP connection and DNS query to sockets that the supervisor
 * holds. The namespace has only `lo`, so whatever is not captured goes nowhere. */
#pragma once

#include "common/error.h"
#include "common/ip.h"
#include "common/packet.h"

/* For the sandbox's resolv.conf. Any other address would be answered too. */
#define CAPTURE_NAMESERVER "127.0.0.53"

/* The sandbox's own addresses. Like loopback, they lead to the workload's own servers. */
#define CAPTURE_OWN_IPV4 "192.0.0.8"
#define CAPTURE_OWN_IPV6 "fd70:6f73:7465:726e::1"

enum { CAPTURE_DNS_PORT = 53 };

/* Places in the packet_fds that capture_open fills. The last three are left out on a kernel without IPv6.
 * An accepted socket's own address is the one that was dialled. DNS over TCP arrives at the listeners. */
enum capture_socket {
	CAPTURE_DIAG, /* for capture_peer_cookie */
	CAPTURE_LISTENER_IPV4,
	CAPTURE_DNS_IPV4,
	CAPTURE_ICMP_IPV4, /* raw: it hears of each datagram that went nowhere */
	CAPTURE_LISTENER_IPV6,
	CAPTURE_DNS_IPV6,
	CAPTURE_ICMP_IPV6,
	CAPTURE_SOCKET_COUNT,
};

/* Call it inside the new namespace, with CAP_NET_ADMIN there and a writable /proc/sys/net. Pass *sockets to
 * the supervisor in the same order, and close them inside. A failure's cause names the fix. */
MUST_CHECK bool capture_open(struct packet_fds *sockets, struct error *err);

/* Whether connections to this address stay in the sandbox. */
bool capture_is_local(const struct ip *address);

/* The SO_COOKIE of the socket that made a captured connection. False if that socket is gone. */
MUST_CHECK bool capture_peer_cookie(int diag, const struct sockaddr_storage *peer,
				    const struct sockaddr_storage *dialled, uint64_t *cookie);
