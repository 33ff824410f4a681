#include "conf/apt_sources.h"

#include "common/file.h"
#include "conf/yaml.h"

#include <glob.h>
#include <limits.h>

/* Both kinds of file are read as lines of words: see sources.list(5). */
static const char pattern[] = "/etc/apt/sources.list{,.d/*.list,.d/*.sources}";

static bool is_space(uint8_t byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r';
}

/* Empty at the end of the line, and at a comment. */
static struct slice next_word(struct slice *line)
{
	while (line->len && is_space(line->at[0]))
		*line = slice_after(*line, 1);
	size_t len = 0;
	while (len < line->len && !is_space(line->at[len]) && line->at[len] != '#')
		len++;
	struct slice word = slice_first(*line, len);
	*line = slice_after(*line, len);
	return word;
}

static void add_url(struct buffer *urls, struct slice url)
{
	if (!slice_starts_with(url, SLICE("http://")) && !slice_starts_with(url, SLICE("https://")))
		return;
	for (struct slice rest = buffer_slice(urls), known; slice_cut(&rest, '\n', &known);)
		if (slice_equal(known, url))
			return;
	buffer_add(urls, url);
	buffer_add_byte(urls, '\n');
}

/* A file that cannot be read is empty, as it is to APT. */
static struct slice read_text(const char *path, struct buffer *file)
{
	struct error ignored;
	struct slice text = file_read(path, file, &ignored) ? buffer_slice(file) : SLICE_EMPTY;
	slice_skip(&text, SLICE("\xEF\xBB\xBF"));
	return text;
}

static void add_mirror_list(struct buffer *urls, struct slice name)
{
	AUTO(buffer_free) struct buffer file = buffer_with_limit(CONF_MAX_TEXT);
	char path[PATH_MAX];
	if (!slice_to_string(name, path, sizeof path))
		return;
	for (struct slice text = read_text(path, &file), line; text.len;) {
		slice_cut(&text, '\n', &line);
		add_url(urls, next_word(&line));
	}
}

static void add_words(struct buffer *urls, struct slice line)
{
	for (struct slice word; (word = next_word(&line)).len;) {
		if (slice_skip(&word, SLICE("mirror+file:")))
			add_mirror_list(urls, word);
		else
			add_url(urls, word);
	}
}

static void add_file(struct buffer *urls, struct slice text)
{
	size_t stanza_start = buffer_len(urls);
	bool in_uris = false, is_disabled = false;
	for (struct slice line; text.len;) {
		slice_cut(&text, '\n', &line);
		struct slice rest = line, first = next_word(&rest), value = line, field;
		slice_cut(&value, ':', &field);
		if (first.len && !is_space(line.at[0]))
			in_uris = slice_equal_nocase(field, SLICE("URIs"));

		if (!first.len && !rest.len) {
			stanza_start = buffer_len(urls);
			in_uris = is_disabled = false;
		} else if (slice_equal(first, SLICE("deb")) || slice_equal(first, SLICE("deb-src"))) {
			add_words(urls, rest);
		} else if (in_uris && first.len) {
			add_words(urls, is_space(line.at[0]) ? line : value);
		} else if (slice_equal_nocase(field, SLICE("Enabled"))) {
			is_disabled = slice_equal_nocase(next_word(&value), SLICE("no"));
		}
		if (is_disabled)
			buffer_truncate(urls, stanza_start);
	}
}

bool apt_sources_find(struct buffer *urls, struct error *err)
{
	AUTO(globfree) glob_t found = { 0 };
	glob(pattern, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO(buffer_free) struct buffer file = buffer_for_secrets(CONF_MAX_TEXT);
		add_file(urls, read_text(found.gl_pathv[i], &file));
	}
	if (urls->failed)
		return error_limit(err, "there are too many APT sources");
	return buffer_len(urls) || error_invalid(err, "/etc/apt names no http or https source");
}
