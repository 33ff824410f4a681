#include "audit/display.h"
#include "audit/lineage_store.h"
#include "audit/ocsf.h"
#include "audit/tally.h"
#include "cli/commands.h"
#include "cli/log_lineage.h"
#include "cli/log_options.h"

#include <poll.h>

#define FLUSH_SIZE (64 * KIB)
#define FIRST_WINDOW (256 * KIB)

enum { FOLLOW_PAUSE_MS = 50, WINDOW_GROWTH = 16 };

struct listing {
	const struct log_options *options;
	struct audit_search search;
	struct log_output output;
	struct display display;
	struct lineage_shelf lineages;
	bool has_missed_lineage;
};

/* Makes the entry point into *line. */
static bool add_lineage(struct listing *listing, struct audit_entry *entry, struct buffer *line)
{
	struct error err;
	json_auto_t *lineage = lineage_shelf_find_beside(&listing->lineages, listing->options->path,
							 audit_entry_text(entry, AUDIT_LINEAGE), &err);
	if (!lineage && !listing->has_missed_lineage)
		report("some records lack their lineage: %s", err.cause);
	listing->has_missed_lineage |= !lineage;
	log_add_with_lineage(line, entry, lineage, listing->options->adds_model_text);
	return audit_entry_parse(entry, buffer_slice(line));
}

static bool show(struct listing *listing, struct audit_entry *entry, struct error *err)
{
	struct buffer *out = &listing->output.buffer;
	AUTO(buffer_free) struct buffer line = buffer_with_limit(4 * AUDIT_READER_LINE_LIMIT);
	if (listing->options->adds_lineage && audit_entry_has(entry, AUDIT_LINEAGE) &&
	    !add_lineage(listing, entry, &line))
		return error_memory(err);
	if (listing->options->format == LOG_TEXT) {
		display_row(&listing->display, &listing->output.painter, entry);
	} else if (listing->options->format == LOG_OCSF) {
		ocsf_write(out, entry);
	} else {
		buffer_add(out, entry->root.raw);
		buffer_add_byte(out, '\n');
	}
	return buffer_len(out) < FLUSH_SIZE || log_output_flush(&listing->output, err);
}

static bool start_search(struct listing *listing, uint64_t last_bytes, struct error *err)
{
	audit_search_free(&listing->search);
	listing->search = (struct audit_search){
		.reader = log_open(listing->options, last_bytes, err),
		.query = &listing->options->query,
		.on_bad_line = log_note_bad_line,
	};
	return listing->search.reader;
}

/* Counts the matches that there are now, and keeps the lines of the last ones. */
static bool keep_last(struct listing *listing, struct buffer *kept, uint64_t *count, struct error *err)
{
	buffer_clear(kept);
	*count = 0;
	enum audit_read result;
	while ((result = audit_search_next(&listing->search, err)) == AUDIT_READ_LINE) {
		buffer_add(kept, listing->search.entry.root.raw);
		if (!buffer_add_byte(kept, '\n'))
			return error_memory(err);
		struct slice lines = buffer_slice(kept), oldest;
		if (++*count > listing->options->last && slice_cut(&lines, '\n', &oldest))
			buffer_consume(kept, oldest.len + 1);
	}
	return result != AUDIT_READ_FAILED;
}

/* Looks at more and more of the log's end, until that holds enough matches. */
static bool show_last(struct listing *listing, struct error *err)
{
	AUTO(buffer_free) struct buffer kept = buffer_with_limit(1024 * MIB);
	for (uint64_t window = FIRST_WINDOW, count;; window *= WINDOW_GROWTH) {
		if (!start_search(listing, window, err) || !keep_last(listing, &kept, &count, err))
			return false;
		if (count >= listing->options->last || !audit_reader_has_skipped(listing->search.reader))
			break;
	}
	struct audit_entry *entry = &listing->search.entry;
	for (struct slice lines = buffer_slice(&kept), line; slice_cut(&lines, '\n', &line);)
		if (audit_entry_parse(entry, line) && !show(listing, entry, err))
			return false;
	return true;
}

/* False once whoever read our output has gone. */
static bool pause_following(void)
{
	return poll(&(struct pollfd){ STDOUT_FILENO, 0, 0 }, 1, FOLLOW_PAUSE_MS) <= 0;
}

static bool list(struct listing *listing, struct error *err)
{
	if (!(listing->options->last == LOG_ALL ? start_search(listing, 0, err) : show_last(listing, err)))
		return false;
	for (;;) {
		enum audit_read result = audit_search_next(&listing->search, err);
		bool is_shown = result == AUDIT_READ_LINE ? show(listing, &listing->search.entry, err)
							  : log_output_flush(&listing->output, err);
		if (!is_shown || result == AUDIT_READ_FAILED)
			return false;
		if (result == AUDIT_READ_END || (result == AUDIT_READ_WAIT && !pause_following()))
			return true;
	}
}

static bool sum_up(struct listing *listing, struct error *err)
{
	AUTO(tally_free) struct tally tally = { 0 };
	if (!start_search(listing, 0, err))
		return false;
	enum audit_read result;
	while ((result = audit_search_next(&listing->search, err)) == AUDIT_READ_LINE)
		if (!tally_add(&tally, &listing->search.entry))
			return error_memory(err);
	if (result == AUDIT_READ_FAILED)
		return false;
	if (!tally_finish(&tally))
		return error_memory(err);
	if (listing->options->format == LOG_TEXT)
		tally_paint(&tally, &listing->output.painter, listing->options->top);
	else
		tally_write_json(&tally, &listing->output.buffer, listing->options->top);
	return log_output_flush(&listing->output, err);
}

int command_log(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "verify") == 0)
		return command_log_verify(argc - 1, argv + 1);
	struct log_options options;
	int status = log_options_parse(&options, LOG_LIST, argc, argv);
	if (status >= 0)
		return status;
	struct error err;
	struct listing listing = { .options = &options };
	log_output_open(&listing.output, &options);
	bool has_worked = options.sums_up ? sum_up(&listing, &err) : list(&listing, &err);
	if (has_worked && listing.search.line_count > 1 &&
	    listing.search.bad_line_count == listing.search.line_count)
		has_worked = error_invalid(
			&err, "no line is a record: this is not a decision log, or it is compressed");
	audit_search_free(&listing.search);
	lineage_shelf_free(&listing.lineages);
	log_output_close(&listing.output);
	return log_exit_status(has_worked, &err);
}
