/* Postern's own answer to a request that it does not forward, in the form that the client will show. */
#pragma once

#include "common/buffer.h"
#include "inspect/jsonrpc.h"

/* Only the first reads as a policy's refusal. */
enum denial_kind {
	DENIAL_POLICY,
	DENIAL_MALFORMED,  /* the request cannot be read safely */
	DENIAL_CREDENTIAL, /* a placeholder cannot be filled in */
	DENIAL_UPSTREAM,   /* allowed, but the server could not be reached or answered badly */
	DENIAL_INTERNAL,   /* Postern itself failed */
};

struct denial {
	enum denial_kind kind;
	unsigned status;     /* for plain HTTP; JSON-RPC and gRPC clients get the one that they need */
	struct slice id;     /* the decision's */
	struct slice code;   /* the stable name of the reason */
	struct slice reason; /* any bytes; for a policy, it names the rule that is missing or that denies */

	const struct jsonrpc_request *rpc; /* on a JSON-RPC or MCP endpoint; else NULL */
	bool is_graphql;
	bool may_propose; /* a rule could lift it, and policy.local takes proposals */
};

/* Fills *response and *body, in the arena. `request` may be partly parsed, or zeroed.
 * Where response->body is HTTP_BODY_NONE (HEAD, gRPC) the body is empty and the head must end the stream.
 * False when the arena runs out. */
MUST_CHECK bool denial_answer(const struct denial *denial, const struct http_message *request,
			      struct arena *arena, struct http_message *response, struct slice *body);

/* The same in brief, with the id first, for websocket_write_close. */
void denial_add_brief(struct buffer *out, const struct denial *denial);
