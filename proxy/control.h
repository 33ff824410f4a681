/* The control protocol between a launcher and a proxy: JSON objects with a "type", over a SOCK_SEQPACKET
 * socket. Each travels in a sealed memory file, as a policy can be larger than a packet. A message may hold
 * secrets.
 *
 *   open  {name, policy, credentials} + the handoff socket, and the broker's   ->  ready {ca, environment}
 *   close {}                                                                    ->  closed {summary}
 *
 * Any answer may be `error {cause}` instead, and `closed` has a cause if the log failed. */
#pragma once

#include "common/error.h"
#include "common/packet.h"

#include <jansson.h>

/* Takes `message`; NULL, from a failed json_pack, is an error. `fds` may be NULL, and stay the caller's. */
MUST_CHECK bool control_send(int socket, json_t *message, const struct packet_fds *fds, struct error *err);

/* NULL when the peer is gone, or on failure; err->number is EAGAIN if nothing is waiting. */
json_t *control_receive(int socket, struct packet_fds *fds, struct error *err);

static inline const char *control_text(const json_t *message, const char *key)
{
	const char *text = json_string_value(json_object_get(message, key));
	return text ? text : "";
}
