#include "audit/lineage_display.h"

enum { LABEL_WIDTH = 15, WRAPPER_WIDTH = 100, MOST_LINES = 12 };

static struct slice text_at(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	return json_is_string(value) ? slice_of(json_string_value(value), json_string_length(value))
				     : SLICE_EMPTY;
}

/* Every line is indented, so that none can pass for one of Postern's own. */
static void paint_lines(struct painter *painter, enum paint_colour colour, struct slice text)
{
	size_t indent = painter->column, count = 0;
	do {
		struct slice line;
		slice_cut(&text, '\n', &line);
		if (count && !line.len)
			continue;
		paint_move_to(painter, indent);
		if (++count > MOST_LINES && text.len) {
			line = SLICE("... (--json has the rest)");
			text = SLICE_EMPTY;
		}
		paint_folded(painter, colour, line);
		paint_end_line(painter);
	} while (text.len);
}

static void paint_row(struct painter *painter, const char *label, enum paint_colour colour, struct slice text)
{
	if (!text.len)
		return;
	paint_left(painter, PAINT_DIM, slice_of_string(label), LABEL_WIDTH);
	paint_lines(painter, colour, text);
}

static void paint_call(struct painter *painter, const json_t *call, struct slice match)
{
	paint_row(painter, "user asked", PAINT_PLAIN, text_at(call, "prompt"));
	paint_row(painter, "model said", PAINT_PLAIN, text_at(call, "text"));
	paint_row(painter, "stated intent", PAINT_PLAIN, text_at(call, "intent"));
	paint_row(painter, "tool call", PAINT_CYAN, text_at(call, "command"));
	paint_left(painter, PAINT_DIM, SLICE("match"), LABEL_WIDTH);
	paint(painter, slice_equal(match, SLICE("exact")) ? PAINT_GREEN : PAINT_YELLOW, match);
	paint(painter, PAINT_DIM, call ? SLICE(": ") : SLICE(": no tool call is known to have led here"));
	if (call) {
		paint(painter, PAINT_DIM, text_at(call, "tool"));
		paint(painter, PAINT_DIM, SLICE(" "));
		paint(painter, PAINT_DIM, text_at(call, "id"));
	}
	paint_end_line(painter);
}

static void paint_branch(struct painter *painter, size_t depth)
{
	if (!depth) {
		paint_left(painter, PAINT_DIM, SLICE("programs"), LABEL_WIDTH);
		return;
	}
	/* Deeper ones line up, to leave their commands room. */
	paint_move_to(painter, LABEL_WIDTH + 1 + 2 * size_min(depth - 1, 8));
	paint(painter, PAINT_DIM, MB_CUR_MAX > 1 ? SLICE("\u2514 ") : SLICE("` "));
}

/* Down to the shell that ran the call, they hold the agent's wrapping around a command that is already shown.
 */
static void paint_program(struct painter *painter, const json_t *program, bool is_wrapping)
{
	struct slice command = text_at(program, "command");
	if (is_wrapping) {
		paint_within(painter, json_object_get(program, "tied") ? PAINT_CYAN : PAINT_DIM, command,
			     WRAPPER_WIDTH);
		paint_end_line(painter);
	} else {
		paint_lines(painter, PAINT_PLAIN, command.len ? command : text_at(program, "path"));
	}
}

void lineage_display(struct painter *painter, const json_t *lineage, struct slice outcome)
{
	paint_call(painter, json_object_get(lineage, "call"), text_at(lineage, "match"));
	bool is_wrapping = json_object_get(lineage, "call");
	size_t index, depth = 0;
	const json_t *program;
	json_array_foreach (json_object_get(lineage, "programs"), index, program) {
		json_int_t omitted = json_integer_value(json_object_get(program, "omitted"));
		if (omitted) {
			char note[40];
			snprintf(note, sizeof note, "(%lld more)", omitted);
			paint_branch(painter, depth++);
			paint_lines(painter, PAINT_DIM, slice_of_string(note));
		}
		paint_branch(painter, depth++);
		paint_program(painter, program, is_wrapping);
		is_wrapping &= !json_object_get(program, "tied");
	}
	if (outcome.len) {
		paint_branch(painter, depth);
		paint_lines(painter, PAINT_BOLD, outcome);
	}
}
