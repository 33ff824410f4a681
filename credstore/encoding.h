/* The spellings that a secret takes in HTTP. Failures show in the buffer's `failed`. */
#pragma once

#include "common/buffer.h"

typedef void encoding_writer(struct buffer *out, struct slice bytes);

void encoding_add_plain(struct buffer *out, struct slice bytes);

/* Upper-case %XX for all but A-Za-z0-9-._~ */
void encoding_add_percent(struct buffer *out, struct slice bytes);

/* The same, sparing the bytes of `spared` too. */
void encoding_add_percent_sparing(struct buffer *out, struct slice bytes, struct slice spared);

/* Undoes each valid %XX and leaves other bytes alone. In a form, `+` is a space too. */
void encoding_add_unpercent(struct buffer *out, struct slice text);
void encoding_add_unform(struct buffer *out, struct slice text);

/* The inside of a JSON string. */
void encoding_add_json(struct buffer *out, struct slice bytes);

void encoding_add_base64(struct buffer *out, struct slice bytes);

/* Without padding (RFC 7515 section 2). */
void encoding_add_base64url(struct buffer *out, struct slice bytes);

/* Padding is optional. False if it is not base64. */
MUST_CHECK bool encoding_add_unbase64(struct buffer *out, struct slice text);
