#include "sandbox-setup/git_config.h"

#include "common/file.h"

#include <errno.h>
#include <sys/stat.h>

static struct slice take_word(struct slice *text, const char *ends)
{
	size_t len = 0;
	while (len < text->len && !strchr(ends, text->at[len]))
		len++;
	struct slice word = slice_first(*text, len);
	*text = slice_after(*text, len);
	return word;
}

static void skip_spaces(struct slice *text)
{
	while (slice_skip(text, SLICE(" ")) || slice_skip(text, SLICE("\t")) || slice_skip(text, SLICE("\r")))
		continue;
}

/* What follows a section's name, up to its bracket. One in a quoted subsection does not count. */
static void skip_subsection(struct slice *line)
{
	for (bool quoted = false; line->len;) {
		uint8_t byte = line->at[0];
		*line = slice_after(*line, quoted && byte == '\\' ? 2 : 1);
		quoted ^= byte == '"';
		if (byte == ']' && !quoted)
			return;
	}
}

static bool parse_line(struct slice line, struct git_setting *setting)
{
	for (skip_spaces(&line); slice_skip(&line, SLICE("[")); skip_spaces(&line)) {
		setting->section = take_word(&line, " \t.]");
		skip_subsection(&line);
	}
	setting->name = take_word(&line, " \t\r=#;");
	skip_spaces(&line);
	slice_skip(&line, SLICE("="));
	skip_spaces(&line);
	bool quoted = slice_skip(&line, SLICE("\""));
	setting->value = quoted ? take_word(&line, "\"") : slice_trim(take_word(&line, "#;\r"));
	return setting->name.len > 0;
}

bool git_config_read(const char *path, git_config_visitor *visit, void *context)
{
	struct stat status;
	if (stat(path, &status) != 0)
		return errno == ENOENT;
	AUTO(buffer_free) struct buffer text = buffer_with_limit(4 * MIB);
	struct error ignored;
	if (!S_ISREG(status.st_mode) || !file_read(path, &text, &ignored))
		return false;
	struct slice rest = buffer_slice(&text), line;
	slice_skip(&rest, SLICE("\xef\xbb\xbf"));
	bool continued = slice_find(rest, SLICE("\\\n"), NULL) || slice_find(rest, SLICE("\\\r\n"), NULL);
	for (struct git_setting setting = { .section = SLICE_EMPTY }; rest.len;) {
		slice_cut(&rest, '\n', &line);
		if (parse_line(line, &setting))
			visit(context, &setting);
	}
	return !continued;
}

bool git_setting_is(const struct git_setting *setting, const char *key)
{
	struct slice name = slice_of_string(key), section;
	slice_cut(&name, '.', &section);
	return slice_equal_nocase(setting->section, section) &&
	       (slice_equal(name, SLICE("*")) || slice_equal_nocase(setting->name, name));
}
