/* A lineage (review/why.h) as people read it. */
#pragma once

#include "audit/paint.h"

#include <jansson.h>

/* Whole lines: the prompt, the model's text, its tool call, and a tree of the programs. `outcome`, which may
 * be empty, hangs below the last program. */
void lineage_display(struct painter *painter, const json_t *lineage, struct slice outcome);
