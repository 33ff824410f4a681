#include "inspect/model_reply.h"

#include "inspect/json_scalar.h"
#include "inspect/model_events.h"
#include "inspect/sse.h"

#define MAX_EVENT MIB
#define MAX_BODY (2 * MIB)

struct model_reply {
	enum { FORM_UNKNOWN, FORM_JSON, FORM_EVENTS } form;
	struct sse_reader blocks;
	bool skips_line;
	struct buffer json;
	struct model_events events;
};

bool model_reply_is_expected(struct slice path)
{
	static const struct slice endings[] = {
		SLICE_INIT("/v1/messages"), SLICE_INIT("/chat/completions"), SLICE_INIT("/responses"),
		SLICE_INIT(":rawPredict"),  SLICE_INIT(":streamRawPredict"),
	};
	for (size_t i = 0; i < COUNT_OF(endings); i++)
		if (slice_ends_with(path, endings[i]))
			return true;
	return false;
}

struct model_reply *model_reply_new(model_call_visitor *visit, void *context)
{
	struct model_reply *reply = calloc(1, sizeof *reply);
	if (!reply)
		return NULL;
	reply->blocks = sse_reader_with_limit(MAX_EVENT);
	reply->json = buffer_with_limit(MAX_BODY);
	reply->events.visit = visit;
	reply->events.context = context;
	return reply;
}

void model_reply_free(struct model_reply *reply)
{
	if (!reply)
		return;
	sse_reader_free(&reply->blocks);
	buffer_free(&reply->json);
	model_events_free(&reply->events);
	free(reply);
}

void model_reply_read_event(struct model_reply *reply, struct slice json)
{
	model_events_read(&reply->events, json);
}

static void read_gathered(struct model_reply *reply)
{
	if (buffer_len(&reply->json) && !reply->json.failed)
		model_events_read(&reply->events, buffer_slice(&reply->json));
	buffer_clear(&reply->json);
}

static void read_blocks(struct model_reply *reply, struct slice bytes)
{
	while (bytes.len) {
		struct slice block;
		struct error ignored;
		if (reply->skips_line) {
			reply->skips_line = !slice_cut(&bytes, '\n', &block);
			continue;
		}
		enum sse_step step = sse_read(&reply->blocks, &bytes, &block, &ignored);
		if (step == SSE_BLOCK) {
			sse_add_data(&reply->json, block);
			read_gathered(reply);
		} else if (step == SSE_REJECT) {
			sse_reader_free(&reply->blocks);
			reply->blocks = sse_reader_with_limit(MAX_EVENT);
			reply->skips_line = true;
		}
	}
}

/* Some gateways send no Content-Type, or the wrong one. */
void model_reply_read(struct model_reply *reply, struct slice bytes)
{
	for (; reply->form == FORM_UNKNOWN && bytes.len; bytes = slice_after(bytes, 1)) {
		if (!json_scalar_is_space(bytes.at[0]) && bytes.at[0] < 0x80) {
			reply->form = bytes.at[0] == '{' ? FORM_JSON : FORM_EVENTS;
			break;
		}
	}
	if (reply->form == FORM_JSON)
		buffer_add(&reply->json, bytes);
	else
		read_blocks(reply, bytes);
}

void model_reply_end(struct model_reply *reply)
{
	if (reply->form == FORM_EVENTS && !reply->blocks.is_handed_out)
		sse_add_data(&reply->json, sse_unfinished(&reply->blocks));
	read_gathered(reply);
}
