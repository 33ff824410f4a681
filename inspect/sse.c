#include "inspect/sse.h"

static size_t len_before_line_end(struct slice text)
{
	size_t len = 0;
	while (len < text.len && text.at[len] != '\n' && text.at[len] != '\r')
		len++;
	return len;
}

static bool data_of(struct slice line, struct slice *value)
{
	slice_skip(&line, SLICE("\ufeff"));
	if (!slice_skip(&line, SLICE("data")) || (line.len && !slice_skip(&line, SLICE(":"))))
		return false;
	slice_skip(&line, SLICE(" "));
	*value = line;
	return true;
}

/* With a line's end just added: whether that ends the block. */
static bool ends_block(struct sse_reader *reader)
{
	struct slice line = slice_after(buffer_slice(&reader->held), reader->line_start), value;
	uint8_t ending = line.at[--line.len];
	bool completes_crlf = reader->follows_cr && ending == '\n' && !line.len;
	reader->follows_cr = ending == '\r';
	reader->line_start = buffer_len(&reader->held);
	reader->has_data |= data_of(line, &value);
	return !reader->has_data || (!line.len && !completes_crlf);
}

enum sse_step sse_read(struct sse_reader *reader, struct slice *in, struct slice *block, struct error *err)
{
	if (reader->is_handed_out) {
		buffer_free(&reader->held);
		reader->line_start = 0;
		reader->has_data = reader->is_handed_out = false;
	}
	while (in->len) {
		size_t len = len_before_line_end(*in);
		bool is_whole = len < in->len;
		if (!buffer_add(&reader->held, slice_first(*in, len + 1))) {
			error_write(err, ERROR_LIMIT, "an event is longer than %zu bytes",
				    reader->held.limit);
			return SSE_REJECT;
		}
		*in = slice_after(*in, len + 1);
		if (is_whole && ends_block(reader)) {
			reader->is_handed_out = true;
			*block = buffer_slice(&reader->held);
			return SSE_BLOCK;
		}
	}
	return SSE_NEED_MORE;
}

struct slice sse_unfinished(const struct sse_reader *reader)
{
	return buffer_slice(&reader->held);
}

void sse_reader_free(struct sse_reader *reader)
{
	buffer_free(&reader->held);
}

static struct slice take_line(struct slice *block, struct slice *ending)
{
	struct slice line = slice_first(*block, len_before_line_end(*block));
	*block = slice_after(*block, line.len);
	*ending = slice_first(*block, slice_starts_with(*block, SLICE("\r\n")) ? 2 : 1);
	*block = slice_after(*block, ending->len);
	return line;
}

void sse_add_data(struct buffer *out, struct slice block)
{
	struct slice separator = SLICE_EMPTY, ending, value;
	while (block.len) {
		if (!data_of(take_line(&block, &ending), &value))
			continue;
		buffer_add(out, separator);
		buffer_add(out, value);
		separator = SLICE("\n");
	}
}

void sse_add_with_data(struct buffer *out, struct slice block, struct slice data)
{
	bool has_more = true;
	while (block.len) {
		struct slice ending, value, line = take_line(&block, &ending);
		if (!data_of(line, &value)) {
			buffer_add(out, line);
		} else if (has_more) {
			has_more = slice_cut(&data, '\n', &value);
			buffer_add(out, SLICE("data: "));
			buffer_add(out, value);
		} else {
			/* A comment keeps the line, whose ending could otherwise pair with a neighbour's. */
			buffer_add_byte(out, ':');
		}
		buffer_add(out, ending);
	}
}
