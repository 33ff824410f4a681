#include "inspect/json_tree.h"

#include <errno.h>

static json_t *copy(struct json_view value, struct arena *scratch);

static bool decode(struct json_view string, struct arena *scratch, struct slice *text)
{
	return json_view_text(string, scratch, text) && !slice_has_byte(*text, '\0');
}

static json_t *copy_number(struct slice raw, struct arena *scratch)
{
	const char *text = arena_string(scratch, raw);
	if (!text)
		return NULL;
	if (strpbrk(text, ".eE"))
		return json_real(strtod(text, NULL));
	errno = 0;
	json_int_t number = strtoll(text, NULL, 10);
	return errno ? NULL : json_integer(number);
}

static json_t *copy_array(struct json_view value, struct arena *scratch)
{
	json_auto_t *array = json_array();
	for (struct json_view item = { 0 }; json_view_next(value, &item);)
		if (json_array_append_new(array, copy(item, scratch)) != 0)
			return NULL;
	return MOVE(array);
}

static json_t *copy_object(struct json_view value, struct arena *scratch)
{
	json_auto_t *object = json_object();
	struct slice key;
	for (struct json_view name, member = { 0 }; json_view_next_member(value, &name, &member);)
		if (!decode(name, scratch, &key) ||
		    json_object_setn_new(object, (const char *)key.at, key.len, copy(member, scratch)) != 0)
			return NULL;
	return MOVE(object);
}

static json_t *copy(struct json_view value, struct arena *scratch)
{
	struct slice text;
	switch (json_view_kind(value)) {
	case JSON_VIEW_OBJECT:
		return copy_object(value, scratch);
	case JSON_VIEW_ARRAY:
		return copy_array(value, scratch);
	case JSON_VIEW_STRING:
		return decode(value, scratch, &text) ? json_stringn((const char *)text.at, text.len) : NULL;
	case JSON_VIEW_NUMBER:
		return copy_number(value.raw, scratch);
	case JSON_VIEW_BOOLEAN:
		return json_boolean(slice_equal(value.raw, SLICE("true")));
	default:
		return json_null();
	}
}

json_t *json_tree(struct slice text)
{
	struct json_view value;
	struct error ignored;
	if (!json_view_parse_strict(text, &value, &ignored))
		return NULL;
	/* A number of one digit takes an aligned piece. */
	AUTO(arena_free) struct arena scratch = arena_with_limit(sizeof(max_align_t) * value.raw.len);
	scratch.wipe = true;
	return json_view_kind(value) >= JSON_VIEW_ARRAY ? copy(value, &scratch) : NULL;
}
