/* Big-endian numbers of one to four bytes. */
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
