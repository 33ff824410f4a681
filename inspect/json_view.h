/* JSON (RFC 8259) read where it lies. A text is checked once; views then point into it and need no memory.
 *
 * Bodies are judged with this and not with jansson, which takes 15 microseconds for each KiB, refuses large
 * numbers, and cannot say which bytes a value came from. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

#define JSON_VIEW_MAX_DEPTH 128

/* One value, exactly as written. A zeroed view is absent. */
struct json_view {
	struct slice raw;
};

enum json_view_kind {
	JSON_VIEW_ABSENT,
	JSON_VIEW_NULL,
	JSON_VIEW_BOOLEAN,
	JSON_VIEW_NUMBER,
	JSON_VIEW_STRING,
	JSON_VIEW_ARRAY,
	JSON_VIEW_OBJECT,
};

/* For what policy judges. Refuses an object with two keys that any server could take for the same:
 * equal once decoded, whatever their case, up to their first NUL. */
MUST_CHECK bool json_view_parse_strict(struct slice text, struct json_view *root, struct error *err);

/* Checks the syntax alone. */
MUST_CHECK bool json_view_parse(struct slice text, struct json_view *root, struct error *err);

/* The same, telling `visit` of each member of the outermost object as it is passed. `name` is not decoded. */
typedef void json_view_visitor(void *context, struct slice name, struct json_view value);
MUST_CHECK bool json_view_parse_members(struct slice text, struct json_view *root, json_view_visitor *visit,
					void *context, struct error *err);

enum json_view_kind json_view_kind(struct json_view value);

/* Neither absent nor null. */
static inline bool json_view_is_set(struct json_view value)
{
	return json_view_kind(value) > JSON_VIEW_NULL;
}

/* Looks up `count` names in one pass. What is missing is absent, as is everything if `object` is no object.
 * Fails on a key that is one of the names in another case, which some servers would read as that name. */
MUST_CHECK bool json_view_pick(struct json_view object, const struct slice *names, size_t count,
			       struct json_view *values, struct error *err);

/* The same for one name. */
static inline MUST_CHECK bool json_view_member(struct json_view object, struct slice name,
					       struct json_view *value, struct error *err)
{
	return json_view_pick(object, &name, 1, value, err);
}

/* For what is not judged: a member whose key is in doubt is absent. */
static inline struct json_view json_view_get(struct json_view object, struct slice name)
{
	struct json_view value;
	struct error ignored;
	return json_view_member(object, name, &value, &ignored) ? value : (struct json_view){ 0 };
}

/* Steps *item, absent at first, through an array. False at the end, or if `array` is no array. */
bool json_view_next(struct json_view array, struct json_view *item);

/* The same through an object, with *value absent at first. */
bool json_view_next_member(struct json_view object, struct json_view *name, struct json_view *value);

/* A string decoded, with U+FFFD for a lone surrogate; it may hold NUL. Any other value as written.
 * The arena is used only for a string with escapes. False when it runs out. */
MUST_CHECK bool json_view_text(struct json_view value, struct arena *arena, struct slice *text);

/* The same, but empty for any other value, and when the arena runs out. */
static inline struct slice json_view_string(struct json_view value, struct arena *arena)
{
	struct slice text;
	return json_view_kind(value) == JSON_VIEW_STRING && json_view_text(value, arena, &text) ? text
												: SLICE_EMPTY;
}

/* Whether it is a string that decodes to `text`. */
bool json_view_equals(struct json_view value, struct slice text);
