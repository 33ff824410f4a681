#include "console/feed.h"

#include "audit/search.h"
#include "common/clock.h"

#include <inttypes.h>
#include <poll.h>

#define USUAL_REACH (256 * MIB)
#define MOST_ROW_BYTES (2 * MIB)

enum { MOST_ROWS = 300, MOST_WORDS = 16, BARS = 120, PATIENCE_MS = 250, POLL_MS = 50 };

static const char *const decisions[] = { "allow", "deny", "audit", "hold" };
enum { DECISIONS = COUNT_OF(decisions) };

struct feed {
	json_t *wish;
	struct audit_query query;
	struct audit_search search;
	struct buffer haystack;

	struct buffer rows; /* each after a line break */
	size_t row_count;

	uint64_t step;
	struct bar {
		uint64_t number; /* of steps since 1970 */
		uint64_t counts[DECISIONS];
	} bars[BARS];
	uint64_t totals[DECISIONS];
};

static bool take_terms(struct feed *feed, struct error *err)
{
	size_t index;
	json_t *term;
	json_array_foreach (json_object_get(feed->wish, "terms"), index, term) {
		const char *name, *pattern;
		if (json_unpack(term, "[ss!]", &name, &pattern) != 0)
			return error_invalid(err, "a filter is a key and a pattern");
		enum audit_key key = audit_key_named(slice_of_string(name));
		if (key == AUDIT_KEYS)
			return error_invalid(err, "the log has no key %s", name);
		if (!audit_query_add(&feed->query, key, pattern, err))
			return false;
	}
	return true;
}

static bool take_wish(struct feed *feed, struct error *err)
{
	const char *until = json_string_value(json_object_get(feed->wish, "until"));
	json_int_t step = json_integer_value(json_object_get(feed->wish, "step"));
	feed->step = step > 0 ? (uint64_t)step : 1;
	if (until && !audit_time_parse(slice_of_string(until), &feed->query.until_us))
		return error_invalid(err, "%s is not a time", until);
	if (json_array_size(json_object_get(feed->wish, "words")) > MOST_WORDS)
		return error_limit(err, "a search can have at most %d words", MOST_WORDS);
	return take_terms(feed, err);
}

struct feed *feed_open(const char *log, json_t *wish, struct error *err)
{
	/* The feed filters for itself, so as to keep an eye on the time where nothing matches. */
	static const struct audit_query everything;
	struct feed *feed = calloc(1, sizeof *feed);
	if (!feed) {
		error_memory(err);
		return NULL;
	}
	feed->wish = json_incref(wish);
	feed->search.query = &everything;
	feed->haystack = buffer_with_limit(2 * AUDIT_READER_LINE_LIMIT);
	feed->rows = buffer_with_limit(2 * (MOST_ROW_BYTES + AUDIT_READER_LINE_LIMIT));
	struct audit_reader_options options = { log, true,
						json_is_true(json_object_get(wish, "whole")) ? 0
											     : USUAL_REACH };
	if (!take_wish(feed, err) || !(feed->search.reader = audit_reader_open(&options, err)))
		feed_free(MOVE(feed));
	return feed;
}

void feed_free(struct feed *feed)
{
	if (!feed)
		return;
	audit_search_free(&feed->search);
	buffer_free(&feed->haystack);
	buffer_free(&feed->rows);
	json_decref(feed->wish);
	free(feed);
}

/* The texts that people search. The path follows the host directly, as in a URL. */
static const char *make_haystack(struct feed *feed)
{
	static const enum audit_key keys[] = { AUDIT_PATH,       AUDIT_METHOD,         AUDIT_ID,
					       AUDIT_SANDBOX,    AUDIT_BINARY,         AUDIT_SCRIPT,
					       AUDIT_TOOL,       AUDIT_OPERATION_NAME, AUDIT_POLICY,
					       AUDIT_RPC_METHOD, AUDIT_REASON,         AUDIT_CODE,
					       AUDIT_ERROR,      AUDIT_CREDENTIALS };
	buffer_clear(&feed->haystack);
	buffer_add(&feed->haystack, audit_entry_text(&feed->search.entry, AUDIT_HOST));
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		buffer_add(&feed->haystack, audit_entry_text(&feed->search.entry, keys[i]));
		buffer_add_byte(&feed->haystack, '\n');
	}
	/* A NUL from the workload must not hide what follows it. */
	struct slice text = buffer_slice(&feed->haystack);
	for (uint8_t *nul; (nul = memchr(text.at, 0, text.len));
	     text = slice_after(text, (size_t)(nul - text.at)))
		*nul = '\n';
	return buffer_string(&feed->haystack);
}

