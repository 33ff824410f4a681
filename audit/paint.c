#include "audit/paint.h"

#include "common/text.h"

#include <wchar.h>

static const char *const codes[] = {
	[PAINT_BOLD] = "\033[1m",   [PAINT_DIM] = "\033[2m",     [PAINT_RED] = "\033[1;31m",
	[PAINT_GREEN] = "\033[32m", [PAINT_YELLOW] = "\033[33m", [PAINT_MAGENTA] = "\033[35m",
	[PAINT_CYAN] = "\033[36m",
};

static size_t room_in_line(const struct painter *painter)
{
	return !painter->width ? SIZE_MAX : painter->width - size_min(painter->column, painter->width);
}

/* The beginning of printable text that fits in `most` columns. */
static struct slice fit(struct slice text, size_t most, size_t *columns)
{
	size_t len = 0;
	for (*columns = 0; len < text.len;) {
		uint32_t code;
		size_t step = text_decode_utf8(slice_after(text, len), &code);
		int known = code < 0x80 ? 1 : wcwidth((wchar_t)code);
		size_t width = known < 0 ? 2 : (size_t)known;
		if (width > most - *columns)
			break;
		*columns += width;
		len += step;
	}
	return slice_first(text, len);
}

static void add(struct painter *painter, enum paint_colour colour, struct slice text, size_t columns)
{
	bool is_coloured = painter->has_colour && colour != PAINT_PLAIN && text.len;
	if (is_coloured)
		buffer_add_string(painter->out, codes[colour]);
	buffer_add(painter->out, text);
	if (is_coloured)
		buffer_add(painter->out, SLICE("\033[0m"));
	painter->column += columns;
}

static struct slice make_printable(struct painter *painter, struct slice text, struct buffer *space)
{
	size_t len = 0;
	while (len < text.len && text.at[len] >= ' ' && text.at[len] <= '~')
		len++;
	if (len == text.len)
		return text;
	text_add_printable(space, text);
	painter->out->failed |= space->failed;
	return buffer_slice(space);
}

void paint_within(struct painter *painter, enum paint_colour colour, struct slice text, size_t most)
{
	AUTO(buffer_free) struct buffer space = buffer_with_limit(painter->out->limit);
	text = make_printable(painter, text, &space);
	most = size_min(most, room_in_line(painter));
	size_t columns;
	struct slice shown = fit(text, most, &columns);
	bool is_cut = shown.len < text.len && most;
	if (is_cut)
		shown = fit(text, most - 1, &columns);
	add(painter, colour, shown, columns);
	if (is_cut)
		add(painter, colour, MB_CUR_MAX > 1 ? SLICE("\u2026") : SLICE("~"), 1);
}

void paint_move_to(struct painter *painter, size_t column)
{
	while (painter->column < column && room_in_line(painter))
		add(painter, PAINT_PLAIN, SLICE(" "), 1);
}

void paint_left(struct painter *painter, enum paint_colour colour, struct slice text, size_t width)
{
	size_t next = painter->column + width + 1;
	paint_within(painter, colour, text, width);
	paint_move_to(painter, next);
}

void paint_right(struct painter *painter, enum paint_colour colour, const char *ascii, size_t width)
{
	size_t len = size_min(strlen(ascii), width);
	paint_move_to(painter, painter->column + width - len);
	paint_left(painter, colour, slice_of_string(ascii), len);
}

void paint_folded(struct painter *painter, enum paint_colour colour, struct slice text)
{
	AUTO(buffer_free) struct buffer space = buffer_with_limit(painter->out->limit);
	text = make_printable(painter, text, &space);
	size_t indent = painter->column, most = size_max(room_in_line(painter), 2);
	for (;;) {
		size_t columns;
		struct slice piece = fit(text, most, &columns);
		const uint8_t *gap = piece.len < text.len ? memrchr(piece.at, ' ', piece.len) : NULL;
		if (gap && gap > piece.at + piece.len / 2)
			piece.len = (size_t)(gap - piece.at) + 1;
		add(painter, colour, piece, columns);
		text = slice_after(text, piece.len);
		if (!text.len)
			return;
		paint_end_line(painter);
		paint_move_to(painter, indent);
	}
}

void paint_end_line(struct painter *painter)
{
	buffer_add_byte(painter->out, '\n');
	painter->column = 0;
}
