#include "inspect/tool_filter.h"

#include "inspect/json_body.h"
#include "inspect/sse.h"

struct tool_filter {
	struct filter filter;
	tool_filter_keeps *keeps;
	void *context;
	struct buffer body;
	struct sse_reader events;
};

static bool keeps_tool(const struct tool_filter *f, struct json_view tool)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(TOOL_FILTER_MAX_MESSAGE);
	struct json_view name = json_view_get(tool, SLICE("name"));
	struct slice text;
	return json_view_kind(name) == JSON_VIEW_STRING && json_view_text(name, &arena, &text) &&
	       f->keeps(f->context, text);
}

/* Adds what precedes `from` in *rest, and leaves in it what follows `to`. */
static void leave_out(struct buffer *out, struct slice *rest, const uint8_t *from, const uint8_t *to)
{
	buffer_add(out, slice_first(*rest, (size_t)(from - rest->at)));
	*rest = slice_after(*rest, (size_t)(to - rest->at));
}

/* A tool goes with the comma before it, and the first that stays loses its own. */
static void cut_tools(const struct tool_filter *f, struct json_view tools, struct slice *rest,
		      struct buffer *out)
{
	const uint8_t *previous_end = NULL;
	bool has_kept = false;
	for (struct json_view tool = { 0 }; json_view_next(tools, &tool);) {
		const uint8_t *end = tool.raw.at + tool.raw.len;
		if (!keeps_tool(f, tool)) {
			leave_out(out, rest, previous_end ? previous_end : tool.raw.at, end);
		} else if (!has_kept) {
			has_kept = true;
			if (previous_end)
				leave_out(out, rest, previous_end, tool.raw.at);
		}
		previous_end = end;
	}
}

static void add_filtered(const struct tool_filter *f, struct slice text, struct buffer *out)
{
	struct json_view root;
	struct error ignored;
	if (json_view_parse(text, &root, &ignored))
		for (struct json_view message = { 0 }; json_body_next(root, &message);)
			cut_tools(f, json_view_get(json_view_get(message, SLICE("result")), SLICE("tools")),
				  &text, out);
	buffer_add(out, text);
}

static bool step_json(struct filter *filter, struct slice *in, bool last, struct buffer *out,
		      struct error *err)
{
	struct tool_filter *f = CONTAINER_OF(filter, struct tool_filter, filter);
	if (!buffer_add(&f->body, *in))
		return error_limit(err, "the reply is longer than %zu bytes", TOOL_FILTER_MAX_MESSAGE);
	*in = SLICE_EMPTY;
	if (last) {
		add_filtered(f, buffer_slice(&f->body), out);
		buffer_free(&f->body);
	}
	return !out->failed || error_memory(err);
}

static bool add_block(const struct tool_filter *f, struct slice block, struct buffer *out)
{
	AUTO(buffer_free) struct buffer data = buffer_with_limit(TOOL_FILTER_MAX_MESSAGE);
	AUTO(buffer_free) struct buffer filtered = buffer_with_limit(TOOL_FILTER_MAX_MESSAGE);
	sse_add_data(&data, block);
	add_filtered(f, buffer_slice(&data), &filtered);
	if (data.failed || filtered.failed)
		return false;
	if (buffer_len(&filtered) == buffer_len(&data))
		buffer_add(out, block);
	else
		sse_add_with_data(out, block, buffer_slice(&filtered));
	return !out->failed;
}

static bool step_events(struct filter *filter, struct slice *in, bool last, struct buffer *out,
			struct error *err)
{
	struct tool_filter *f = CONTAINER_OF(filter, struct tool_filter, filter);
	struct slice block;
	enum sse_step step;
	while ((step = sse_read(&f->events, in, &block, err)) == SSE_BLOCK)
		if (!add_block(f, block, out))
			return error_memory(err);
	if (step == SSE_REJECT)
		return false;
	if (!last)
		return true;
	/* Some clients act on an event that lacks its blank line. */
	bool is_added = add_block(f, sse_unfinished(&f->events), out);
	sse_reader_free(&f->events);
	return is_added || error_memory(err);
}

static void tool_filter_free(struct filter *filter)
{
	struct tool_filter *f = CONTAINER_OF(filter, struct tool_filter, filter);
	buffer_free(&f->body);
	sse_reader_free(&f->events);
	free(f);
}

static bool has_events(const struct http_message *response)
{
	return slice_equal_nocase(http_media_type(response), SLICE("text/event-stream"));
}

bool tool_filter_applies(const struct http_message *response)
{
	return response->body != HTTP_BODY_NONE && (has_events(response) || json_body_is_announced(response));
}

struct filter *tool_filter_new(const struct http_message *response, tool_filter_keeps *keeps, void *context)
{
	struct tool_filter *f = malloc(sizeof *f);
	if (!f)
		return NULL;
	*f = (struct tool_filter){
		.filter = { has_events(response) ? step_events : step_json, tool_filter_free },
		.keeps = keeps,
		.context = context,
		.body = buffer_with_limit(TOOL_FILTER_MAX_MESSAGE),
		.events = sse_reader_with_limit(TOOL_FILTER_MAX_MESSAGE),
	};
	return &f->filter;
}
