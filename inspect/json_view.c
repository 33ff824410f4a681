/* Everything here walks text that json_check.c has passed, so it ends where the syntax says it does. */
#include "inspect/json_view.h"

#include "inspect/json_scalar.h"

enum json_view_kind json_view_kind(struct json_view value)
{
	if (!value.raw.len)
		return JSON_VIEW_ABSENT;
	switch (value.raw.at[0]) {
	case '{':
		return JSON_VIEW_OBJECT;
	case '[':
		return JSON_VIEW_ARRAY;
	case '"':
		return JSON_VIEW_STRING;
	case 't':
	case 'f':
		return JSON_VIEW_BOOLEAN;
	case 'n':
		return JSON_VIEW_NULL;
	default:
		return JSON_VIEW_NUMBER;
	}
}

static const uint8_t *after_string(const uint8_t *quote, const uint8_t *end)
{
	size_t backslashes;
	do {
		quote = memchr(quote + 1, '"', (size_t)(end - quote - 1));
		for (backslashes = 0; *(quote - backslashes - 1) == '\\';)
			backslashes++;
	} while (backslashes % 2);
	return quote + 1;
}

static const uint8_t *after_container(const uint8_t *at, const uint8_t *end)
{
	size_t depth = 0;
	do {
		if (*at == '"') {
			at = after_string(at, end);
		} else {
			depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
			at++;
		}
	} while (depth);
	return at;
}

static bool is_between_values(uint8_t byte)
{
	return byte == ',' || byte == ':' || json_scalar_is_space(byte);
}

/* Steps through an array's items, or an object's keys and values in turn. */
static bool next_child(struct json_view parent, struct json_view *child)
{
	const uint8_t *closer = parent.raw.at + parent.raw.len - 1;
	const uint8_t *at = child->raw.len ? child->raw.at + child->raw.len : parent.raw.at + 1;
	while (is_between_values(*at))
		at++;
	if (at == closer)
		return false;
	const uint8_t *after = at;
	if (*at == '"')
		after = after_string(at, closer);
	else if (*at == '{' || *at == '[')
		after = after_container(at, closer);
	else
		while (after < closer && !is_between_values(*after))
			after++;
	child->raw = slice_of(at, (size_t)(after - at));
	return true;
}

bool json_view_next(struct json_view array, struct json_view *item)
{
	return json_view_kind(array) == JSON_VIEW_ARRAY && next_child(array, item);
}

bool json_view_next_member(struct json_view object, struct json_view *name, struct json_view *value)
{
	if (json_view_kind(object) != JSON_VIEW_OBJECT || !next_child(object, value))
		return false;
	*name = *value;
	return next_child(object, value);
}

static struct slice between_quotes(struct json_view string)
{
	return slice_of(string.raw.at + 1, string.raw.len - 2);
}

bool json_view_pick(struct json_view object, const struct slice *names, size_t count,
		    struct json_view *values, struct error *err)
{
	memset(values, 0, count * sizeof *values);
	if (json_view_kind(object) != JSON_VIEW_OBJECT)
		return true;
	for (struct json_view child = { 0 }; next_child(object, &child);) {
		struct json_view key = child;
		next_child(object, &child);
		for (size_t i = 0; i < count; i++) {
			if (json_scalar_compare_loosely(between_quotes(key), names[i], false) != 0)
				continue;
			if (!json_view_equals(key, names[i]))
				return error_invalid(err, "the JSON key %.*s could be taken for \"%.*s\"",
						     SLICE_ARGS(slice_first(key.raw, 80)),
						     SLICE_ARGS(names[i]));
			values[i] = child;
			break;
		}
	}
	return true;
}

bool json_view_text(struct json_view value, struct arena *arena, struct slice *text)
{
	bool is_string = json_view_kind(value) == JSON_VIEW_STRING;
	struct slice escaped = *text = is_string ? between_quotes(value) : value.raw;
	if (!is_string || !slice_has_byte(escaped, '\\'))
		return true;
	uint8_t *decoded = arena_alloc(arena, escaped.len);
	if (!decoded)
		return false;
	*text = json_scalar_decode_into(decoded, escaped);
	return true;
}

bool json_view_equals(struct json_view value, struct slice text)
{
	if (json_view_kind(value) != JSON_VIEW_STRING)
		return false;
	uint8_t room[4];
	for (struct slice escaped = between_quotes(value); escaped.len;)
		if (!slice_skip(&text, json_scalar_decode(&escaped, room)))
			return false;
	return !text.len;
}
