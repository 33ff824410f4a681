/* Text for people, in columns and colours. Whatever is added stays text. Widths follow LC_CTYPE. */
#pragma once

#include "common/buffer.h"

enum paint_colour {
	PAINT_PLAIN,
	PAINT_BOLD,
	PAINT_DIM,
	PAINT_RED,
	PAINT_GREEN,
	PAINT_YELLOW,
	PAINT_MAGENTA,
	PAINT_CYAN
};

struct painter {
	struct buffer *out;
	bool has_colour;
	size_t width; /* of the terminal; 0 when lines may have any length */
	size_t column;
};

/* Adds at most `most` columns, fewer if the line has no room, and marks a cut. */
void paint_within(struct painter *painter, enum paint_colour colour, struct slice text, size_t most);

static inline void paint(struct painter *painter, enum paint_colour colour, struct slice text)
{
	paint_within(painter, colour, text, SIZE_MAX);
}

/* Exactly `width` columns, and a space. */
void paint_left(struct painter *painter, enum paint_colour colour, struct slice text, size_t width);
void paint_right(struct painter *painter, enum paint_colour colour, const char *ascii, size_t width);

/* All of the text, folded under the column where it starts, so that none of it can pass for a new line. */
void paint_folded(struct painter *painter, enum paint_colour colour, struct slice text);

void paint_move_to(struct painter *painter, size_t column);
void paint_end_line(struct painter *painter);
