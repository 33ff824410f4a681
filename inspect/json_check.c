/* The one pass that makes sure of a text's syntax, so that views can skip through it unchecked. */
#include "common/text.h"
#include "inspect/json_scalar.h"
#include "inspect/json_view.h"

enum { FEW_KEYS = 8, KEYS_ON_STACK = 64, LONGEST_KEY_SHOWN = 80 };

struct checker {
	const uint8_t *start, *at, *end;
	struct error *err;
	json_view_visitor *visit;
	void *context;

	/* The keys of every object that is still open, innermost last. */
	bool refuses_repeats;
	struct slice *keys;
	size_t key_count, key_capacity;
	struct arena spill;
};

static bool unexpected(const struct checker *c, const char *expected)
{
	return error_invalid(c->err, "malformed JSON at byte %zu: expected %s",
			     (size_t)(c->at - c->start) + 1, expected);
}

static uint8_t peek(const struct checker *c)
{
	return c->at < c->end ? *c->at : 0;
}

static bool take(struct checker *c, uint8_t byte)
{
	bool found = peek(c) == byte;
	c->at += found;
	return found;
}

static inline void skip_space(struct checker *c)
{
	while (peek(c) <= ' ' && json_scalar_is_space(peek(c)))
		c->at++;
}

static inline bool take_after_space(struct checker *c, uint8_t byte)
{
	skip_space(c);
	return take(c, byte);
}

static struct slice rest_of(const struct checker *c)
{
	return slice_of(c->at, (size_t)(c->end - c->at));
}

static bool check_string(struct checker *c)
{
	if (!take(c, '"'))
		return unexpected(c, "a string");
	for (;;) {
		c->at += json_scalar_plain_len(rest_of(c));
		if (take(c, '"'))
			return true;
		size_t len = json_scalar_escape_len(rest_of(c));
		if (!len) {
			while (c->at + len < c->end && c->at[len] >= 0x80)
				len++;
			if (!len || !text_is_utf8(slice_of(c->at, len)))
				return unexpected(c, "UTF-8 text, a valid escape or a closing quote");
		}
		c->at += len;
	}
}

static bool check_word(struct checker *c, struct slice word)
{
	if (!slice_starts_with(rest_of(c), word))
		return unexpected(c, "a value");
	c->at += word.len;
	return true;
}

static bool check_number(struct checker *c)
{
	size_t len = json_scalar_number_len(rest_of(c));
	c->at += len;
	return len || unexpected(c, "a value");
}

static bool remember_key(struct checker *c, struct slice key)
{
	if (c->key_count == c->key_capacity) {
		struct slice *keys = arena_alloc(&c->spill, 2 * c->key_capacity * sizeof *keys);
		if (!keys)
			return error_memory(c->err);
		c->keys = memcpy(keys, c->keys, c->key_count * sizeof *keys);
		c->key_capacity *= 2;
	}
	c->keys[c->key_count++] = key;
	return true;
}

static int compare_keys(const void *a, const void *b)
{
	return json_scalar_compare_loosely(*(const struct slice *)a, *(const struct slice *)b, true);
}

/* A few keys are compared in pairs; more are sorted, so that only neighbours need be. */
static bool check_keys_differ(struct slice *keys, size_t count, struct error *err)
{
	size_t reach = count > FEW_KEYS ? 1 : FEW_KEYS;
	if (count > FEW_KEYS)
		qsort(keys, count, sizeof *keys, compare_keys);
	for (size_t i = 1; i < count; i++)
		for (size_t back = 1; back <= size_min(reach, i); back++)
			if (compare_keys(&keys[i], &keys[i - back]) == 0)
				return error_invalid(err, "the JSON key \"%.*s\" is repeated, case aside",
						     SLICE_ARGS(slice_first(keys[i], LONGEST_KEY_SHOWN)));
	return true;
}

static bool check_value(struct checker *c, unsigned depth);

static bool check_object(struct checker *c, unsigned depth)
{
	if (take_after_space(c, '}'))
		return true;
	size_t first = c->key_count;
	do {
		skip_space(c);
		const uint8_t *quote = c->at;
		if (!check_string(c))
			return false;
		struct slice key = slice_of(quote + 1, (size_t)(c->at - quote) - 2);
		if (c->refuses_repeats && !remember_key(c, key))
			return false;
		if (!take_after_space(c, ':'))
			return unexpected(c, "a colon");
		skip_space(c);
		const uint8_t *value = c->at;
		if (!check_value(c, depth))
			return false;
		if (c->visit && depth == 1)
			c->visit(c->context, key,
				 (struct json_view){ slice_of(value, (size_t)(c->at - value)) });
	} while (take_after_space(c, ','));
	if (!take(c, '}'))
		return unexpected(c, "a comma or a closing brace");
	size_t count = c->key_count - first;
	c->key_count = first;
	return check_keys_differ(c->keys + first, count, c->err);
}

static bool check_array(struct checker *c, unsigned depth)
{
	if (take_after_space(c, ']'))
		return true;
	do {
		if (!check_value(c, depth))
			return false;
	} while (take_after_space(c, ','));
	return take(c, ']') || unexpected(c, "a comma or a closing bracket");
}

static bool check_value(struct checker *c, unsigned depth)
{
	skip_space(c);
	switch (peek(c)) {
	case '{':
	case '[':
		if (depth == JSON_VIEW_MAX_DEPTH)
			return error_limit(c->err, "the JSON is nested over %d deep", JSON_VIEW_MAX_DEPTH);
		return *c->at++ == '{' ? check_object(c, depth + 1) : check_array(c, depth + 1);
	case '"':
		return check_string(c);
	case 't':
		return check_word(c, SLICE("true"));
	case 'f':
		return check_word(c, SLICE("false"));
	case 'n':
		return check_word(c, SLICE("null"));
	default:
		return check_number(c);
	}
}

static bool check_text(struct slice text, bool refuses_repeats, json_view_visitor *visit, void *context,
		       struct json_view *root, struct error *err)
{
	if (!text.len)
		return error_invalid(err, "expected JSON, but there is nothing");
	struct slice keys[KEYS_ON_STACK];
	struct checker c = {
		.start = text.at,
		.at = text.at,
		.end = text.at + text.len,
		.err = err,
		.visit = visit,
		.context = context,
		.refuses_repeats = refuses_repeats,
		.keys = keys,
		.key_capacity = KEYS_ON_STACK,
		.spill = arena_with_limit(SIZE_MAX),
	};
	skip_space(&c);
	const uint8_t *first = c.at;
	bool is_valid = check_value(&c, 0);
	arena_free(&c.spill);
	if (!is_valid)
		return false;
	struct slice raw = slice_of(first, (size_t)(c.at - first));
	skip_space(&c);
	if (c.at != c.end)
		return unexpected(&c, "nothing more");
	root->raw = raw;
	return true;
}

bool json_view_parse_strict(struct slice text, struct json_view *root, struct error *err)
{
	return check_text(text, true, NULL, NULL, root, err);
}

bool json_view_parse(struct slice text, struct json_view *root, struct error *err)
{
	return check_text(text, false, NULL, NULL, root, err);
}

bool json_view_parse_members(struct slice text, struct json_view *root, json_view_visitor *visit,
			     void *context, struct error *err)
{
	return check_text(text, false, visit, context, root, err);
}
