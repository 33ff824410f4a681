#include "inspect/model_command.h"

#include "inspect/shell.h"

#define MAX_SCRATCH (4 * MIB)

enum { MOST_COMMANDS = 32 };

struct search {
	struct model_command command;
	model_command_visitor *visit;
	void *context;
	struct arena arena;
	size_t count;
};

static void offer(struct search *search, struct slice line)
{
	search->command.line = shell_trim(line);
	if (search->command.line.len && search->count++ < MOST_COMMANDS)
		search->visit(search->context, &search->command);
}

static void offer_words(struct search *search, struct json_view words)
{
	AUTO(buffer_free) struct buffer arguments = buffer_with_limit(MAX_SCRATCH);
	AUTO(buffer_free) struct buffer line = buffer_with_limit(MAX_SCRATCH);
	for (struct json_view word = { 0 }; json_view_next(words, &word);) {
		buffer_add(&arguments, json_view_string(word, &search->arena));
		buffer_add_byte(&arguments, '\0');
	}
	struct slice script = shell_script(buffer_slice(&arguments));
	if (!script.len)
		shell_add_line(&line, buffer_slice(&arguments));
	offer(search, script.len ? script : buffer_slice(&line));
}

static void offer_arguments(struct search *search, struct json_view arguments)
{
	static const char *const intents[] = { "description", "justification", "explanation" };
	static const char *const commands[] = { "command", "cmd", "chars" };
	for (size_t i = 0; i < COUNT_OF(intents) && !search->command.intent.len; i++)
		search->command.intent = json_view_string(
			json_view_get(arguments, slice_of_string(intents[i])), &search->arena);
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		struct json_view value = json_view_get(arguments, slice_of_string(commands[i]));
		if (json_view_kind(value) == JSON_VIEW_ARRAY)
			offer_words(search, value);
		else
			offer(search, json_view_string(value, &search->arena));
	}
	struct json_view lines = json_view_get(arguments, SLICE("commands"));
	for (struct json_view line = { 0 }; json_view_next(lines, &line);)
		offer(search, json_view_string(line, &search->arena));
}

/* A JavaScript string that is a property's whole value, with the escapes that commands have. */
static bool take_literal(struct slice *code, struct buffer *text)
{
	struct slice quote, byte;
	if (!slice_take(code, 1, &quote) || !slice_has_byte(SLICE("\"'`"), quote.at[0]))
		return false;
	while (slice_take(code, 1, &byte) && !slice_equal(byte, quote)) {
		if (quote.at[0] == '`' && byte.at[0] == '$' && slice_starts_with(*code, SLICE("{")))
			return false;
		if (byte.at[0] == '\\' && slice_take(code, 1, &byte))
			byte = byte.at[0] == 'n' ? SLICE("\n") : byte.at[0] == 't' ? SLICE("\t") : byte;
		buffer_add(text, byte);
	}
	*code = shell_trim(*code);
	return slice_starts_with(*code, SLICE(",")) || slice_starts_with(*code, SLICE("}"));
}

/* Codex's `exec` tool takes JavaScript that calls tools.exec_command({cmd: ...}). */
static void offer_code(struct search *search, struct slice whole)
{
	bool is_computed = false;
	size_t index;
	for (struct slice code = whole; slice_find(code, SLICE("cmd"), &index);) {
		code = slice_after(code, index + strlen("cmd"));
		if (!slice_skip(&code, SLICE("\"")))
			slice_skip(&code, SLICE("'"));
		code = shell_trim(code);
		slice_skip(&code, SLICE(":"));
		code = shell_trim(code);
		AUTO(buffer_free) struct buffer line = buffer_with_limit(MAX_SCRATCH);
		if (take_literal(&code, &line))
			offer(search, buffer_slice(&line));
		else
			is_computed = true;
	}
	search->command.is_computed = true;
	if (is_computed)
		offer(search, whole);
}

void model_command_find(const struct model_call *call, model_command_visitor *visit, void *context)
{
	struct search search = { { .call = call }, visit, context, arena_with_limit(MAX_SCRATCH), 0 };
	if (slice_find(call->input, SLICE("exec_command"), NULL))
		offer_code(&search, call->input);
	else
		offer_arguments(&search, call->arguments);
	arena_free(&search.arena);
}
