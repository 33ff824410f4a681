/* Lets programs on the host reach named ports on the sandbox's loopback, through the host's own.
 * A child process relays the bytes, as only a process of its own can join the sandbox's namespaces. */
#pragma once

#include "common/error.h"

enum { PUBLISHER_MAX_PORTS = 16 };

struct published_port {
	uint16_t host, inside;
};

struct publisher;

/* [HOSTPORT:]PORT */
MUST_CHECK bool publisher_parse_port(const char *text, struct published_port *port, struct error *err);

/* `count` is at most PUBLISHER_MAX_PORTS. `sandbox_socket` is any socket of the sandbox's network namespace;
 * it is borrowed. Forks, so call it before any thread starts. The child ends with this process. */
struct publisher *publisher_start(const struct published_port *ports, size_t count, int sandbox_socket,
				  struct error *err);

/* Gives replies that are on their way a moment to arrive. */
void publisher_stop(struct publisher *publisher);
DEFINE_CLEANUP(struct publisher *, publisher_stop)
