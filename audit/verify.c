#include "audit/verify.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

struct walk {
	struct verification *result;
	struct chain_digest digest;
	bool has_met_anchor;

	/* The batch so far. */
	char file[PATH_MAX];
	uint64_t first_line, last_line, line_count;
	bool may_be_cut;
};

PRINTF(2) static void fault(struct walk *walk, const char *format, ...)
{
	char description[2 * PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(description, sizeof description, format, arguments);
	va_end(arguments);
	walk->result->fault_count++;
	walk->result->on_fault(walk->result, description);
}

static void fault_in_batch(struct walk *walk, const char *what)
{
	if (walk->line_count == 1)
		fault(walk, "%s:%" PRIu64 ": %s", walk->file, walk->first_line, what);
	else
		fault(walk, "%s:%" PRIu64 "-%" PRIu64 ": %s", walk->file, walk->first_line, walk->last_line,
		      what);
}

static void end_batch(struct walk *walk, const struct audit_line *line, const struct chain_seal *seal)
{
	struct verification *result = walk->result;
	chain_digest_add(&walk->digest, slice_first(line->text, seal->covered_len));
	struct chain_hash hash = chain_digest_finish(&walk->digest);
	bool follows = chain_hash_equal(&seal->previous, &result->head);
	if (!follows && !result->batch_count && line->file_number > 1)
		follows = result->has_lost_beginning = true;
	if (!chain_hash_equal(&hash, &seal->hash))
		fault_in_batch(walk, "a line was edited, added, removed or moved here");
	else if (!follows)
		fault_in_batch(walk, "what was written before this is missing, or out of order");
	if (slice_equal(chain_hash_slice(&hash), slice_of_string(result->anchor)))
		walk->has_met_anchor = true;
	result->head = seal->hash;
	result->batch_count++;
	result->record_count += walk->line_count;
	walk->line_count = 0;
}

static void take_line(struct walk *walk, const struct audit_line *line)
{
	if (!walk->line_count++) {
		walk->first_line = line->number;
		if (strcmp(walk->file, line->file) != 0)
			snprintf(walk->file, sizeof walk->file, "%s", line->file);
	}
	walk->last_line = line->number;
	walk->may_be_cut = chain_may_be_cut_at(line->end_offset);
	/* The next writer drops a line that was cut just before its end. */
	struct chain_seal seal;
	if (chain_read_seal(line->text, &seal) && (line->is_ended || !walk->may_be_cut)) {
		end_batch(walk, line, &seal);
		return;
	}
	chain_digest_add(&walk->digest, line->text);
	chain_digest_add(&walk->digest, SLICE("\n"));
}

bool verify_log(struct audit_reader *reader, struct verification *verification, struct error *err)
{
	struct walk walk = { .result = verification };
	chain_digest_begin(&walk.digest);
	verification->head = chain_start();
	struct audit_line line;
	enum audit_read result;
	while ((result = audit_reader_next(reader, &line, err)) == AUDIT_READ_LINE)
		take_line(&walk, &line);
	if (result == AUDIT_READ_FAILED)
		return false;
	if (walk.may_be_cut)
		verification->unsealed_count = walk.line_count;
	else if (walk.line_count)
		fault_in_batch(&walk, "not sealed: the end of the log was edited, added to or removed");
	if (verification->anchor && !walk.has_met_anchor)
		fault(&walk,
		      "no batch has the hash %s: the log was cut short or rewritten, or retention has "
		      "removed it",
		      verification->anchor);
	return true;
}
