#include "audit/tie.h"

#include "inspect/shell.h"

/* A command line that was cut must still agree for this long. The cut may fall within a quoted character. */
enum { SHORTEST_CUT_MATCH = 256, CUT_MARGIN = 8 };

#define TEXT_LIMIT (64 * KIB)

/* What a program was told to do, with the agent's wrapping taken off. */
struct errand {
	const struct tie_program *program;
	struct slice whole, command;
	struct buffer text;
	bool is_script;
};

static void errand_free(struct errand *errand)
{
	buffer_free(&errand->text);
}

/* Claude Code has its shell prepare itself, which may take an `eval`, and lastly `eval` the command. */
static struct errand errand_of(const struct tie_program *program)
{
	struct errand errand = { program, .text = buffer_with_limit(TEXT_LIMIT) };
	struct slice rest = errand.whole = errand.command = shell_trim(shell_script(program->arguments));
	errand.is_script = rest.len;
	if (!errand.is_script) {
		shell_add_line(&errand.text, program->arguments);
		errand.whole = errand.command = buffer_slice(&errand.text);
	}
	AUTO(buffer_free) struct buffer word = buffer_with_limit(TEXT_LIMIT);
	while (shell_take_word(&rest, &word)) {
		if (rest.len && slice_equal(buffer_slice(&word), SLICE("eval"))) {
			shell_take_word(&rest, &errand.text);
			errand.command = shell_trim(buffer_slice(&errand.text));
		}
	}
	return errand;
}

/* Whether it stands in the script as a command of its own. */
static bool is_part_of(struct slice script, struct slice command)
{
	size_t index;
	if (!slice_find(script, command, &index))
		return false;
	struct slice before = slice_trim(slice_first(script, index));
	struct slice after = slice_trim(slice_after(script, index + command.len));
	return (!before.len || slice_has_byte(SLICE(";&|({\n"), before.at[before.len - 1])) &&
	       (!after.len || slice_has_byte(SLICE(";&|)}<\n"), after.at[0]));
}

static bool begins_alike(struct slice cut, struct slice command)
{
	return cut.len >= SHORTEST_CUT_MATCH &&
	       slice_starts_with(command, slice_first(cut, cut.len - CUT_MARGIN));
}

static bool is_exact(const struct errand *errand, const struct tie_call *call)
{
	if (call->is_computed)
		return false;
	if (slice_equal(errand->whole, call->command))
		return true;
	if (errand->program->is_cut &&
	    (begins_alike(errand->whole, call->command) || begins_alike(errand->command, call->command)))
		return true;
	return errand->is_script && is_part_of(errand->command, call->command);
}

/* The program that a command starts with, past any variables that it sets. */
static struct slice first_word(struct slice *command, struct buffer *space)
{
	while (shell_take_word(command, space))
		if (!slice_has_byte(buffer_slice(space), '='))
			return shell_program_name(buffer_slice(space));
	return SLICE_EMPTY;
}

static bool is_approximate(const struct errand *errand, const struct tie_call *call)
{
	AUTO(buffer_free) struct buffer ours = buffer_with_limit(TEXT_LIMIT);
	AUTO(buffer_free) struct buffer theirs = buffer_with_limit(TEXT_LIMIT);
	struct slice command = errand->command, asked = call->command;
	struct slice word = first_word(&command, &ours), wanted = first_word(&asked, &theirs);
	if (!word.len)
		return false;
	if (call->is_computed)
		return errand->is_script && slice_find(call->command, word, NULL);
	/* A script's name comes after its interpreter's. */
	return slice_equal(word, wanted) || (!errand->is_script && slice_starts_with(command, SLICE("/")) &&
					     slice_equal(first_word(&command, &ours), wanted));
}

static bool is_in_time(const struct tie_call *call, const struct tie_program *program)
{
	return program->run.started_us >= call->time_us &&
	       program->run.started_us - call->time_us <= TIE_WINDOW_US;
}

static bool was_asked_by(const struct tie_call *call, const struct tie_program *programs, size_t from,
			 size_t to)
{
	for (size_t i = from; i < to; i++)
		if (programs[i].run.pid == call->asker.pid &&
		    programs[i].run.started_us == call->asker.started_us)
			return true;
	return false;
}

/* Of two that fit, the one that explains more of the script; then the agent's own; then the later. */
static bool is_better(enum tie_match match, const struct tie_call *call, const struct tie_call *best,
		      const struct tie_program *programs, size_t index)
{
	if (match == TIE_EXACT && call->command.len != best->command.len)
		return call->command.len > best->command.len;
	bool is_own = was_asked_by(call, programs, 0, index);
	return is_own != was_asked_by(best, programs, 0, index) ? is_own : call->time_us > best->time_us;
}

/* Below a program that is tied already, only an agent that it started can have made a call of its own. */
static struct tie_call *best_call(struct list *calls, const struct tie_program *programs, size_t index,
				  enum tie_match match, const struct tie *outer)
{
	AUTO(errand_free) struct errand errand = { 0 };
	struct tie_call *best = NULL;
	LIST_EACH (node, calls) {
		struct tie_call *call = CONTAINER_OF(node, struct tie_call, node);
		if (!is_in_time(call, &programs[index]) ||
		    ((outer->call || match == TIE_APPROXIMATE) &&
		     !was_asked_by(call, programs, outer->program, index)))
			continue;
		if (!errand.program)
			errand = errand_of(&programs[index]);
		if ((match == TIE_EXACT ? is_exact(&errand, call) : is_approximate(&errand, call)) &&
		    (!best || is_better(match, call, best, programs, index)))
			best = call;
	}
	return best;
}

struct tie tie_find(struct list *calls, const struct tie_program *programs, size_t count)
{
	struct tie tie = { TIE_UNTRACED, NULL, 0 };
	for (enum tie_match match = TIE_EXACT; match != TIE_UNTRACED; match--) {
		for (size_t index = tie.program; index < count; index++) {
			struct tie_call *call = best_call(calls, programs, index, match, &tie);
			if (call)
				tie = (struct tie){ match, call, index };
		}
	}
	return tie;
}
