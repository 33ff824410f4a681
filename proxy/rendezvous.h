/* How commands find running proxies. Each proxy listens on an abstract Unix socket whose name is tied to its
 * user and state directory. Such a socket leaves no file behind, and a sandbox, being in another network
 * namespace, cannot reach it. Anyone else can, so both ends check who the other is. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <sys/socket.h>

#define DEFAULT_DAEMON_SOCKET "/run/postern/postern.sock"

/* An address is a path, or "@" and an abstract name. These return a socket, or -1. */
int rendezvous_listen(const char *address, struct error *err);
int rendezvous_connect(const char *address, struct error *err);

/* $NOTIFY_SOCKET is written the same way. */
int rendezvous_connect_systemd(const char *address, struct error *err);

/* Listens on a new abstract name that rendezvous_list will find. */
int rendezvous_announce(struct error *err);

/* Adds each such address to *addresses, followed by a NUL. */
MUST_CHECK bool rendezvous_list(struct buffer *addresses, struct error *err);

MUST_CHECK bool rendezvous_peer(int socket, struct ucred *peer);
