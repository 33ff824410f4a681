/* Small helpers over jansson. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <jansson.h>

/* The text under `key`, or "". */
static inline const char *json_text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text ? text : "";
}

static inline json_int_t json_number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline bool json_says(const json_t *object, const char *key, const char *text)
{
	return strcmp(json_text_at(object, key), text) == 0;
}

/* Visits the items of an array, which may be NULL. */
#define JSON_EACH(item, array) \
	for (size_t item##_index = 0; item##_index < json_array_size(array); item##_index = SIZE_MAX) \
		for (json_t * (item); ((item) = json_array_get(array, item##_index)); item##_index++)

/* Any bytes as a JSON string: what is not printable is escaped. */
json_t *json_printable(struct slice bytes);

static inline json_t *json_of_error(const struct error *err)
{
	return json_printable(slice_of_string(err->cause));
}

/* Compact JSON. Failure also shows in the buffer. */
bool json_write(struct buffer *out, const json_t *value);

/* Releases a value, first zeroing the strings that nothing else refers to. */
void secret_json_free(json_t *value);
DEFINE_CLEANUP(json_t *, secret_json_free)

/* Empty for anything but a string. */
static inline struct slice json_slice(const json_t *string)
{
	return json_is_string(string) ? slice_of(json_string_value(string), json_string_length(string))
				      : SLICE_EMPTY;
}

static inline struct slice json_member(const json_t *object, const char *key)
{
	return json_slice(json_object_get(object, key));
}

static inline json_t *json_of_slice(struct slice text)
{
	return json_stringn(text.len ? (const char *)text.at : "", text.len);
}
