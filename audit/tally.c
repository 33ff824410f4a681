#include "audit/tally.h"

#include "audit/display.h"
#include "common/text.h"
#include "common/units.h"

#include <inttypes.h>

/* Past this, a stream counts only when it ends. */
#define OPEN_BYTES_LIMIT (32 * MIB)

static const struct section {
	const char *key, *heading;
} sections[TALLY_SECTIONS] = {
	{ "hosts", "HOST" }, { "programs", "PROGRAM" }, { "sandboxes", "SANDBOX" }, { "denials", "DENIAL" }
};

struct open_stream {
	struct slice id, line;
};

static void add_rank(struct rank *total, const struct rank *part)
{
	total->count += part->count;
	total->denied += part->denied;
	total->failed += part->failed;
	total->bytes_sent += part->bytes_sent;
	total->bytes_received += part->bytes_received;
}

static bool count_under(struct tally *tally, enum tally_section section, struct slice name,
			const struct rank *one)
{
	struct rank *rank = ranking_get(&tally->sections[section], name.len ? name : SLICE("-"));
	if (rank)
		add_rank(rank, one);
	return rank;
}

static bool count_denial(struct tally *tally, struct audit_entry *entry, const struct rank *one)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(16 * KIB);
	struct painter painter = { .out = &text, .width = 200 };
	if (audit_entry_has(entry, AUDIT_CODE)) {
		paint(&painter, PAINT_PLAIN, audit_entry_text(entry, AUDIT_CODE));
		paint(&painter, PAINT_PLAIN, SLICE(": "));
	}
	if (audit_entry_has(entry, AUDIT_BINARY)) {
		paint(&painter, PAINT_PLAIN, audit_entry_file_name(entry, AUDIT_BINARY));
		paint(&painter, PAINT_PLAIN, SLICE(" -> "));
	}
	display_target(&painter, entry);
	return count_under(tally, TALLY_DENIALS, buffer_slice(&text), one);
}

/* Times in a log are in UTC and of one length, so they sort as text. */
static void note_time(struct tally *tally, struct slice text)
{
	char time[sizeof tally->first_time];
	if (!text.len || !slice_to_string(text, time, sizeof time))
		return;
	if (!*tally->first_time || strcmp(time, tally->first_time) < 0)
		memcpy(tally->first_time, time, sizeof time);
	if (strcmp(time, tally->last_time) > 0)
		memcpy(tally->last_time, time, sizeof time);
}

static bool count(struct tally *tally, struct audit_entry *entry)
{
	struct rank one = {
		.count = 1,
		.denied = audit_entry_is(entry, AUDIT_DECISION, "deny"),
		.failed = audit_entry_has(entry, AUDIT_ERROR),
		.bytes_sent = audit_entry_number(entry, AUDIT_BYTES_SENT),
		.bytes_received = audit_entry_number(entry, AUDIT_BYTES_RECEIVED),
	};
	add_rank(&tally->all, &one);
	tally->allowed += audit_entry_is(entry, AUDIT_DECISION, "allow");
	tally->audited += audit_entry_is(entry, AUDIT_DECISION, "audit");
	tally->held += audit_entry_is(entry, AUDIT_DECISION, "hold");
	note_time(tally, audit_entry_text(entry, AUDIT_TIME));
	return count_under(tally, TALLY_HOSTS, audit_entry_text(entry, AUDIT_HOST), &one) &&
	       count_under(tally, TALLY_PROGRAMS, audit_entry_text(entry, AUDIT_BINARY), &one) &&
	       count_under(tally, TALLY_SANDBOXES, audit_entry_text(entry, AUDIT_SANDBOX), &one) &&
	       (!one.denied || count_denial(tally, entry, &one));
}

static void forget_stream(struct tally *tally, struct slice id)
{
	struct open_stream *stream = table_get(&tally->open_streams, id);
	if (!stream)
		return;
	table_remove(&tally->open_streams, id);
	tally->open_bytes -= stream->line.len;
	free(stream);
}

static bool remember_stream(struct tally *tally, struct slice id, struct slice line)
{
	if (tally->open_bytes > OPEN_BYTES_LIMIT)
		return true;
	struct open_stream *stream = malloc(sizeof *stream + line.len);
	if (!stream)
		return false;
	stream->line = slice_of(memcpy(stream + 1, line.at, line.len), line.len);
	stream->id = slice_of(stream->line.at + (id.at - line.at), id.len);
	tally->open_bytes += line.len;
	if (table_put(&tally->open_streams, stream->id, stream))
		return true;
	free(stream);
	return false;
}

bool tally_add(struct tally *tally, struct audit_entry *entry)
{
	struct slice id = entry->values[AUDIT_ID].raw;
	if (!id.len || !audit_entry_has(entry, AUDIT_PHASE))
		return count(tally, entry);
	forget_stream(tally, id);
	return audit_entry_is(entry, AUDIT_PHASE, "open") ? remember_stream(tally, id, entry->root.raw)
							  : count(tally, entry);
}

bool tally_finish(struct tally *tally)
{
	AUTO(audit_entry_free) struct audit_entry entry = { 0 };
	size_t cursor = 0;
	for (const struct open_stream *stream; (stream = table_next(&tally->open_streams, &cursor));)
		if (!audit_entry_parse(&entry, stream->line) || !count(tally, &entry))
			return false;
	for (size_t i = 0; i < TALLY_SECTIONS; i++)
		ranking_sort(&tally->sections[i]);
	return true;
}

void tally_free(struct tally *tally)
{
	size_t cursor = 0;
	for (struct open_stream *stream; (stream = table_next(&tally->open_streams, &cursor));)
		free(stream);
	table_free(&tally->open_streams);
	for (size_t i = 0; i < TALLY_SECTIONS; i++)
		ranking_free(&tally->sections[i]);
}

