/* Borrowed bytes with their length. Untrusted input is a slice, never a C string. */
#pragma once

#include "common/base.h"

#include <string.h>

struct slice {
	const uint8_t *at;
	size_t len;
};

/* SLICE_INIT is for static tables, SLICE for expressions. Both take a string literal. */
#define SLICE_INIT(literal) \
	{ \
		(const uint8_t *)("" literal), sizeof(literal) - 1 \
	}
#define SLICE(literal) ((struct slice)SLICE_INIT(literal))
#define SLICE_EMPTY SLICE("")

/* Arguments for "%.*s". */
#define SLICE_ARGS(s) (int)(s).len, ((s).len ? (const char *)(s).at : "")

static inline struct slice slice_of(const void *at, size_t len)
{
	return (struct slice){ at, len };
}

/* NULL gives the empty slice. */
static inline struct slice slice_of_string(const char *string)
{
	return string ? slice_of(string, strlen(string)) : SLICE_EMPTY;
}

/* The first n bytes, or all of them if there are fewer. */
static inline struct slice slice_first(struct slice s, size_t n)
{
	return slice_of(s.at, size_min(n, s.len));
}

/* What follows the first n bytes. */
static inline struct slice slice_after(struct slice s, size_t n)
{
	return n < s.len ? slice_of(s.at + n, s.len - n) : SLICE_EMPTY;
}

static inline bool slice_equal(struct slice a, struct slice b)
{
	return a.len == b.len && (!a.len || memcmp(a.at, b.at, a.len) == 0);
}

static inline bool slice_starts_with(struct slice s, struct slice prefix)
{
	return slice_equal(slice_first(s, prefix.len), prefix);
}

static inline bool slice_ends_with(struct slice s, struct slice suffix)
{
	return s.len >= suffix.len && slice_equal(slice_after(s, s.len - suffix.len), suffix);
}

static inline bool slice_has_byte(struct slice s, uint8_t byte)
{
	return s.len && memchr(s.at, byte, s.len);
}

static inline uint8_t ascii_lower(uint8_t byte)
{
	return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

static inline bool ascii_is_alphanumeric(uint8_t byte)
{
	return (byte >= '0' && byte <= '9') || (ascii_lower(byte) >= 'a' && ascii_lower(byte) <= 'z');
}

/* The value of a hexadecimal digit, or -1. */
int ascii_hex_value(uint8_t byte);

/* Writes hex.len / 2 bytes. False unless it is all pairs of hexadecimal digits. */
MUST_CHECK bool slice_from_hex(struct slice hex, uint8_t *bytes);

/* Orders as memcmp does, with a prefix before what it begins. */
int slice_compare(struct slice a, struct slice b);

/* Case is folded for ASCII only. */
bool bytes_equal_nocase(const uint8_t *a, const uint8_t *b, size_t len);

static inline bool slice_equal_nocase(struct slice a, struct slice b)
{
	return a.len == b.len && bytes_equal_nocase(a.at, b.at, a.len);
}

static inline bool slice_starts_with_nocase(struct slice s, struct slice prefix)
{
	return slice_equal_nocase(slice_first(s, prefix.len), prefix);
}

/* Sets *index, which may be NULL, to the first place of `needle`. */
bool slice_find(struct slice s, struct slice needle, size_t *index);

/* Moves n bytes from *in to *out. False, changing nothing, if there are fewer. */
MUST_CHECK bool slice_take(struct slice *in, size_t n, struct slice *out);

/* Drops `prefix` from *in if it is there. */
bool slice_skip(struct slice *in, struct slice prefix);

/* Moves what precedes the first `separator` to *piece and leaves what follows it in *in.
 * Without a separator, moves everything and returns false. */
bool slice_cut(struct slice *in, uint8_t separator, struct slice *piece);

/* Without spaces and tabs at either end. */
struct slice slice_trim(struct slice s);

/* Decimal digits only, at least one, up to `max`. */
MUST_CHECK bool slice_to_uint(struct slice s, uint64_t max, uint64_t *value);

enum { UINT_DIGITS = 20 };

/* Decimal, written into `digits`. */
struct slice slice_of_uint(uint64_t value, uint8_t digits[UINT_DIGITS]);

/* Copies into a C string. False if it does not fit or holds NUL. */
MUST_CHECK bool slice_to_string(struct slice s, char *string, size_t size);
