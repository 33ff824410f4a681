#include "inspect/model_events.h"

#include "common/text.h"

#define MAX_PARTIAL_BYTES MIB
#define MAX_SCRATCH (16 * MIB)

enum { KEPT_TEXT_BYTES = 4 * MODEL_TEXT_CHARACTERS };

#define GET(object, name) json_view_get(object, SLICE(name))
#define IS(value, text) json_view_equals(value, SLICE(text))

static struct slice text_of(struct model_events *events, struct json_view value)
{
	return json_view_string(value, events->scratch);
}

static void copy_name(char *name, size_t size, struct slice text)
{
	if (!slice_to_string(slice_first(text, size - 1), name, size))
		*name = '\0';
}

static void forget_text(struct model_strand *strand)
{
	buffer_clear(&strand->text);
	buffer_clear(&strand->thought);
}

/* With too many, the oldest gives way. */
static struct model_strand *find_strand(struct model_events *events, struct json_view key)
{
	struct slice name = slice_first(key.raw, MODEL_NAME_SIZE - 1);
	for (size_t i = 0; i < size_min(events->strands_begun, MODEL_STRANDS); i++)
		if (slice_equal(slice_of_string(events->strands[i].key), name))
			return &events->strands[i];
	struct model_strand *strand = &events->strands[events->strands_begun++ % MODEL_STRANDS];
	copy_name(strand->key, sizeof strand->key, name);
	strand->text.limit = strand->thought.limit = (size_t)4 * KEPT_TEXT_BYTES;
	forget_text(strand);
	return strand;
}

static void add_text(struct model_events *events, struct buffer *kept, struct json_view value)
{
	struct slice text = text_of(events, value);
	buffer_add(kept, slice_after(text, text.len - size_min(text.len, KEPT_TEXT_BYTES)));
	if (buffer_len(kept) > KEPT_TEXT_BYTES)
		buffer_consume(kept, buffer_len(kept) - KEPT_TEXT_BYTES);
}

static void add_paragraph(struct model_events *events, struct buffer *kept, struct json_view value)
{
	if (json_view_kind(value) == JSON_VIEW_STRING && buffer_len(kept))
		buffer_add_byte(kept, '\n');
	add_text(events, kept, value);
}

static void announce(struct model_events *events, const struct model_strand *strand, struct model_call call)
{
	struct slice text = buffer_slice(buffer_len(&strand->text) ? &strand->text : &strand->thought);
	call.text = text_last_characters(text, MODEL_TEXT_CHARACTERS);
	if (call.name.len)
		events->visit(events->context, &call);
}

/* `input` is free text for a custom tool, and otherwise JSON, which shows whether it is whole. */
static void announce_input(struct model_events *events, const struct model_strand *strand,
			   struct model_call call, bool is_custom, struct slice input)
{
	struct error ignored;
	if (is_custom)
		call.input = input;
	else if (!json_view_parse(input.len ? input : SLICE("{}"), &call.arguments, &ignored))
		return;
	announce(events, strand, call);
}

static struct model_partial_call *find_partial(struct model_events *events, const struct model_strand *strand,
					       struct json_view index)
{
	for (size_t i = events->partial_count; i--;) {
		struct model_partial_call *call = &events->partial[i];
		if (call->strand == strand && slice_equal(slice_of_string(call->index), index.raw))
			return call;
	}
	return NULL;
}

static struct model_partial_call *begin_partial(struct model_events *events, struct model_strand *strand,
						struct json_view index, struct json_view id)
{
	if (events->partial_count == MODEL_PARTIAL_CALLS)
		return NULL;
	struct model_partial_call *call = &events->partial[events->partial_count++];
	*call = (struct model_partial_call){ .strand = strand,
					     .arguments = buffer_with_limit(MAX_PARTIAL_BYTES) };
	copy_name(call->index, sizeof call->index, index.raw);
	copy_name(call->id, sizeof call->id, text_of(events, id));
	return call;
}

