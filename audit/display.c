#include "audit/display.h"

#include "common/units.h"

#include <time.h>

/* From this width a row has room for its milliseconds, duration and sizes. */
enum { WIDE_TERMINAL = 120, USUAL_NAME = 12, LONGEST_REASON = 600, KEY_WIDTH = 16 };

static enum paint_colour decision_colour(const struct audit_entry *entry)
{
	if (audit_entry_is(entry, AUDIT_DECISION, "allow"))
		return PAINT_GREEN;
	if (audit_entry_is(entry, AUDIT_DECISION, "deny"))
		return PAINT_RED;
	return audit_entry_is(entry, AUDIT_DECISION, "audit") ? PAINT_YELLOW : PAINT_CYAN;
}

static void paint_string(struct painter *painter, enum paint_colour colour, const char *text)
{
	paint(painter, colour, slice_of_string(text));
}

static void paint_time(struct display *display, struct painter *painter, struct audit_entry *entry,
		       bool is_wide)
{
	uint64_t time_us = audit_entry_time_us(entry);
	struct tm parts;
	localtime_r(&(time_t){ (time_t)(time_us / 1000000) }, &parts);
	char day[sizeof display->day], clock[sizeof "00:00:00.000"];
	strftime(day, sizeof day, "%a %F %Z", &parts);
	if (strcmp(day, display->day) != 0) {
		memcpy(display->day, day, sizeof day);
		paint_string(painter, PAINT_BOLD, day);
		paint_end_line(painter);
	}
	size_t len = strftime(clock, sizeof clock, "%T", &parts);
	if (is_wide) {
		clock[len++] = '.';
		for (uint64_t worth = 100000; worth >= 1000; worth /= 10)
			clock[len++] = (char)('0' + time_us / worth % 10);
	}
	paint_left(painter, PAINT_DIM, slice_of(clock, len), len);
}

/* A listing cannot look ahead, so its columns widen as it goes. */
static void paint_growing(struct painter *painter, enum paint_colour colour, struct slice text, size_t *width,
			  size_t most)
{
	*width = size_min(most, size_max(size_max(*width, USUAL_NAME), text.len));
	paint_left(painter, colour, text.len ? text : SLICE("-"), *width);
}

static void paint_size(struct painter *painter, const struct audit_entry *entry, enum audit_key key)
{
	struct units_text size = units_format_size(audit_entry_number(entry, key));
	paint_right(painter, PAINT_DIM, audit_entry_has(entry, key) ? size.text : "-", 4);
}

static void paint_outcome(struct painter *painter, struct audit_entry *entry, bool is_wide)
{
	bool is_trouble =
		audit_entry_has(entry, AUDIT_ERROR) || audit_entry_number(entry, AUDIT_STATUS) >= 500;
	struct slice status = audit_entry_text(entry, AUDIT_STATUS);
	paint_left(painter, is_trouble ? PAINT_MAGENTA : PAINT_PLAIN, status.len ? status : SLICE("  -"), 3);
	if (!is_wide)
		return;
	struct units_text duration = units_format_duration(audit_entry_duration_us(entry));
	paint_right(painter, PAINT_DIM, duration.text, 6);
	paint_size(painter, entry, AUDIT_BYTES_SENT);
	paint_size(painter, entry, AUDIT_BYTES_RECEIVED);
}

static void paint_word(struct painter *painter, enum paint_colour colour, struct slice word)
{
	if (!word.len)
		return;
	paint(painter, PAINT_PLAIN, SLICE(" "));
	paint(painter, colour, word);
}

void display_target(struct painter *painter, struct audit_entry *entry)
{
	static const enum audit_key calls[] = { AUDIT_RPC_METHOD, AUDIT_TOOL, AUDIT_OPERATION_TYPE,
						AUDIT_OPERATION_NAME };
	bool is_request = audit_entry_has(entry, AUDIT_METHOD);
	paint_within(painter, PAINT_PLAIN, audit_entry_text(entry, is_request ? AUDIT_METHOD : AUDIT_LAYER),
		     16);
	struct slice host = audit_entry_text(entry, AUDIT_HOST);
	uint64_t port = audit_entry_number(entry, AUDIT_PORT);
	bool shows_port = port && (port != 443 || !is_request);
	if (shows_port && slice_has_byte(host, ':'))
		host = slice_of_string(arena_printf(&entry->arena, "[%.*s]", SLICE_ARGS(host)));
	paint_word(painter, PAINT_BOLD, host);
	if (shows_port) {
		paint(painter, PAINT_PLAIN, SLICE(":"));
		paint(painter, PAINT_PLAIN, audit_entry_text(entry, AUDIT_PORT));
	}
	paint(painter, PAINT_PLAIN, audit_entry_text(entry, AUDIT_PATH));
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		paint_word(painter, PAINT_CYAN, audit_entry_text(entry, calls[i]));
}

