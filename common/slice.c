#include "common/slice.h"

int ascii_hex_value(uint8_t byte)
{
	if (byte >= '0' && byte <= '9')
		return byte - '0';
	byte = ascii_lower(byte);
	return byte >= 'a' && byte <= 'f' ? byte - 'a' + 10 : -1;
}

bool slice_from_hex(struct slice hex, uint8_t *bytes)
{
	for (size_t i = 0; i < hex.len / 2; i++) {
		int high = ascii_hex_value(hex.at[2 * i]), low = ascii_hex_value(hex.at[2 * i + 1]);
		if (high < 0 || low < 0)
			return false;
		bytes[i] = (uint8_t)(high * 16 + low);
	}
	return hex.len % 2 == 0;
}

int slice_compare(struct slice a, struct slice b)
{
	int order = a.len && b.len ? memcmp(a.at, b.at, size_min(a.len, b.len)) : 0;
	return order ? order : (a.len > b.len) - (a.len < b.len);
}

bool bytes_equal_nocase(const uint8_t *a, const uint8_t *b, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (a[i] != b[i] && ascii_lower(a[i]) != ascii_lower(b[i]))
			return false;
	return true;
}

bool slice_find(struct slice s, struct slice needle, size_t *index)
{
	const uint8_t *found = s.len ? memmem(s.at, s.len, needle.at, needle.len) : NULL;
	if (found && index)
		*index = (size_t)(found - s.at);
	return found;
}

bool slice_take(struct slice *in, size_t n, struct slice *out)
{
	if (n > in->len)
		return false;
	*out = slice_first(*in, n);
	*in = slice_after(*in, n);
	return true;
}

bool slice_skip(struct slice *in, struct slice prefix)
{
	if (!slice_starts_with(*in, prefix))
		return false;
	*in = slice_after(*in, prefix.len);
	return true;
}

bool slice_cut(struct slice *in, uint8_t separator, struct slice *piece)
{
	const uint8_t *found = in->len ? memchr(in->at, separator, in->len) : NULL;
	size_t len = found ? (size_t)(found - in->at) : in->len;
	*piece = slice_first(*in, len);
	*in = slice_after(*in, len + 1);
	return found;
}

static bool is_blank(uint8_t byte)
{
	return byte == ' ' || byte == '\t';
}

struct slice slice_trim(struct slice s)
{
	while (s.len && is_blank(s.at[0]))
		s = slice_after(s, 1);
	while (s.len && is_blank(s.at[s.len - 1]))
		s.len--;
	return s;
}

bool slice_to_uint(struct slice s, uint64_t max, uint64_t *value)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < s.len; i++) {
		unsigned digit = (unsigned)s.at[i] - '0';
		if (digit > 9 || digit > max || sum > (max - digit) / 10)
			return false;
		sum = sum * 10 + digit;
	}
	*value = sum;
	return s.len > 0;
}

struct slice slice_of_uint(uint64_t value, uint8_t digits[UINT_DIGITS])
{
	size_t first = UINT_DIGITS;
	do {
		digits[--first] = '0' + value % 10;
		value /= 10;
	} while (value);
	return slice_of(digits + first, UINT_DIGITS - first);
}

bool slice_to_string(struct slice s, char *string, size_t size)
{
	if (s.len >= size || slice_has_byte(s, 0))
		return false;
	if (s.len)
		memcpy(string, s.at, s.len);
	string[s.len] = '\0';
	return true;
}