static void paint_count(struct painter *painter, enum paint_colour colour, uint64_t count, size_t width)
{
	uint8_t digits[UINT_DIGITS];
	struct slice text = slice_of_uint(count, digits);
	paint_move_to(painter, painter->column + width - size_min(width, text.len));
	paint_left(painter, count ? colour : PAINT_DIM, text, text.len);
}

static void paint_totals(const struct tally *tally, struct painter *painter)
{
	const struct {
		uint64_t count;
		const char *word;
		enum paint_colour colour;
	} totals[] = {
		{ tally->allowed, "allowed", PAINT_GREEN },
		{ tally->all.denied, "denied", PAINT_RED },
		{ tally->audited, "audited", PAINT_YELLOW },
		{ tally->held, "held", PAINT_CYAN },
		{ tally->all.failed, "failed upstream", PAINT_MAGENTA },
	};
	paint_count(painter, PAINT_BOLD, tally->all.count, 0);
	paint(painter, PAINT_BOLD, tally->all.count == 1 ? SLICE("decision") : SLICE("decisions"));
	const char *separator = ": ";
	for (size_t i = 0; i < COUNT_OF(totals); i++) {
		if (!totals[i].count)
			continue;
		paint(painter, PAINT_PLAIN, slice_of_string(separator));
		paint_count(painter, totals[i].colour, totals[i].count, 0);
		paint(painter, PAINT_PLAIN, slice_of_string(totals[i].word));
		separator = ", ";
	}
	paint_end_line(painter);
	if (!*tally->first_time)
		return;
	paint(painter, PAINT_DIM, slice_of_string(tally->first_time));
	paint(painter, PAINT_DIM, SLICE(" to "));
	paint(painter, PAINT_DIM, slice_of_string(tally->last_time));
	paint_end_line(painter);
}

static void paint_rank(struct painter *painter, const struct rank *rank, bool in_full)
{
	paint_count(painter, in_full ? PAINT_PLAIN : PAINT_RED, rank->count, 8);
	if (in_full) {
		struct units_text sent = units_format_size(rank->bytes_sent);
		struct units_text received = units_format_size(rank->bytes_received);
		paint_count(painter, PAINT_RED, rank->denied, 8);
		paint_count(painter, PAINT_MAGENTA, rank->failed, 7);
		paint_right(painter, PAINT_PLAIN, sent.text, 5);
		paint_right(painter, PAINT_PLAIN, received.text, 8);
	}
	paint(painter, PAINT_PLAIN, SLICE(" "));
	paint(painter, PAINT_PLAIN, rank->name);
	paint_end_line(painter);
}

void tally_paint(const struct tally *tally, struct painter *painter, size_t top)
{
	paint_totals(tally, painter);
	for (size_t section = 0; section < TALLY_SECTIONS; section++) {
		const struct ranking *ranking = &tally->sections[section];
		if (!ranking->count)
			continue;
		bool in_full = section != TALLY_DENIALS;
		paint_end_line(painter);
		paint(painter, PAINT_BOLD,
		      in_full ? SLICE("   COUNT   DENIED  FAILED  SENT RECEIVED  ") : SLICE("   COUNT  "));
		paint(painter, PAINT_BOLD, slice_of_string(sections[section].heading));
		paint_end_line(painter);
		for (size_t i = 0; i < size_min(top, ranking->count); i++)
			paint_rank(painter, ranking->ranks[i], in_full);
		if (ranking->has_forgotten)
			buffer_printf(painter->out, "%10sand too many more to track; counts may be low\n",
				      "");
		else if (ranking->count > top)
			buffer_printf(painter->out, "%10sand %zu more\n", "", ranking->count - top);
	}
}

static void write_counts(struct buffer *out, const struct rank *rank)
{
	buffer_printf(out,
		      "\"count\":%" PRIu64 ",\"denied\":%" PRIu64 ",\"failed\":%" PRIu64
		      ",\"bytes_sent\":%" PRIu64 ",\"bytes_received\":%" PRIu64,
		      rank->count, rank->denied, rank->failed, rank->bytes_sent, rank->bytes_received);
}

void tally_write_json(const struct tally *tally, struct buffer *out, size_t top)
{
	buffer_add_byte(out, '{');
	write_counts(out, &tally->all);
	buffer_printf(out, ",\"allowed\":%" PRIu64 ",\"audited\":%" PRIu64 ",\"held\":%" PRIu64,
		      tally->allowed, tally->audited, tally->held);
	if (*tally->first_time) {
		buffer_add(out, SLICE(",\"first_time\":"));
		text_add_json(out, slice_of_string(tally->first_time));
		buffer_add(out, SLICE(",\"last_time\":"));
		text_add_json(out, slice_of_string(tally->last_time));
	}
	bool is_exact = true;
	for (size_t section = 0; section < TALLY_SECTIONS; section++) {
		const struct ranking *ranking = &tally->sections[section];
		is_exact = is_exact && !ranking->has_forgotten;
		buffer_printf(out, ",\"%s\":[", sections[section].key);
		for (size_t i = 0; i < size_min(top, ranking->count); i++) {
			buffer_add_string(out, i ? ",{\"name\":" : "{\"name\":");
			text_add_json(out, ranking->ranks[i]->name);
			buffer_add_byte(out, ',');
			write_counts(out, ranking->ranks[i]);
			buffer_add_byte(out, '}');
		}
		buffer_add_byte(out, ']');
	}
	buffer_printf(out, ",\"exact\":%s}\n", is_exact ? "true" : "false");
}
