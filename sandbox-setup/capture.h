/* Makes a new network namespace deliver every TCP connection and DNS query to sockets that the supervisor
 * holds. The namespace has only `lo`, so whatever is not captured goes nowhere. */
#pragma once

#include "common/error.h"
#include "common/packet.h"

/* For the sandbox's resolv.conf. Any other address would be answered too. */
#define CAPTURE_NAMESERVER "127.0.0.53"

/* The sandbox's own addresses. Like loopback, they lead to the workload's own servers. */
#define CAPTURE_OWN_IPV4 "192.0.0.8"
#define CAPTURE_OWN_IPV6 "fd70:6f73:7465:726e::1"

enum { CAPTURE_DNS_PORT = 53 };

/* Places in the packet_fds that capture_open fills. */
enum capture_socket {
	CAPTURE_LISTENER, /* an accepted socket's own address is the one that was dialled */
	CAPTURE_DNS,      /* UDP; DNS over TCP arrives at the listener */
	CAPTURE_DIAG,     /* sock_diag, to find the other end of a connection */
	CAPTURE_SOCKET_COUNT,
};

/* Call it inside the new namespace, with CAP_NET_ADMIN there and a writable /proc/sys/net. Pass *sockets to
 * the supervisor in the same order, and close them inside. A failure's cause names the fix. */
MUST_CHECK bool capture_open(struct packet_fds *sockets, struct error *err);