static bool has_words(struct feed *feed)
{
	json_t *words = json_object_get(feed->wish, "words"), *word;
	const char *haystack = json_array_size(words) ? make_haystack(feed) : "";
	size_t index;
	json_array_foreach (words, index, word)
		if (!haystack || !json_is_string(word) || !strcasestr(haystack, json_string_value(word)))
			return false;
	return true;
}

static void count(struct feed *feed)
{
	struct audit_entry *entry = &feed->search.entry;
	if (audit_entry_is(entry, AUDIT_PHASE, "end"))
		return;
	uint64_t number = audit_entry_time_us(entry) / 1000000 / feed->step;
	struct bar *bar = &feed->bars[number % BARS];
	if (bar->number < number)
		*bar = (struct bar){ .number = number };
	for (size_t i = 0; i < DECISIONS; i++)
		if (audit_entry_is(entry, AUDIT_DECISION, decisions[i])) {
			feed->totals[i]++;
			bar->counts[i] += bar->number == number;
		}
}

static void keep_row(struct feed *feed)
{
	struct slice row = feed->search.entry.root.raw;
	while (feed->row_count == MOST_ROWS ||
	       (feed->row_count && buffer_len(&feed->rows) + row.len > MOST_ROW_BYTES)) {
		struct slice rest = slice_after(buffer_slice(&feed->rows), 1), oldest;
		slice_cut(&rest, '\n', &oldest);
		buffer_consume(&feed->rows, 1 + oldest.len);
		feed->row_count--;
	}
	buffer_add_byte(&feed->rows, '\n');
	buffer_add(&feed->rows, row);
	feed->row_count++;
}

static void add_counts(struct buffer *out, const uint64_t counts[DECISIONS])
{
	for (size_t i = 0; i < DECISIONS; i++)
		buffer_printf(out, "%" PRIu64 "%c", counts[i], i + 1 < DECISIONS ? ',' : ']');
}

static void add_news(struct feed *feed, bool is_caught_up, struct buffer *out)
{
	buffer_add_string(out, "{\"rows\":[");
	for (struct slice rest = slice_after(buffer_slice(&feed->rows), 1), row; rest.len;) {
		bool has_more = slice_cut(&rest, '\n', &row);
		buffer_add(out, row);
		buffer_add_string(out, has_more ? "," : "");
	}
	buffer_add_string(out, "],\"bars\":[");
	const char *comma = "";
	for (const struct bar *bar = feed->bars; bar < feed->bars + BARS; bar++)
		if (bar->number) {
			buffer_printf(out, "%s[%" PRIu64 ",", comma, bar->number * feed->step);
			add_counts(out, bar->counts);
			comma = ",";
		}
	buffer_add_string(out, "],\"totals\":[");
	add_counts(out, feed->totals);
	buffer_printf(out, ",\"read\":%" PRIu64 ",\"damaged\":%" PRIu64 ",\"caught_up\":%s,\"partial\":%s}",
		      feed->search.line_count, feed->search.bad_line_count, is_caught_up ? "true" : "false",
		      audit_reader_has_skipped(feed->search.reader) ? "true" : "false");
}

bool feed_read(struct feed *feed, struct buffer *out, struct error *err)
{
	uint64_t deadline_ms = clock_coarse_ms() + PATIENCE_MS;
	bool is_first = !feed->search.line_count;
	enum audit_read result;
	do {
		result = audit_search_next(&feed->search, err);
		if (result == AUDIT_READ_FAILED)
			return false;
		if (result == AUDIT_READ_LINE) {
			if (audit_query_matches(&feed->query, &feed->search.entry) && has_words(feed)) {
				count(feed);
				keep_row(feed);
			}
		} else if (feed->row_count || (is_first && feed->search.line_count)) {
			break;
		} else {
			poll(NULL, 0, POLL_MS);
		}
	} while (clock_coarse_ms() < deadline_ms);
	if (feed->rows.failed)
		return error_memory(err);
	add_news(feed, result != AUDIT_READ_LINE, out);
	buffer_clear(&feed->rows);
	feed->row_count = 0;
	return true;
}
