/* Where a remote proxy is: on TCP, or on vsock. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <sys/socket.h>

enum { REMOTE_HOST_SIZE = 254, REMOTE_ADDRESS_TEXT_SIZE = 64 };

struct remote_address {
	struct sockaddr_storage socket;
	socklen_t size;
};

struct remote_target {
	char host[REMOTE_HOST_SIZE]; /* empty for vsock */
	uint32_t cid, port;
};

/* HOST:PORT, [IPV6]:PORT or vsock:CID:PORT. */
MUST_CHECK bool remote_target_parse(const char *text, struct remote_target *target);

/* Adds each of its struct remote_address, beginning with a random one. It may block. */
MUST_CHECK bool remote_target_resolve(const struct remote_target *target, struct buffer *addresses,
				      struct error *err);

/* PORT, IP:PORT or vsock:PORT. */
MUST_CHECK bool remote_address_parse_listener(const char *text, struct remote_address *address);

/* Returns `text`. */
const char *remote_address_format(const struct remote_address *address, char text[REMOTE_ADDRESS_TEXT_SIZE]);

/* These give a non-blocking socket, or -1 with errno. */
int remote_address_listen(const struct remote_address *address);
int remote_address_connect(const struct remote_address *address, int timeout_ms);
