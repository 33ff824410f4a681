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

#include "common/buffer.h"
#include "common/error.h"

#include <jansson.h>

#define CHANNEL_MAX_MESSAGE (128 * KIB)

/* Takes the message, which may be NULL. `flags` are those of send(2). */
bool channel_send(int socket, json_t *message, int flags);

/* NULL with errno on failure; EPIPE when the peer is gone. `flags` are those of recv(2). */
json_t *channel_receive(int socket, int flags);

/* Compact JSON. Failure shows in the buffer. */
void secret_json_write(struct buffer *out, const json_t *value);

/* Releases a value, first zeroing the strings that nothing else refers to. */
void secret_json_free(json_t *value);
DEFINE_CLEANUP(json_t *, secret_json_free)

/* Empty for anything but a string. */
static inline struct slice json_slice(const json_t *string)
{
	return json_is_string(string) ? slice_of(json_string_value(string), json_string_length(string))
				      : SLICE_EMPTY;
}

static inline struct slice json_member(const json_t *object, const char *key)
{
	return json_slice(json_object_get(object, key));
}

static inline json_t *json_of_slice(struct slice text)
{
	return json_stringn(text.len ? (const char *)text.at : "", text.len);
}

/* The cause, made printable. */
json_t *json_of_error(const struct error *err);

/* Milliseconds on a clock that never steps back and counts a suspend. */
int64_t channel_now_ms(void);
