/* From a glob's text to the plain sequences of tokens that it stands for. */
#pragma once

#include "common/buffer.h"
#include "common/table.h"
#include "policy/glob.h"

/* Ends each sequence, and sorts after every token. */
enum { GLOB_END = UINT16_MAX };

struct glob_parser {
	enum glob_syntax syntax;
	struct buffer sequences; /* of uint16_t */
	struct buffer classes;   /* of struct glob_class, no two alike */
	struct table class_tokens;
	struct arena class_keys;
};

struct glob_parser glob_parser_for(enum glob_syntax syntax);
void glob_parser_free(struct glob_parser *parser);

uint8_t glob_separator(enum glob_syntax syntax);

/* Adds one sequence for each way through the braces, or none if there is a fault. A lack of memory shows
 * in the buffers' `failed`. */
enum glob_fault glob_parse(struct glob_parser *parser, struct slice pattern);
