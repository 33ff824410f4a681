#include "audit/query.h"

#include <fnmatch.h>

bool audit_query_add(struct audit_query *query, enum audit_key key, const char *pattern, struct error *err)
{
	if (query->term_count == AUDIT_QUERY_MAX_TERMS)
		return error_limit(err, "there can be at most %d filters", AUDIT_QUERY_MAX_TERMS);
	query->terms[query->term_count++] = (struct audit_term){ key, pattern, strpbrk(pattern, "*?[") };
	return true;
}

/* Decisions and ids are never written with escapes. */
bool audit_query_may_match(const struct audit_query *query, struct slice line)
{
	bool has_missed = false;
	for (size_t i = 0; i < query->term_count; i++) {
		const struct audit_term *term = &query->terms[i];
		if (term->key != AUDIT_DECISION && term->key != AUDIT_ID)
			continue;
		if (term->is_glob || slice_find(line, slice_of_string(term->pattern), NULL))
			return true;
		has_missed = true;
	}
	return !has_missed;
}

static bool text_matches(const struct audit_term *term, struct audit_entry *entry, struct slice text)
{
	bool folds = term->key == AUDIT_HOST;
	struct slice pattern = slice_of_string(term->pattern);
	if (!text.len)
		return false;
	if (folds ? slice_equal_nocase(text, pattern) : slice_equal(text, pattern))
		return true;
	const char *string = term->is_glob ? arena_string(&entry->arena, text) : NULL;
	return string && fnmatch(term->pattern, string, folds ? FNM_CASEFOLD : 0) == 0;
}

static bool key_matches(const struct audit_term *term, struct audit_entry *entry, enum audit_key key)
{
	return text_matches(term, entry, audit_entry_text(entry, key));
}

static bool pair_matches(const struct audit_term *term, struct audit_entry *entry, struct slice first,
			 char separator, struct slice second)
{
	return strchr(term->pattern, separator) &&
	       text_matches(term, entry,
			    slice_of_string(arena_printf(&entry->arena, "%.*s%c%.*s", SLICE_ARGS(first),
							 separator, SLICE_ARGS(second))));
}

static bool label_matches(const struct audit_term *term, struct audit_entry *entry)
{
	for (struct json_view name, value = { 0 };
	     json_view_next_member(entry->values[AUDIT_LABELS], &name, &value);)
		if (pair_matches(term, entry, audit_entry_decode(entry, name), '=',
				 audit_entry_decode(entry, value)))
			return true;
	return false;
}

static bool term_matches(const struct audit_term *term, struct audit_entry *entry)
{
	switch (term->key) {
	case AUDIT_ID:
		return slice_ends_with(audit_entry_text(entry, AUDIT_ID), slice_of_string(term->pattern));
	case AUDIT_HOST:
		return key_matches(term, entry, AUDIT_HOST) || key_matches(term, entry, AUDIT_ADDRESS) ||
		       pair_matches(term, entry, audit_entry_text(entry, AUDIT_HOST), ':',
				    audit_entry_text(entry, AUDIT_PORT));
	case AUDIT_BINARY:
		return key_matches(term, entry, AUDIT_BINARY) || key_matches(term, entry, AUDIT_SCRIPT) ||
		       text_matches(term, entry, audit_entry_file_name(entry, AUDIT_BINARY)) ||
		       text_matches(term, entry, audit_entry_file_name(entry, AUDIT_SCRIPT));
	case AUDIT_LABELS:
		return label_matches(term, entry);
	default:
		return key_matches(term, entry, term->key);
	}
}

bool audit_query_matches(const struct audit_query *query, struct audit_entry *entry)
{
	_Static_assert(AUDIT_KEYS <= 64, "each key needs a bit");
	uint64_t asked = 0, matched = 0;
	for (size_t i = 0; i < query->term_count; i++) {
		const struct audit_term *term = &query->terms[i];
		uint64_t bit = UINT64_C(1) << term->key;
		asked |= bit;
		if (term_matches(term, entry))
			matched |= bit;
		else if (term->key == AUDIT_LABELS)
			return false;
	}
	if (matched != asked)
		return false;
	if (!query->since_us && !query->until_us)
		return true;
	uint64_t time_us = audit_entry_time_us(entry);
	return time_us >= query->since_us && (!query->until_us || time_us < query->until_us);
}
