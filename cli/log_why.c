#include "audit/display.h"
#include "audit/lineage_display.h"
#include "cli/commands.h"
#include "cli/log_lineage.h"
#include "cli/log_options.h"
#include "review/why.h"

#include <ctype.h>

/* Gives the decision's last record: a long stream's second one tells all that its first did. */
static bool find(const struct log_options *options, struct buffer *found, struct error *err)
{
	AUTO(audit_search_free)
	struct audit_search search = { .reader = log_open(options, 0, err), .query = &options->query };
	if (!search.reader)
		return false;
	AUTO(buffer_free) struct buffer first_id = buffer_with_limit(AUDIT_READER_LINE_LIMIT);
	enum audit_read result;
	while ((result = audit_search_next(&search, err)) == AUDIT_READ_LINE) {
		struct slice id = audit_entry_text(&search.entry, AUDIT_ID);
		if (!buffer_len(&first_id))
			buffer_add(&first_id, id);
		if (!slice_equal(id, buffer_slice(&first_id)))
			return error_invalid(err, "more than one id ends in %s: %.*s and %.*s", options->id,
					     SLICE_ARGS(buffer_slice(&first_id)), SLICE_ARGS(id));
		buffer_clear(found);
		buffer_add(found, search.entry.root.raw);
	}
	return result != AUDIT_READ_FAILED &&
	       (buffer_len(&first_id) ||
		error_invalid(err, "there is no decision %s in %s", options->id,
			      options->path ? options->path : "the default log; name another with --log"));
}

static json_t *find_lineage(const struct log_options *options, struct audit_entry *entry)
{
	char id[64];
	struct error err;
	if (!slice_to_string(audit_entry_text(entry, AUDIT_LINEAGE), id, sizeof id) || !*id)
		return NULL;
	json_t *lineage = why_find(options->daemon, options->path, id, &err);
	if (!lineage)
		report("what led to this cannot be shown: %s", err.cause);
	return lineage;
}

static void draw_lineage(struct painter *painter, struct audit_entry *entry, const json_t *lineage)
{
	AUTO(buffer_free) struct buffer outcome = buffer_with_limit(painter->out->limit);
	buffer_printf(&outcome, "%.*s ", SLICE_ARGS(audit_entry_text(entry, AUDIT_DECISION)));
	display_target(&(struct painter){ .out = &outcome }, entry);
	paint_end_line(painter);
	lineage_display(painter, lineage, buffer_slice(&outcome));
}

static bool explain(struct log_options *options, struct error *err)
{
	AUTO(freep) char *id = strdup(options->id);
	if (!id)
		return error_memory(err);
	for (char *letter = id; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
	AUTO(buffer_free) struct buffer line = buffer_with_limit(2 * AUDIT_READER_LINE_LIMIT);
	AUTO(audit_entry_free) struct audit_entry entry = { 0 };
	if (!audit_query_add(&options->query, AUDIT_ID, id, err) || !find(options, &line, err))
		return false;
	if (!audit_entry_parse(&entry, buffer_slice(&line)))
		return error_memory(err);
	AUTO(log_output_close) struct log_output output = { 0 };
	log_output_open(&output, options);
	json_auto_t *lineage = find_lineage(options, &entry);
	if (options->format == LOG_JSON) {
		log_add_with_lineage(&output.buffer, &entry, lineage, true);
		buffer_add_byte(&output.buffer, '\n');
	} else {
		display_in_full(&output.painter, &entry);
		if (lineage)
			draw_lineage(&output.painter, &entry, lineage);
	}
	return log_output_flush(&output, err);
}

int command_why(int argc, char **argv)
{
	struct log_options options;
	int status = log_options_parse(&options, LOG_WHY, argc, argv);
	if (status >= 0)
		return status;
	if (!options.id || strlen(options.id) < DISPLAY_ID_LEN) {
		report("give a decision's id, or at least its last %d characters", DISPLAY_ID_LEN);
		return EXIT_USAGE;
	}
	struct error err;
	return log_exit_status(explain(&options, &err), &err);
}
