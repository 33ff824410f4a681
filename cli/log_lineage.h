/* Puts a record's lineage into its JSON. */
#pragma once

#include "audit/entry.h"
#include "common/buffer.h"

#include <jansson.h>

/* Adds the record with `lineage`, which may be NULL, under the key "why". Unless `with_words`, what the model
 * and its user wrote is first taken out of `lineage`. */
void log_add_with_lineage(struct buffer *out, const struct audit_entry *entry, json_t *lineage,
			  bool with_words);
