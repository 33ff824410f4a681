#include "common/text.h"

size_t text_decode_utf8(struct slice bytes, uint32_t *code)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	uint8_t lead = bytes.at[0];
	*code = lead;
	if (lead < 0x80)
		return 1;
	size_t len = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
	if (lead < 0xc0 || lead > 0xf4 || len > bytes.len)
		return 0;
	*code = lead & (0x7fU >> len);
	for (size_t i = 1; i < len; i++) {
		if ((bytes.at[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes.at[i] & 0x3f);
	}
	bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
	return *code < smallest[len] || *code > 0x10ffff || is_surrogate ? 0 : len;
}

/* C0 and C1 controls, line and paragraph separators, and the marks that reorder text. */
static bool steers_terminal(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

bool text_is_utf8(struct slice bytes)
{
	while (bytes.len) {
		uint32_t code;
		size_t len = text_decode_utf8(bytes, &code);
		if (!len)
			return false;
		bytes = slice_after(bytes, len);
	}
	return true;
}

static size_t plain_ascii_len(struct slice bytes)
{
	size_t len = 0;
	while (len < bytes.len && bytes.at[len] >= ' ' && bytes.at[len] <= '~' && bytes.at[len] != '"' &&
	       bytes.at[len] != '\\')
		len++;
	return len;
}

void text_add_json(struct buffer *out, struct slice bytes)
{
	buffer_add_byte(out, '"');
	while (bytes.len) {
		size_t len = plain_ascii_len(bytes);
		uint32_t code = ' ';
		if (!len)
			len = text_decode_utf8(bytes, &code);
		if (!len)
			buffer_add(out, SLICE("\\ufffd"));
		else if (code == '"' || code == '\\')
			buffer_add(out, code == '"' ? SLICE("\\\"") : SLICE("\\\\"));
		else if (steers_terminal(code))
			buffer_printf(out, "\\u%04x", code);
		else
			buffer_add(out, slice_first(bytes, len));
		bytes = slice_after(bytes, size_max(len, 1));
	}
	buffer_add_byte(out, '"');
}

void text_add_printable(struct buffer *out, struct slice bytes)
{
	while (bytes.len) {
		size_t len = plain_ascii_len(bytes);
		uint32_t code = ' ';
		if (!len)
			len = text_decode_utf8(bytes, &code);
		if (len && !steers_terminal(code)) {
			buffer_add(out, slice_first(bytes, len));
		} else {
			/* The rest of an escaped sequence is invalid on its own, so it is escaped in turn. */
			len = 1;
			buffer_printf(out, "\\x%02x", bytes.at[0]);
		}
		bytes = slice_after(bytes, len);
	}
}

void text_add_hex(struct buffer *out, struct slice bytes)
{
	static const char digits[] = "0123456789abcdef";
	uint8_t *room = buffer_reserve(out, 2 * bytes.len);
	if (!room)
		return;
	for (size_t i = 0; i < bytes.len; i++) {
		room[2 * i] = digits[bytes.at[i] >> 4];
		room[2 * i + 1] = digits[bytes.at[i] & 0xf];
	}
	buffer_commit(out, 2 * bytes.len);
}

struct slice text_first_characters(struct slice text, size_t count)
{
	size_t len = 0;
	for (uint32_t code; count && len < text.len; count--)
		len += size_max(text_decode_utf8(slice_after(text, len), &code), 1);
	return slice_first(text, len);
}

struct slice text_last_characters(struct slice text, size_t count)
{
	size_t start = text.len;
	for (size_t i = text.len; count && i--;) {
		if ((text.at[i] & 0xc0) != 0x80) {
			start = i;
			count--;
		}
	}
	return slice_after(text, start);
}

void text_add_json_member(struct buffer *out, const char *name, struct slice value)
{
	if (value.len && buffer_printf(out, ", \"%s\": ", name))
		text_add_json(out, value);
}
