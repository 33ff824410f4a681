/* What a GraphQL request would run, over HTTP or in a WebSocket message.
 * The facts point into the input and the arena. False means rejected, whatever the policy says.
 * The caller limits the size of the input; the arena needs at most about ten times that. */
#pragma once

#include "inspect/http_message.h"

#define GRAPHQL_MAX_DEPTH 128
#define GRAPHQL_MAX_TOKENS 20000

enum graphql_type { GRAPHQL_QUERY, GRAPHQL_MUTATION, GRAPHQL_SUBSCRIPTION };

struct graphql_operation {
	/* The hash or id of a persisted query that came without its text. Then nothing else is known. */
	struct slice persisted_key;

	enum graphql_type type;
	struct slice name;    /* the document's; may be empty */
	struct slice *fields; /* real names at the top level, through fragments; they may repeat */
	size_t field_count;
};

struct graphql_request {
	struct graphql_operation *operations;
	size_t count;
	bool is_batch;
	bool is_get; /* reject a persisted query that turns out to be a mutation */
};

/* Reads the request's query string as well as its body. There is at least one operation. */
MUST_CHECK bool graphql_classify_http(const struct http_message *request, struct slice body,
				      struct arena *arena, struct graphql_request *facts, struct error *err);

/* A client's text message in `graphql-transport-ws` or the older `graphql-ws`. There is one operation, or
 * none if the message only manages the connection and is always allowed. */
MUST_CHECK bool graphql_classify_message(struct slice text, struct arena *arena,
					 struct graphql_request *facts, struct error *err);

/* Parses an executable document and picks the operation called `name`, or else the only one. */
MUST_CHECK bool graphql_parse(struct slice document, struct slice name, struct arena *arena,
			      struct graphql_operation *operation, struct error *err);

/* "query", "mutation" or "subscription". */
struct slice graphql_type_name(enum graphql_type type);
