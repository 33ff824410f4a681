/* A jansson tree from text that the workload or a server wrote. jansson's own parser ignores a failed
 * allocation inside a string, and then reads and writes past the string's end. */
#pragma once

#include "inspect/json_view.h"

#include <jansson.h>

/* NULL unless the text is an object or an array that json_view_parse_strict takes, with no NUL in a string
 * and no number too large; also when out of memory. */
json_t *json_tree(struct slice text);
