/* The records of a log that match a query. */
#pragma once

#include "audit/query.h"
#include "audit/reader.h"

struct audit_search {
	struct audit_reader *reader; /* owned */
	const struct audit_query *query;
	/* Told of each line that is no record; may be NULL. */
	void (*on_bad_line)(const struct audit_search *search);

	struct audit_line line;
	struct audit_entry entry;
	uint64_t line_count, bad_line_count; /* blank lines aside */
};

/* AUDIT_READ_LINE: `line` and `entry` are the next match. */
MUST_CHECK enum audit_read audit_search_next(struct audit_search *search, struct error *err);
void audit_search_free(struct audit_search *search);
