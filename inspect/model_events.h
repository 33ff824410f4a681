/* What the events of one reply have said so far; for model_reply.c. */
#pragma once

#include "common/buffer.h"
#include "inspect/model_reply.h"

enum { MODEL_STRANDS = 8, MODEL_PARTIAL_CALLS = 64, MODEL_NAME_SIZE = 128 };

/* One of several answers that interleave: a choice, or a response on a WebSocket. */
struct model_strand {
	char key[MODEL_NAME_SIZE];
	struct buffer text, thought;
};

/* A call whose arguments are still arriving. */
struct model_partial_call {
	struct model_strand *strand; /* NULL in a free slot */
	char index[24], id[MODEL_NAME_SIZE], name[MODEL_NAME_SIZE];
	bool is_custom;
	struct buffer arguments;
};

struct model_events {
	model_call_visitor *visit;
	void *context;
	struct arena *scratch; /* during an event */
	struct model_strand strands[MODEL_STRANDS];
	struct model_partial_call partial[MODEL_PARTIAL_CALLS];
	size_t strands_begun, partial_count, partial_bytes;
};

/* Zero it first, and set `visit`. An unstreamed reply is one event. */
void model_events_read(struct model_events *events, struct slice json);
void model_events_free(struct model_events *events);
