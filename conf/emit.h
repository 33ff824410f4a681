/* From trees to JSON values, and from those to YAML that reads back as the same. */
#pragma once

#include "conf/json.h"
#include "conf/yaml.h"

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
