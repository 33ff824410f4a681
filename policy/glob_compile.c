/* Sorts the sequences of all patterns, so that those with a common beginning are adjacent, and lays them
 * out as a tree. */
#include "policy/glob_parse.h"

struct sequence {
	uint32_t start; /* in the parser's tokens */
	uint32_t id;
};

struct builder {
	const uint16_t *tokens;
	const struct sequence *sequences;
	struct glob_state *states;
	uint32_t state_count;
};

static size_t common_length(const uint16_t *a, const uint16_t *b)
{
	size_t length = 0;
	while (a[length] == b[length] && a[length] != GLOB_END)
		length++;
	return length;
}

static int compare_sequences(const void *left, const void *right, void *tokens)
{
	const struct sequence *a = left, *b = right;
	const uint16_t *x = (uint16_t *)tokens + a->start, *y = (uint16_t *)tokens + b->start;
	size_t same = common_length(x, y);
	return x[same] != y[same] ? x[same] - y[same] : (a->id > b->id) - (a->id < b->id);
}

static size_t count_states(const struct builder *b, size_t sequence_count)
{
	size_t count = 1;
	for (size_t i = 0; i < sequence_count; i++) {
		const uint16_t *tokens = b->tokens + b->sequences[i].start;
		count += common_length(tokens, tokens);
		if (i)
			count -= common_length(tokens, b->tokens + b->sequences[i - 1].start);
	}
	return count;
}

static uint16_t token_at(const struct builder *b, uint32_t sequence, size_t depth)
{
	return b->tokens[b->sequences[sequence].start + depth];
}

/* On entry a state's ids are all the sequences that pass through it. Those that go on move to children. */
static void branch(struct builder *b, struct glob_state *state, size_t depth)
{
	state->children = b->state_count;
	while (state->id_count && token_at(b, state->first_id, depth) != GLOB_END) {
		struct glob_state *child = &b->states[b->state_count++];
		*child = (struct glob_state){ .token = token_at(b, state->first_id, depth),
					      .first_id = state->first_id };
		for (; state->id_count && token_at(b, state->first_id, depth) == child->token;
		     state->id_count--) {
			child->id_count++;
			state->first_id++;
		}
		state->child_count++;
		state->byte_children += child->token < GLOB_ONE;
	}
}

static void build(struct builder *b, struct glob_state *state, size_t depth)
{
	for (;; state = &b->states[state->children]) {
		branch(b, state, depth++);
		if (!state->child_count)
			return;
		for (uint32_t i = 1; i < state->child_count; i++)
			build(b, &b->states[state->children + i], depth);
	}
}

/* An only child is laid out right after its parent, if that is one too. */
static uint16_t distance_to_heir(const struct glob *glob, const struct glob_state *loop)
{
	bool takes_separator = false;
	for (const struct glob_state *state = loop; state->child_count == 1 && !state->id_count;) {
		takes_separator |= glob_takes(glob, state->token, glob->separator);
		uint32_t next = state->children;
		state = &glob->states[next];
		if (glob_loops(state->token))
			return state->token == GLOB_REST || !takes_separator
				       ? (uint16_t)(next - loop->children + 1)
				       : 0;
	}
	return 0;
}

static bool lay_out(struct glob *glob, struct glob_parser *parser, struct buffer *listed, struct arena *arena)
{
	struct sequence *sequences = (void *)listed->memory;
	size_t count = buffer_len(listed) / sizeof *sequences;
	struct builder b = { (void *)parser->sequences.memory, sequences, NULL, 1 };
	if (count > 1)
		qsort_r(sequences, count, sizeof *sequences, compare_sequences, parser->sequences.memory);

	struct slice classes = buffer_slice(&parser->classes);
	uint32_t *ids = arena_alloc(arena, count * sizeof *ids);
	b.states = arena_alloc(arena, count_states(&b, count) * sizeof *b.states);
	if (!ids || !b.states || (classes.len && !arena_copy(arena, classes, &classes)))
		return false;
	for (size_t i = 0; i < count; i++)
		ids[i] = sequences[i].id;
	b.states[0] = (struct glob_state){ .id_count = (uint32_t)count };
	build(&b, b.states, 0);
	glob->states = b.states;
	glob->ids = ids;
	glob->id_count = count;
	glob->classes = (const void *)classes.at;
	glob->has_classes = classes.len;
	glob->state_count = b.state_count;
	for (struct glob_state *state = b.states; state < b.states + b.state_count; state++)
		if (glob_loops(state->token))
			state->to_heir = distance_to_heir(glob, state);
	return true;
}

/* Lists the sequences that the parser has added from token `start` on. */
static void list_sequences(const struct glob_parser *parser, size_t start, uint32_t id, struct buffer *listed)
{
	const uint16_t *tokens = (const void *)parser->sequences.memory;
	for (size_t at = start; at < buffer_len(&parser->sequences) / sizeof *tokens; at++) {
		struct sequence sequence = { (uint32_t)at, id };
		buffer_add(listed, slice_of(&sequence, sizeof sequence));
		at += common_length(tokens + at, tokens + at);
	}
}

const struct glob *glob_compile(const struct glob_pattern *patterns, size_t count, enum glob_syntax syntax,
				struct arena *arena)
{
	AUTO(glob_parser_free) struct glob_parser parser = glob_parser_for(syntax);
	AUTO(buffer_free) struct buffer listed = buffer_with_limit(parser.sequences.limit);
	struct glob *glob = arena_array(arena, 1, sizeof *glob);
	if (!glob)
		return NULL;
	glob->separator = glob_separator(syntax);
	for (size_t i = 0; i < count; i++) {
		size_t start = buffer_len(&parser.sequences) / sizeof(uint16_t);
		glob->has_fault |= glob_parse(&parser, patterns[i].text) != GLOB_SOUND;
		list_sequences(&parser, start, patterns[i].id, &listed);
		if (parser.sequences.failed || parser.classes.failed || listed.failed)
			return NULL;
	}
	return lay_out(glob, &parser, &listed, arena) ? glob : NULL;
}

const struct glob *glob_compile_any(const struct slice *patterns, size_t count, enum glob_syntax syntax,
				    struct arena *arena)
{
	AUTO(freep) struct glob_pattern *numbered = calloc(count + 1, sizeof *numbered);
	if (!numbered)
		return NULL;
	for (size_t i = 0; i < count; i++)
		numbered[i] = (struct glob_pattern){ patterns[i], (uint32_t)i };
	return glob_compile(numbered, count, syntax, arena);
}
