/* Checks a GraphQL document against the grammar of executable documents, and keeps only its outline. */
#pragma once

#include "inspect/graphql.h"

/* A field at a definition's top level, or a fragment spread at any level. */
struct graphql_selection {
	struct graphql_selection *next;
	struct slice name;
	bool is_spread, is_top_level;
};

struct graphql_definition {
	struct graphql_definition *next;
	bool is_fragment;
	enum graphql_type type;
	struct slice name;
	struct graphql_selection *selections;
};

struct graphql_outline {
	struct graphql_definition *definitions;
	size_t definition_count, field_count;
};

MUST_CHECK bool graphql_syntax_outline(struct slice document, struct arena *arena,
				       struct graphql_outline *outline, struct error *err);