static void extend_partial(struct model_events *events, struct model_partial_call *call,
			   struct json_view name, struct json_view more)
{
	if (!call)
		return;
	if (!*call->name)
		copy_name(call->name, sizeof call->name, text_of(events, name));
	struct slice piece = text_of(events, more);
	call->arguments.failed |= piece.len > MAX_PARTIAL_BYTES - events->partial_bytes;
	if (buffer_add(&call->arguments, piece))
		events->partial_bytes += piece.len;
}

static void end_partial(struct model_events *events, struct model_partial_call *call, bool is_whole)
{
	if (!call)
		return;
	if (is_whole && !call->arguments.failed)
		announce_input(events, call->strand,
			       (struct model_call){ .id = slice_of_string(call->id),
						    .name = slice_of_string(call->name) },
			       call->is_custom, buffer_slice(&call->arguments));
	events->partial_bytes -= buffer_len(&call->arguments);
	buffer_free(&call->arguments);
	call->strand = NULL;
	while (events->partial_count && !events->partial[events->partial_count - 1].strand)
		events->partial_count--;
}

/* Anthropic Messages. Returns whether the block is a call. */
static bool read_block(struct model_events *events, struct model_strand *strand, struct json_view block)
{
	add_paragraph(events, &strand->text, GET(block, "text"));
	add_paragraph(events, &strand->thought, GET(block, "thinking"));
	return IS(GET(block, "type"), "tool_use");
}

static void read_message(struct model_events *events, struct model_strand *strand, struct json_view message)
{
	struct json_view content = GET(message, "content");
	bool is_cut = IS(GET(message, "stop_reason"), "max_tokens");
	for (struct json_view block = { 0 }; json_view_next(content, &block);) {
		struct json_view next = block;
		if (read_block(events, strand, block) && (!is_cut || json_view_next(content, &next)))
			announce(events, strand,
				 (struct model_call){ .id = text_of(events, GET(block, "id")),
						      .name = text_of(events, GET(block, "name")),
						      .arguments = GET(block, "input") });
	}
}

static void read_block_event(struct model_events *events, struct model_strand *strand, struct json_view type,
			     struct json_view event)
{
	struct json_view index = GET(event, "index");
	if (IS(type, "content_block_delta")) {
		struct json_view delta = GET(event, "delta");
		add_text(events, &strand->text, GET(delta, "text"));
		add_text(events, &strand->thought, GET(delta, "thinking"));
		extend_partial(events, find_partial(events, strand, index), (struct json_view){ 0 },
			       GET(delta, "partial_json"));
	} else if (IS(type, "content_block_start")) {
		struct json_view block = GET(event, "content_block");
		if (read_block(events, strand, block))
			extend_partial(events, begin_partial(events, strand, index, GET(block, "id")),
				       GET(block, "name"), (struct json_view){ 0 });
	} else if (IS(type, "content_block_stop")) {
		end_partial(events, find_partial(events, strand, index), true);
	}
}

/* OpenAI Chat Completions. Some vendors give every call the same index, or none. */
static void read_chat_piece(struct model_events *events, struct model_strand *strand, struct json_view piece)
{
	struct json_view index = GET(piece, "index"), id = GET(piece, "id"), custom = GET(piece, "custom");
	struct model_partial_call *call = find_partial(events, strand, index);
	if (!call || (text_of(events, id).len && !json_view_equals(id, slice_of_string(call->id))))
		call = begin_partial(events, strand, index, id);
	if (call && json_view_is_set(custom)) {
		call->is_custom = true;
		extend_partial(events, call, GET(custom, "name"), GET(custom, "input"));
	} else {
		struct json_view function = GET(piece, "function");
		extend_partial(events, call, GET(function, "name"), GET(function, "arguments"));
	}
}

