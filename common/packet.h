/* Packets with descriptors, over a SOCK_SEQPACKET Unix socket. Both calls block or not as the socket does. */
#pragma once

#include "common/slice.h"

enum { PACKET_MAX_FDS = 10 };

struct packet_fds {
	int fd[PACKET_MAX_FDS];
	size_t count;
};

/* `bytes` is not empty, and `fds` may be NULL; the sender still owns them. On failure errno says why. */
MUST_CHECK bool packet_send(int socket, struct slice bytes, const struct packet_fds *fds);

/* The packet's length, 0 when the peer is gone, or -1 with errno. The descriptors are close-on-exec and the
 * caller's. A packet that did not arrive whole is dropped: EMSGSIZE for its bytes, EMFILE for its
 * descriptors. */
ssize_t packet_receive(int socket, void *bytes, size_t size, struct packet_fds *fds);

/* The same, but it never blocks, even if another process that has the socket changes its flags. */
ssize_t packet_receive_now(int socket, void *bytes, size_t size, struct packet_fds *fds);

/* Whether a descriptor from elsewhere is such a socket. */
bool packet_is_socket(int fd);

/* Closes those that were not taken with fd_move. */
void packet_fds_close(struct packet_fds *fds);
