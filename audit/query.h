/* Which records are wanted. Terms for one key, labels aside, are alternatives; the rest must all hold. */
#pragma once

#include "audit/entry.h"

enum { AUDIT_QUERY_MAX_TERMS = 64 };

/* Zeroed, it takes every record. */
struct audit_query {
	struct audit_term {
		enum audit_key key;
		const char *pattern;
		bool is_glob;
	} terms[AUDIT_QUERY_MAX_TERMS];
	size_t term_count;
	uint64_t since_us, until_us; /* until_us is left out, and 0 is no limit */
};

/* `pattern` is borrowed, and may be a shell glob. For AUDIT_HOST it may also match HOST:PORT or the address;
 * for AUDIT_BINARY the script, or the last part of either; for AUDIT_LABELS it is NAME=VALUE; for AUDIT_ID it
 * is no glob, but an id or its end. */
MUST_CHECK bool audit_query_add(struct audit_query *query, enum audit_key key, const char *pattern,
				struct error *err);

/* False only if the line's record cannot match. It is much quicker than parsing. */
bool audit_query_may_match(const struct audit_query *query, struct slice line);

bool audit_query_matches(const struct audit_query *query, struct audit_entry *entry);
