/* Joins a workload's socket to its stream of the remote channel. It holds no bytes: it reads only what the
 * stream has room for, and consumes only what the socket has taken. */
#pragma once

#include "proxy/mux.h"

struct relays {
	struct loop *loop;
	size_t count, uploading;
	struct task *on_fewer; /* deferred when either number falls */
};

/* Takes both; without a stream, the socket is reset. The relay frees itself. */
void relay_start(struct relays *relays, int socket, struct stream *remote);
