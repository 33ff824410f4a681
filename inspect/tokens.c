/* A token is known by what introduces it (`--password`, `API_KEY=`, `Bearer`, a URL's user or query), by a
 * vendor's prefix, or by being long and random. */
#include "inspect/tokens.h"

#define REDACTED SLICE("[REDACTED]")
#define QUOTES SLICE("\"'\\")
#define VALUE_ENDS SLICE(" \t\r\n\0\"'`;&|<>()\\")

enum { SHORTEST_PREFIXED = 16, SHORTEST_RANDOM = 20, LONGEST_NAME = 64 };

static const char *const prefixes[] = { "sk-",  "sk_",    "rk_",   "ghp_",  "gho_",        "ghu_",  "ghs_",
					"ghr_", "glpat-", "xoxb-", "xoxp-", "github_pat_", "xapp-", "pypi-",
					"AKIA", "ASIA",   "AIza",  "eyJ",   "dckr_pat_" };
static const char *const secret_endings[] = { "token",       "secret",        "password", "passwd",
					      "passphrase",  "pass",          "key",      "auth",
					      "cookie",      "authorization", "bearer",   "credential",
					      "credentials", "signature" };

static bool is_word_byte(uint8_t byte)
{
	return ascii_is_alphanumeric(byte) || byte == '_' || byte == '-' || byte == '+';
}

static size_t len_within(struct slice text, struct slice set)
{
	size_t len = 0;
	while (len < text.len && slice_has_byte(set, text.at[len]))
		len++;
	return len;
}

static size_t len_before(struct slice text, struct slice set)
{
	size_t len = 0;
	while (len < text.len && !slice_has_byte(set, text.at[len]))
		len++;
	return len;
}

static void keep(struct buffer *out, struct slice *text, size_t len)
{
	buffer_add(out, slice_first(*text, len));
	*text = slice_after(*text, len);
}

static void hide(struct buffer *out, struct slice *text, size_t len)
{
	if (len)
		buffer_add(out, REDACTED);
	*text = slice_after(*text, len);
}

static int class_of(uint8_t byte)
{
	return !ascii_is_alphanumeric(byte) ? 0 : byte <= '9' ? 1 : byte <= 'Z' ? 2 : 3;
}

/* Names seldom go from letters to digits and back, and have a small letter after each capital. */
static bool looks_random(struct slice word)
{
	size_t changes = 0, digits = 0;
	for (size_t i = 1; i < word.len; i++) {
		int before = class_of(word.at[i - 1]), now = class_of(word.at[i]);
		changes += before && now && before != now && !(before == 2 && now == 3);
		digits += now == 1;
	}
	return word.len >= SHORTEST_RANDOM && digits && 4 * changes >= word.len;
}

static bool is_token(struct slice word)
{
	for (size_t i = 0; i < COUNT_OF(prefixes) && word.len >= SHORTEST_PREFIXED; i++)
		if (slice_starts_with(word, slice_of_string(prefixes[i])))
			return true;
	return looks_random(word);
}

static bool names_a_secret(struct slice word)
{
	for (size_t i = 0; i < COUNT_OF(secret_endings) && word.len <= LONGEST_NAME; i++) {
		struct slice ending = slice_of_string(secret_endings[i]);
		if (word.len >= ending.len &&
		    slice_equal_nocase(slice_after(word, word.len - ending.len), ending))
			return true;
	}
	return false;
}

/* `opening` is what led up to the value. A quote there, or the start of an argument, lets it hold spaces. */
static size_t value_len(struct slice opening, struct slice text)
{
	uint8_t ends[] = { '\0', '\n', opening.len ? opening.at[opening.len - 1] : ' ' };
	if (slice_has_byte(SLICE("\"'\0"), ends[2]))
		return len_before(text, slice_of(ends, sizeof ends));
	return len_before(text, VALUE_ENDS);
}