static void read_choice(struct model_events *events, struct json_view choice)
{
	struct model_strand *strand = find_strand(events, GET(choice, "index"));
	struct json_view whole = GET(choice, "message"), reason = GET(choice, "finish_reason");
	struct json_view message = json_view_is_set(whole) ? whole : GET(choice, "delta");
	add_text(events, &strand->text, GET(message, "content"));
	add_text(events, &strand->thought, GET(message, "reasoning_content"));
	struct json_view pieces = GET(message, "tool_calls");
	for (struct json_view piece = { 0 }; json_view_next(pieces, &piece);)
		read_chat_piece(events, strand, piece);
	if (!text_of(events, reason).len && !json_view_is_set(whole))
		return;
	for (size_t i = 0; i < events->partial_count; i++)
		if (events->partial[i].strand == strand)
			end_partial(events, &events->partial[i],
				    !IS(reason, "length") || i + 1 < events->partial_count);
}

/* OpenAI Responses */
static void add_parts(struct model_events *events, struct buffer *kept, struct json_view parts)
{
	for (struct json_view part = { 0 }; json_view_next(parts, &part);)
		add_paragraph(events, kept, GET(part, "text"));
}

static bool runs_remotely(struct model_events *events, struct json_view item)
{
	return slice_starts_with(text_of(events, GET(GET(item, "environment"), "type")), SLICE("container"));
}

static void read_item(struct model_events *events, struct model_strand *strand, struct json_view item)
{
	struct json_view type = GET(item, "type");
	struct model_call call = { .id = text_of(events, GET(item, "call_id")),
				   .name = text_of(events, GET(item, "name")) };
	if (IS(GET(item, "status"), "incomplete"))
		return;
	if (IS(type, "message")) {
		add_parts(events, &strand->text, GET(item, "content"));
	} else if (IS(type, "reasoning")) {
		add_parts(events, &strand->thought, GET(item, "content"));
		add_parts(events, &strand->thought, GET(item, "summary"));
	} else if (IS(type, "function_call")) {
		announce_input(events, strand, call, false, text_of(events, GET(item, "arguments")));
	} else if (IS(type, "custom_tool_call")) {
		announce_input(events, strand, call, true, text_of(events, GET(item, "input")));
	} else if (IS(type, "local_shell_call") || (IS(type, "shell_call") && !runs_remotely(events, item))) {
		call.name = SLICE("shell");
		call.arguments = GET(item, "action");
		announce(events, strand, call);
	}
}

void model_events_read(struct model_events *events, struct slice json)
{
	enum { TYPE, CHOICES, OUTPUT, STREAM, MEMBERS };
	static const struct slice names[MEMBERS] = { SLICE_INIT("type"), SLICE_INIT("choices"),
						     SLICE_INIT("output"), SLICE_INIT("stream_id") };
	struct json_view event, found[MEMBERS], each = { 0 };
	struct error ignored;
	if (!json_view_parse(json, &event, &ignored) ||
	    !json_view_pick(event, names, MEMBERS, found, &ignored))
		return;
	max_align_t space[KIB / sizeof(max_align_t)];
	AUTO(arena_free) struct arena scratch = arena_on(space, sizeof space, MAX_SCRATCH);
	events->scratch = &scratch;
	struct slice type = text_of(events, found[TYPE]);
	struct model_strand *strand = found[CHOICES].raw.len ? NULL : find_strand(events, found[STREAM]);
	if (!strand) {
		while (json_view_next(found[CHOICES], &each))
			read_choice(events, each);
	} else if (slice_starts_with(type, SLICE("content_block_"))) {
		read_block_event(events, strand, found[TYPE], event);
	} else if (slice_equal(type, SLICE("response.output_item.done"))) {
		read_item(events, strand, GET(event, "item"));
	} else if (slice_equal(type, SLICE("response.created"))) {
		forget_text(strand);
	} else if (slice_equal(type, SLICE("message"))) {
		read_message(events, strand, event);
	} else {
		while (json_view_next(found[OUTPUT], &each))
			read_item(events, strand, each);
	}
	events->scratch = NULL;
}

void model_events_free(struct model_events *events)
{
	for (size_t i = 0; i < MODEL_STRANDS; i++) {
		buffer_free(&events->strands[i].text);
		buffer_free(&events->strands[i].thought);
	}
	for (size_t i = 0; i < events->partial_count; i++)
		buffer_free(&events->partial[i].arguments);
}
