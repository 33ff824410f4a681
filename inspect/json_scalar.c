#include "inspect/json_scalar.h"

#include "common/text.h"

#include <endian.h>

#define ESCAPE_LETTERS "\"\\/bfnrt"
#define ESCAPED_BYTES "\"\\/\b\f\n\r\t"
enum { UNICODE_ESCAPE_LEN = 6, REPLACEMENT_CHARACTER = 0xfffd };

static bool skip_digits(struct slice *text)
{
	size_t len = 0;
	while (len < text->len && text->at[len] >= '0' && text->at[len] <= '9')
		len++;
	*text = slice_after(*text, len);
	return len;
}

size_t json_scalar_number_len(struct slice text)
{
	struct slice rest = text;
	if (rest.len && rest.at[0] == '-')
		rest = slice_after(rest, 1);
	if (rest.len && rest.at[0] == '0')
		rest = slice_after(rest, 1);
	else if (!skip_digits(&rest))
		return 0;
	if (rest.len && rest.at[0] == '.') {
		rest = slice_after(rest, 1);
		if (!skip_digits(&rest))
			return 0;
	}
	if (rest.len && ascii_lower(rest.at[0]) == 'e') {
		rest = slice_after(rest, rest.len > 1 && (rest.at[1] == '+' || rest.at[1] == '-') ? 2 : 1);
		if (!skip_digits(&rest))
			return 0;
	}
	return text.len - rest.len;
}

/* The value of the \uXXXX that begins `text`, or -1. */
static int32_t unicode_escape_value(struct slice text)
{
	if (text.len < UNICODE_ESCAPE_LEN || text.at[0] != '\\' || text.at[1] != 'u')
		return -1;
	int32_t value = 0;
	for (size_t i = 2; i < UNICODE_ESCAPE_LEN; i++) {
		int digit = ascii_hex_value(text.at[i]);
		if (digit < 0)
			return -1;
		value = value * 16 + digit;
	}
	return value;
}

size_t json_scalar_escape_len(struct slice text)
{
	if (text.len >= 2 && text.at[0] == '\\' && slice_has_byte(SLICE(ESCAPE_LETTERS), text.at[1]))
		return 2;
	return unicode_escape_value(text) < 0 ? 0 : UNICODE_ESCAPE_LEN;
}

/* Looks at eight bytes at once: subtracting borrows into the top bit of a byte that is too small. The
 * lowest mark is always a true one. */
static uint64_t mark_special_bytes(uint64_t word)
{
	const uint64_t ones = UINT64_MAX / 0xff;
	uint64_t quotes = word ^ (ones * '"'), backslashes = word ^ (ones * '\\');
	return (word | (word - ones * ' ') | (quotes - ones) | (backslashes - ones)) & (ones * 0x80);
}

size_t json_scalar_plain_len(struct slice text)
{
	size_t len = 0;
	for (uint64_t word; text.len - len >= sizeof word; len += sizeof word) {
		memcpy(&word, text.at + len, sizeof word);
		uint64_t marks = mark_special_bytes(le64toh(word));
		if (marks)
			return len + (size_t)__builtin_ctzll(marks) / 8;
	}
	while (len < text.len && text.at[len] >= ' ' && text.at[len] < 0x80 && text.at[len] != '"' &&
	       text.at[len] != '\\')
		len++;
	return len;
}

static uint32_t take_escape(struct slice *escaped)
{
	int32_t code = unicode_escape_value(*escaped);
	if (code < 0) {
		const char *letters = ESCAPE_LETTERS, *letter = strchr(letters, escaped->at[1]);
		*escaped = slice_after(*escaped, 2);
		return (uint8_t)ESCAPED_BYTES[letter - letters];
	}
	*escaped = slice_after(*escaped, UNICODE_ESCAPE_LEN);
	if (code < 0xd800 || code > 0xdfff)
		return code;
	int32_t low = unicode_escape_value(*escaped);
	if (code > 0xdbff || low < 0xdc00 || low > 0xdfff)
		return REPLACEMENT_CHARACTER;
	*escaped = slice_after(*escaped, UNICODE_ESCAPE_LEN);
	return 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
}

struct slice json_scalar_decode(struct slice *escaped, uint8_t room[static 4])
{
	const uint8_t *backslash = memchr(escaped->at, '\\', escaped->len);
	if (backslash != escaped->at) {
		struct slice run =
			backslash ? slice_first(*escaped, (size_t)(backslash - escaped->at)) : *escaped;
		*escaped = slice_after(*escaped, run.len);
		return run;
	}
	uint32_t code = take_escape(escaped);
	size_t len = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
	for (size_t i = len - 1; i > 0; i--, code >>= 6)
		room[i] = 0x80 | (code & 0x3f);
	room[0] = len == 1 ? code : (0xff00U >> len) | code;
	return slice_of(room, len);
}

/* Go, Java and .NET fold these letters to ASCII ones when they match keys without case. */
static uint32_t fold(uint32_t code)
{
	switch (code) {
	case 0x130:
	case 0x131:
		return 'i';
	case 0x17f:
		return 's';
	case 0x212a:
		return 'k';
	default:
		return code < 0x80 ? ascii_lower(code) : code;
	}
}

/* 0 at the end. */
static inline uint32_t take_folded(struct slice *text, bool is_escaped)
{
	if (!text->len)
		return 0;
	uint32_t code = text->at[0];
	if (is_escaped && code == '\\')
		return fold(take_escape(text));
	*text = slice_after(*text, code < 0x80 ? 1 : size_max(text_decode_utf8(*text, &code), 1));
	return fold(code);
}

int json_scalar_compare_loosely(struct slice escaped, struct slice other, bool other_is_escaped)
{
	for (;;) {
		uint32_t a = take_folded(&escaped, true), b = take_folded(&other, other_is_escaped);
		if (a != b || !a)
			return (a > b) - (a < b);
	}
}

struct slice json_scalar_decode_into(uint8_t *space, struct slice escaped)
{
	size_t len = 0;
	for (uint8_t room[4]; escaped.len;) {
		struct slice piece = json_scalar_decode(&escaped, room);
		memcpy(space + len, piece.at, piece.len);
		len += piece.len;
	}
	return slice_of(space, len);
}
