/* JSON messages to and from the broker, one in each packet. A request is {"provider": NAME, "want": WHAT}.
 *
 *   attach  is answered with the entry's "settings", or an "error".
 *   seal    ends attaching.
 *   unlist  takes entry "index" off PATH.
 *   fresh   is answered with itself, plus "lifetime_ms" and "fields": {FIELD: {"value" or "error": TEXT}}.
 *   known   likewise, but calls no token endpoint.
 *   shapes  is like known, with each "value" replaced by a "prefix" and a "length".
 *   save    has a "field" and its new "value". */
#pragma once

#include "common/error.h"
#include "conf/json.h"

#define CHANNEL_MAX_MESSAGE (128 * KIB)

/* Takes the message, which may be NULL. `flags` are those of send(2). */
bool channel_send(int socket, json_t *message, int flags);

/* NULL with errno on failure; EPIPE when the peer is gone. `flags` are those of recv(2). */
json_t *channel_receive(int socket, int flags);

/* Milliseconds on a clock that never steps back and counts a suspend. */
int64_t channel_now_ms(void);