static void paint_cause(struct painter *painter, size_t indent, enum paint_colour colour, struct slice label,
			struct slice cause)
{
	if (!cause.len)
		return;
	paint_move_to(painter, indent);
	if (label.len) {
		paint_within(painter, colour, label, 32);
		paint(painter, colour, SLICE(": "));
	}
	paint_folded(painter, PAINT_PLAIN, slice_first(cause, LONGEST_REASON));
	paint_end_line(painter);
}

void display_row(struct display *display, struct painter *painter, struct audit_entry *entry)
{
	bool is_wide = !painter->width || painter->width >= WIDE_TERMINAL;
	paint_time(display, painter, entry, is_wide);
	size_t indent = painter->column;
	struct slice id = audit_entry_text(entry, AUDIT_ID);
	paint_left(painter, PAINT_DIM, slice_after(id, id.len - size_min(id.len, DISPLAY_ID_LEN)),
		   DISPLAY_ID_LEN);
	enum paint_colour colour = decision_colour(entry);
	paint_left(painter, colour, audit_entry_text(entry, AUDIT_DECISION), 5);
	paint_growing(painter, PAINT_CYAN, audit_entry_text(entry, AUDIT_SANDBOX), &display->sandbox_width,
		      is_wide ? 24 : 12);
	paint_growing(painter, PAINT_PLAIN, audit_entry_file_name(entry, AUDIT_BINARY),
		      &display->program_width, is_wide ? 16 : 8);
	paint_outcome(painter, entry, is_wide);
	if (audit_entry_has(entry, AUDIT_PHASE))
		paint_string(painter, PAINT_DIM,
			     audit_entry_is(entry, AUDIT_PHASE, "open") ? "(open) " : "(end) ");
	if (audit_entry_has(entry, AUDIT_FINDING))
		paint_string(painter, PAINT_RED, "FINDING ");
	display_target(painter, entry);
	for (struct json_view name = { 0 }; json_view_next(entry->values[AUDIT_CREDENTIALS], &name);) {
		paint(painter, PAINT_YELLOW, SLICE(" +"));
		paint(painter, PAINT_YELLOW, audit_entry_decode(entry, name));
	}
	paint_end_line(painter);
	if (colour != PAINT_GREEN)
		paint_cause(painter, indent, colour, audit_entry_text(entry, AUDIT_CODE),
			    audit_entry_text(entry, AUDIT_REASON));
	paint_cause(painter, indent, PAINT_MAGENTA, SLICE("error"), audit_entry_text(entry, AUDIT_ERROR));
}

/* Each item of a list, and each member of an object, has a line. */
static void paint_value(struct painter *painter, struct audit_entry *entry, struct json_view value)
{
	struct json_view name = { 0 }, item = { 0 };
	while (json_view_next(value, &item) || json_view_next_member(value, &name, &item)) {
		paint_move_to(painter, KEY_WIDTH);
		if (json_view_kind(value) == JSON_VIEW_OBJECT) {
			paint_within(painter, PAINT_PLAIN, audit_entry_decode(entry, name), 40);
			paint(painter, PAINT_DIM, SLICE("="));
		}
		paint_folded(painter, PAINT_PLAIN, audit_entry_decode(entry, item));
		paint_end_line(painter);
	}
	if (item.raw.len)
		return;
	paint_folded(painter, PAINT_PLAIN, audit_entry_decode(entry, value));
	paint_end_line(painter);
}

void display_in_full(struct painter *painter, struct audit_entry *entry)
{
	paint(painter, decision_colour(entry), audit_entry_text(entry, AUDIT_DECISION));
	paint(painter, PAINT_PLAIN, SLICE("  "));
	display_target(painter, entry);
	paint_end_line(painter);
	if (audit_entry_has(entry, AUDIT_REASON)) {
		paint_folded(painter, PAINT_BOLD, audit_entry_text(entry, AUDIT_REASON));
		paint_end_line(painter);
	}
	paint_end_line(painter);
	for (struct json_view name, value = { 0 }; json_view_next_member(entry->root, &name, &value);) {
		struct slice text = audit_entry_decode(entry, name);
		enum audit_key key = audit_key_named(text);
		if (key == AUDIT_REASON || key == AUDIT_VERSION || key == AUDIT_CHAIN)
			continue;
		paint_left(painter, PAINT_DIM, text, KEY_WIDTH - 1);
		paint_value(painter, entry, value);
	}
}
