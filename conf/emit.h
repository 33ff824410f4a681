/* From trees to JSON values, and from those to YAML that reads back as the same. */
#pragma once

#include "common/buffer.h"
#include "conf/yaml.h"

#include <jansson.h>

/* NULL when out of memory, or if a text is not UTF-8. */
json_t *conf_to_json(const struct conf_node *node);

struct conf_layout {
	unsigned indent, step;
	const char *newline;
};

#define CONF_USUAL_LAYOUT ((struct conf_layout){ 0, 2, "\n" })

/* The members of an object, in whole lines. */
void conf_emit_block(struct buffer *out, const json_t *object, struct conf_layout layout);

/* Any value, on one line. With `as_json` every text is quoted. */
void conf_emit_flow(struct buffer *out, const json_t *value, bool as_json);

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
