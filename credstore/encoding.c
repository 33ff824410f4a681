#include "credstore/encoding.h"

#include <ctype.h>
#include <openssl/evp.h>

void encoding_add_plain(struct buffer *out, struct slice bytes)
{
	buffer_add(out, bytes);
}

void encoding_add_percent_sparing(struct buffer *out, struct slice bytes, struct slice spared)
{
	static const char digits[] = "0123456789ABCDEF";
	for (size_t i = 0; i < bytes.len; i++) {
		uint8_t byte = bytes.at[i];
		const char escape[] = { '%', digits[byte >> 4], digits[byte & 15] };
		if (isalnum(byte) || slice_has_byte(SLICE("-._~"), byte) || slice_has_byte(spared, byte))
			buffer_add_byte(out, byte);
		else
			buffer_add(out, slice_of(escape, sizeof escape));
	}
}

void encoding_add_percent(struct buffer *out, struct slice bytes)
{
	encoding_add_percent_sparing(out, bytes, SLICE_EMPTY);
}

static void add_unescaped(struct buffer *out, struct slice text, uint8_t plus)
{
	for (size_t i = 0; i < text.len; i++) {
		int high = text.at[i] == '%' && i + 2 < text.len ? ascii_hex_value(text.at[i + 1]) : -1;
		int low = high < 0 ? -1 : ascii_hex_value(text.at[i + 2]);
		if (low >= 0) {
			buffer_add_byte(out, high << 4 | low);
			i += 2;
		} else {
			buffer_add_byte(out, text.at[i] == '+' ? plus : text.at[i]);
		}
	}
}

void encoding_add_unpercent(struct buffer *out, struct slice text)
{
	add_unescaped(out, text, '+');
}

void encoding_add_unform(struct buffer *out, struct slice text)
{
	add_unescaped(out, text, ' ');
}

void encoding_add_json(struct buffer *out, struct slice bytes)
{
	static const char raw[] = "\"\\\n\r\t", escaped[] = "\"\\nrt";
	for (size_t i = 0; i < bytes.len; i++) {
		const char *special = memchr(raw, bytes.at[i], sizeof raw - 1);
		if (special)
			buffer_printf(out, "\\%c", escaped[special - raw]);
		else if (bytes.at[i] < ' ')
			buffer_printf(out, "\\u%04x", bytes.at[i]);
		else
			buffer_add_byte(out, bytes.at[i]);
	}
}

void encoding_add_base64(struct buffer *out, struct slice bytes)
{
	uint8_t *room = buffer_reserve(out, (bytes.len + 2) / 3 * 4 + 1);
	if (room)
		buffer_commit(out, (size_t)EVP_EncodeBlock(room, bytes.at, (int)bytes.len));
}

void encoding_add_base64url(struct buffer *out, struct slice bytes)
{
	size_t start = buffer_len(out);
	encoding_add_base64(out, bytes);
	buffer_truncate(out, start + (bytes.len * 4 + 2) / 3);
	for (size_t i = out->start + start; i < out->end; i++)
		if (out->memory[i] == '+' || out->memory[i] == '/')
			out->memory[i] = out->memory[i] == '+' ? '-' : '_';
}

bool encoding_add_unbase64(struct buffer *out, struct slice text)
{
	while (slice_ends_with(text, SLICE("=")))
		text.len--;
	if (text.len % 4 == 1 || slice_has_byte(text, '='))
		return false;
	for (; text.len; text = slice_after(text, 4)) {
		uint8_t group[4] = { 'A', 'A', 'A', 'A' };
		size_t digits = size_min(text.len, sizeof group);
		memcpy(group, text.at, digits);
		uint8_t *room = buffer_reserve(out, 3);
		if (!room || EVP_DecodeBlock(room, group, sizeof group) != 3)
			return false;
		buffer_commit(out, digits - 1);
	}
	return true;
}
