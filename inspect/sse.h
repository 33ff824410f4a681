/* Server-sent events (HTML standard, section 9.2), cut into blocks that are the stream's own bytes. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

enum sse_step { SSE_REJECT, SSE_NEED_MORE, SSE_BLOCK };

struct sse_reader {
	struct buffer held;
	size_t line_start;
	bool has_data, follows_cr, is_handed_out;
};

/* `limit` is for one block. */
static inline struct sse_reader sse_reader_with_limit(size_t limit)
{
	return (struct sse_reader){ .held = buffer_with_limit(limit) };
}

/* *in may be split anywhere. A block is an event from its first `data` line to its blank line, or one line
 * outside that, so that nothing waits longer than it must. It is valid until the next call. */
MUST_CHECK enum sse_step sse_read(struct sse_reader *reader, struct slice *in, struct slice *block,
				  struct error *err);

/* After SSE_NEED_MORE at the stream's end: the block that never finished. */
struct slice sse_unfinished(const struct sse_reader *reader);

void sse_reader_free(struct sse_reader *reader);

/* Adds a block's data, its lines joined by LF. */
void sse_add_data(struct buffer *out, struct slice block);

/* Adds the block with this data in place of its own. `data` has no more lines than the block's had. */
void sse_add_with_data(struct buffer *out, struct slice block, struct slice data);
