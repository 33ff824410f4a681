/* Untrusted bytes written so that they stay text. Failures show in the buffer's `failed`. */
#pragma once

#include "common/buffer.h"

/* The length of the UTF-8 sequence that begins `bytes`, which is not empty, or 0 if it is invalid. */
size_t text_decode_utf8(struct slice bytes, uint32_t *code);

bool text_is_utf8(struct slice bytes);

/* A JSON string, quotes included. Invalid UTF-8 becomes U+FFFD. Whatever could steer a terminal is
 * escaped, so the result is safe to `cat`. */
void text_add_json(struct buffer *out, struct slice bytes);

/* `, "name": "value"`, unless the value is empty. */
void text_add_json_member(struct buffer *out, const char *name, struct slice value);

/* For a terminal: control characters, direction overrides and invalid UTF-8 become \xNN. */
void text_add_printable(struct buffer *out, struct slice bytes);

/* Lower-case hexadecimal. */
void text_add_hex(struct buffer *out, struct slice bytes);

/* At most `count` characters from one end of UTF-8 text, which may itself have been cut within one. */
struct slice text_first_characters(struct slice text, size_t count);
struct slice text_last_characters(struct slice text, size_t count);
