/* Big-endian numbers of one to four bytes, and text. */
#pragma once

#include "common/buffer.h"

static inline void wire_add_number(struct buffer *out, uint32_t value, size_t size)
{
	while (size--)
		buffer_add_byte(out, (uint8_t)(value >> 8 * size));
}

MUST_CHECK static inline bool wire_take_number(struct slice *in, size_t size, uint32_t *value)
{
	struct slice bytes;
	if (!slice_take(in, size, &bytes))
		return false;
	*value = 0;
	for (size_t i = 0; i < size; i++)
		*value = *value << 8 | bytes.at[i];
	return true;
}

/* Text is a 16-bit length and its bytes. */
static inline void wire_add_text(struct buffer *out, struct slice text)
{
	out->failed |= text.len > UINT16_MAX;
	wire_add_number(out, text.len, 2);
	buffer_add(out, text);
}

MUST_CHECK static inline bool wire_take_text(struct slice *in, struct slice *text)
{
	uint32_t len;
	return wire_take_number(in, 2, &len) && slice_take(in, len, text);
}
