#include "inspect/shell.h"

#define SPACES SLICE(" \t\r\n")
#define SEPARATORS SLICE(" \t\r\n;&|()<>")

struct slice shell_trim(struct slice text)
{
	while (text.len && slice_has_byte(SPACES, text.at[0]))
		text = slice_after(text, 1);
	while (text.len && slice_has_byte(SPACES, text.at[text.len - 1]))
		text.len--;
	return text;
}

struct slice shell_program_name(struct slice path)
{
	const uint8_t *slash = path.len ? memrchr(path.at, '/', path.len) : NULL;
	return slash ? slice_after(path, (size_t)(slash - path.at) + 1) : path;
}

static bool is_shell(struct slice program)
{
	static const char *const names[] = { "sh", "bash", "dash", "zsh", "ash", "ksh", "mksh", "fish" };
	struct slice name = shell_program_name(program);
	slice_skip(&name, SLICE("-"));
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (slice_equal(name, slice_of_string(names[i])))
			return true;
	return false;
}

struct slice shell_script(struct slice arguments)
{
	struct slice argument;
	slice_cut(&arguments, '\0', &argument);
	if (!is_shell(argument))
		return SLICE_EMPTY;
	bool takes_script = false;
	while (arguments.len) {
		slice_cut(&arguments, '\0', &argument);
		if (!slice_starts_with(argument, SLICE("-")) && takes_script)
			return argument;
		takes_script |= slice_starts_with(argument, SLICE("-")) &&
				!slice_starts_with(argument, SLICE("--")) && slice_has_byte(argument, 'c');
	}
	return SLICE_EMPTY;
}

static void take_double_quoted(struct slice *script, struct buffer *word)
{
	for (struct slice byte; slice_take(script, 1, &byte) && byte.at[0] != '"';) {
		bool escapes =
			byte.at[0] == '\\' && script->len && slice_has_byte(SLICE("$`\"\\"), script->at[0]);
		if (!escapes || slice_take(script, 1, &byte))
			buffer_add(word, byte);
	}
}

bool shell_take_word(struct slice *script, struct buffer *word)
{
	buffer_clear(word);
	while (script->len && slice_has_byte(SEPARATORS, script->at[0]))
		*script = slice_after(*script, 1);
	bool has_word = script->len;
	for (struct slice piece; slice_take(script, 1, &piece) && !slice_has_byte(SEPARATORS, piece.at[0]);) {
		if (piece.at[0] == '"') {
			take_double_quoted(script, word);
		} else if (piece.at[0] == '\'') {
			slice_cut(script, '\'', &piece);
			buffer_add(word, piece);
		} else if (piece.at[0] != '\\' || slice_take(script, 1, &piece)) {
			buffer_add(word, piece);
		}
	}
	return has_word;
}

static bool needs_quotes(struct slice word)
{
	for (size_t i = 0; i < word.len; i++)
		if (!ascii_is_alphanumeric(word.at[i]) && word.at[i] < 0x80 &&
		    !slice_has_byte(SLICE("%+,-./:=@_"), word.at[i]))
			return true;
	return !word.len;
}

static void add_word(struct buffer *out, struct slice word)
{
	bool prefers_double = slice_has_byte(word, '\'');
	struct slice quote = !needs_quotes(word) ? SLICE_EMPTY : prefers_double ? SLICE("\"") : SLICE("'");
	buffer_add(out, quote);
	for (size_t i = 0; i < word.len; i++) {
		if (prefers_double && slice_has_byte(SLICE("$`\"\\"), word.at[i]))
			buffer_add_byte(out, '\\');
		buffer_add_byte(out, word.at[i]);
	}
	buffer_add(out, quote);
}

void shell_add_line(struct buffer *out, struct slice arguments)
{
	for (struct slice word; arguments.len;) {
		slice_cut(&arguments, '\0', &word);
		add_word(out, word);
		if (arguments.len)
			buffer_add_byte(out, ' ');
	}
}
