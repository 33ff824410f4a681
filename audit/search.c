#include "audit/search.h"

enum audit_read audit_search_next(struct audit_search *search, struct error *err)
{
	enum audit_read result;
	while ((result = audit_reader_next(search->reader, &search->line, err)) == AUDIT_READ_LINE) {
		struct slice text = slice_trim(search->line.text);
		if (!text.len)
			continue;
		search->line_count++;
		/* A torn line is noticed whatever the query. */
		if (slice_ends_with(text, SLICE("}")) && !audit_query_may_match(search->query, text))
			continue;
		if (audit_entry_parse(&search->entry, text)) {
			if (audit_query_matches(search->query, &search->entry))
				break;
			continue;
		}
		search->bad_line_count++;
		if (search->on_bad_line)
			search->on_bad_line(search);
	}
	return result;
}

void audit_search_free(struct audit_search *search)
{
	audit_reader_free(MOVE(search->reader));
	audit_entry_free(&search->entry);
}