static void hide_value(struct buffer *out, struct slice *text, size_t separator_len)
{
	separator_len += len_within(slice_after(*text, separator_len), QUOTES);
	struct slice opening = slice_first(*text, separator_len);
	keep(out, text, separator_len);
	if (!slice_starts_with(*text, SLICE("$")) && !slice_starts_with(*text, SLICE("--")))
		hide(out, text, value_len(opening, *text));
}

/* A header's value is a scheme and a token, or a list of cookies. */
static bool is_header(struct slice name)
{
	return slice_equal_nocase(name, SLICE("cookie")) ||
	       slice_equal_nocase(name, SLICE("authorization")) ||
	       slice_equal_nocase(name, SLICE("proxy-authorization"));
}

static void hide_named_value(struct buffer *out, struct slice name, struct slice *text)
{
	size_t closing = len_within(*text, QUOTES);
	struct slice rest = slice_after(*text, closing);
	if (slice_skip(&rest, SLICE("=")) || slice_skip(&rest, SLICE(":"))) {
		size_t len = closing + 1 + len_within(rest, SLICE(" "));
		if (is_header(name)) {
			keep(out, text, len + len_within(slice_after(*text, len), QUOTES));
			hide(out, text, len_before(*text, SLICE("\r\n\0\"'\\")));
		} else {
			hide_value(out, text, len);
		}
	} else if (slice_starts_with(name, SLICE("-")) || slice_equal(name, SLICE("Bearer")) ||
		   slice_has_byte(name, '_')) {
		size_t gap = len_within(*text, SLICE(" \0"));
		if (gap)
			hide_value(out, text, gap);
	}
}

/* curl's -u USER:PASSWORD */
static void hide_login(struct buffer *out, struct slice *text)
{
	size_t gap = len_within(*text, SLICE(" \0=\"'"));
	struct slice rest = slice_after(*text, gap), user;
	struct slice login = slice_first(rest, value_len(slice_first(*text, gap), slice_first(rest, KIB)));
	if (gap && slice_cut(&login, ':', &user) && !slice_starts_with(login, SLICE("//"))) {
		keep(out, text, gap + user.len + 1);
		hide(out, text, login.len);
	}
}

static void hide_url_user(struct buffer *out, struct slice *text)
{
	keep(out, text, strlen("://"));
	struct slice authority = slice_first(*text, len_before(*text, SLICE("/ \t\r\n\0\"'")));
	const uint8_t *at = authority.len ? memrchr(authority.at, '@', authority.len) : NULL;
	if (at)
		hide(out, text, (size_t)(at - authority.at));
}

static void hide_private_key(struct buffer *out, struct slice *text)
{
	size_t len;
	hide(out, text, slice_find(*text, SLICE("-----END"), &len) ? len : text->len);
}

static void read_word(struct buffer *out, struct slice *text, struct slice word)
{
	if (is_token(word)) {
		hide(out, text, word.len);
		return;
	}
	keep(out, text, word.len);
	if (slice_equal(word, SLICE("-u")) || slice_equal(word, SLICE("--user")) ||
	    slice_equal(word, SLICE("--proxy-user")))
		hide_login(out, text);
	else if (slice_equal(word, SLICE("PRIVATE")) && slice_starts_with(*text, SLICE(" KEY-----\n")))
		hide_private_key(out, text);
	else if (names_a_secret(word))
		hide_named_value(out, word, text);
}

void tokens_add_redacted(struct buffer *out, struct slice text)
{
	bool in_url = false;
	while (text.len) {
		size_t len = 0;
		while (len < text.len && is_word_byte(text.at[len]))
			len++;
		if (len) {
			read_word(out, &text, slice_first(text, len));
		} else if (slice_starts_with(text, SLICE("://"))) {
			in_url = true;
			hide_url_user(out, &text);
		} else if (in_url && text.at[0] == '?') {
			keep(out, &text, 1);
			hide(out, &text, len_before(text, SLICE(" \t\r\n\0\"'\\")));
		} else {
			in_url &= !slice_has_byte(VALUE_ENDS, text.at[0]);
			keep(out, &text, 1);
		}
	}
}
