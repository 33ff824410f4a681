/* The tokens of a GraphQL document, which is valid UTF-8. */
#pragma once

#include "common/error.h"
#include "common/slice.h"

/* Any other punctuator is its own byte. */
enum graphql_token {
	GRAPHQL_TOKEN_FAULT, /* the error is set; it matches nothing, so the parse fails */
	GRAPHQL_TOKEN_END,
	GRAPHQL_TOKEN_NAME,
	GRAPHQL_TOKEN_NUMBER,
	GRAPHQL_TOKEN_STRING,
	GRAPHQL_TOKEN_SPREAD,
};

struct graphql_lexer {
	struct slice document, rest;
	struct error *err;
	unsigned count;

	/* The current token */
	int token;
	struct slice text;
};

/* Leaves it at the first token. */
void graphql_lexer_start(struct graphql_lexer *lexer, struct slice document, struct error *err);
void graphql_lexer_advance(struct graphql_lexer *lexer);

/* Says what should have stood at the current token, unless that is a fault already. */
void graphql_lexer_complain(struct graphql_lexer *lexer, const char *expected);
