/* Finds the tool calls in a model's reply: Anthropic Messages, OpenAI Chat Completions or OpenAI Responses,
 * streamed or not. Each is known by its shape. Nothing here fails: what is malformed, truncated or too large
 * yields no call. One reader serves one body or one WebSocket, on one thread, and holds at most 3 MiB. */
#pragma once

#include "inspect/json_view.h"

enum { MODEL_TEXT_CHARACTERS = 2000 };

/* Borrowed for the visit. */
struct model_call {
	struct slice id, name;
	struct json_view arguments; /* absent for a custom tool */
	struct slice input;         /* a custom tool's free text */
	struct slice text; /* the end of what the model wrote before it, or else of what it thought */
};

typedef void model_call_visitor(void *context, const struct model_call *call);

/* Whether a request for this path, without its query, is one to a model. */
bool model_reply_is_expected(struct slice path);

struct model_reply;

/* `visit` hears of each call as soon as it is whole. NULL when out of memory. */
struct model_reply *model_reply_new(model_call_visitor *visit, void *context);
void model_reply_free(struct model_reply *reply);

/* A decoded body, split anywhere. */
void model_reply_read(struct model_reply *reply, struct slice bytes);
void model_reply_end(struct model_reply *reply);

/* One whole event, as a WebSocket carries it. */
void model_reply_read_event(struct model_reply *reply, struct slice json);
