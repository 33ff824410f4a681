/* Runs any number of globs and a shape together over every value, shortest first. Values that end in the same
 * final states are one class. */
#include "policy/prove_search.h"

/* Where the bytes lead from one state of a shape. Those that lead to one state form a group. */
struct shape_moves {
	uint8_t to[256];
	uint8_t next_in_group[256]; /* 0 ends it */
	uint8_t groups[256];        /* the first byte of each; 0 ends them */
};

/* What some value leads to. Its places are the shape's state, then the live states of the globs, rising. */
struct node {
	struct node *parent, *next;
	uint32_t count, depth;
	uint8_t byte;
	uint64_t places[]; /* the glob's index in the high half */
};

struct walk {
	struct splitter *splitter;
	struct prover *p;
	const struct glob *const *globs;
	enum shape shape;
	struct arena arena;
	struct table nodes, classes;
	struct buffer places; /* of the node in the making */
	struct node *last;
	struct conf_list plain, tagged;
};

void splitter_add(struct splitter *s, const struct glob *glob)
{
	if (!glob)
		return;
	if (glob->has_fault)
		prover_doubt(s->p, "a glob is malformed; `postern policy validate` says which");
	PUSH(s->p, s->arena, &s->globs, const struct glob *, glob);
}

void splitter_add_text(struct splitter *s, struct slice text)
{
	struct buffer escaped = buffer_with_limit(2 * text.len + 1);
	for (size_t i = 0; i < text.len; i++) {
		if (slice_has_byte(SLICE("*?[]{}\\,"), text.at[i]))
			buffer_add_byte(&escaped, '\\');
		buffer_add_byte(&escaped, text.at[i]);
	}
	PUSH(s->p, s->arena, &s->texts, struct slice, prover_take(s->p, s->arena, &escaped));
}

/* Witnesses are made of the earliest bytes that will do. A separator is a group by itself. */
static const struct shape_moves *moves_from(struct walk *w, uint8_t state)
{
	struct shape_moves **cached = &w->p->moves[w->shape][state], *moves = *cached;
	if (moves)
		return moves;
	moves = arena_array(&w->p->arena, 1, sizeof *moves);
	if (!prover_check(w->p, moves))
		return NULL;
	static const struct slice legible = SLICE_INIT("xyzabcdefghijklmnopqrstuvw1234567890-_");
	uint8_t last_to[256] = { 0 }, *group = moves->groups;
	bool is_placed[256] = { false };
	for (size_t i = 0; i < legible.len + 256; i++) {
		uint8_t byte = i < legible.len ? legible.at[i] : (uint8_t)(i - legible.len + '!');
		if (is_placed[byte])
			continue;
		is_placed[byte] = true;
		uint8_t to = moves->to[byte] = shape_step(w->shape, state, byte);
		bool is_separator = byte == '.' || byte == '/';
		if (to == SHAPE_DEAD)
			continue;
		*(last_to[to] && !is_separator ? &moves->next_in_group[last_to[to]] : group++) = byte;
		last_to[to] = is_separator ? last_to[to] : byte;
	}
	return *cached = moves;
}

static const struct glob_state *state_at(const struct walk *w, uint64_t place)
{
	return &w->globs[place >> 32]->states[(uint32_t)place];
}

static void add_place(struct walk *w, uint64_t place)
{
	buffer_add(&w->places, slice_of(&place, sizeof place));
}

static int compare_states(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	return (a > b) - (a < b);
}

static void add_live(struct walk *w, uint64_t glob, struct glob_live *live, bool fits)
{
	if (!fits)
		prover_doubt(w->p, "some value matches the beginnings of too many globs at once");
	if (live->count > 1)
		qsort(live->states, live->count, sizeof *live->states, compare_states);
	for (uint32_t i = 0; i < live->count; i++)
		add_place(w, glob << 32 | live->states[i]);
}

static void classify(struct walk *w, const struct node *node)
{
	enum shape_end end = shape_end(w->shape, (uint8_t)node->places[0]);
	if (!end)
		return;
	buffer_clear(&w->places);
	add_place(w, end);
	for (uint32_t i = 1; i < node->count; i++)
		if (state_at(w, node->places[i])->id_count)
			add_place(w, node->places[i]);
	if (!prover_visit(w->p, &w->arena, &w->classes, buffer_slice(&w->places)))
		return;
	uint8_t *text = arena_alloc(w->splitter->arena, node->depth + 1);
	if (!prover_check(w->p, text))
		return;
	for (const struct node *step = node; step->parent; step = step->parent)
		text[step->depth - 1] = step->byte;
	PUSH(w->p, w->splitter->arena, end == SHAPE_PLAIN ? &w->plain : &w->tagged, struct slice,
	     slice_of(text, node->depth));
}

/* /a/x says more to a reader than /a/, so these stand only for classes that have nothing else. */
static bool ends_in_slash(const struct node *node)
{
	return node->byte == '/' && node->depth > 1;
}

static void add_node(struct walk *w, struct node *parent, uint8_t byte)
{
	struct slice places = buffer_slice(&w->places);
	if (!prover_check(w->p, !w->places.failed) || table_get(&w->nodes, places))
		return;
	struct node *node = arena_alloc(&w->arena, sizeof *node + places.len);
	if (!prover_check(w->p, node))
		return;
	*node = (struct node){ parent, NULL, (uint32_t)(places.len / sizeof *node->places),
			       parent ? parent->depth + 1 : 0, byte };
	memcpy(node->places, places.at, places.len);
	prover_check(w->p, table_put(&w->nodes, slice_of(node->places, places.len), node));
	if (w->last)
		w->last->next = node;
	w->last = node;
	if (!ends_in_slash(node))
		classify(w, node);
}

static void follow(struct walk *w, struct node *node, uint8_t byte, uint8_t shape_state)
{
	if (shape_state == SHAPE_DEAD || !prover_spend(w->p, 1 + node->count / 2))
		return;
	buffer_clear(&w->places);
	add_place(w, shape_state);
	for (uint32_t i = 1; i < node->count;) {
		uint64_t glob = node->places[i] >> 32;
		struct glob_live from, to;
		for (from.count = 0; i < node->count && node->places[i] >> 32 == glob; i++)
			from.states[from.count++] = (uint32_t)node->places[i];
		add_live(w, glob, &to, glob_step(w->globs[glob], &from, byte, &to));
	}
	add_node(w, node, byte);
}

/* The bytes that some glob names next. To the globs all others are alike, separators aside. */
struct named_bytes {
	bool has[256];
	uint8_t list[256];
	size_t count;
};

static void name_byte(struct named_bytes *named, unsigned byte)
{
	if (!named->has[byte])
		named->list[named->count++] = (uint8_t)byte;
	named->has[byte] = true;
}

static void name_bytes(struct walk *w, uint64_t place, struct named_bytes *named)
{
	const struct glob *glob = w->globs[place >> 32];
	const struct glob_state *state = state_at(w, place);
	for (uint32_t i = 0; i < state->child_count; i++) {
		unsigned token = glob->states[state->children + i].token;
		if (token < GLOB_ONE)
			name_byte(named, token);
		for (unsigned byte = 0; token >= GLOB_CLASS && byte < 256; byte++)
			if (glob_takes(glob, token, (uint8_t)byte))
				name_byte(named, byte);
	}
}

static void expand(struct walk *w, struct node *node)
{
	enum { LETTERS_AND_DIGITS = 62 };
	const struct shape_moves *moves = moves_from(w, (uint8_t)node->places[0]);
	struct named_bytes named = { 0 };
	if (!moves)
		return;
	for (uint32_t i = 1; i < node->count; i++)
		name_bytes(w, node->places[i], &named);
	for (const uint8_t *group = moves->groups; *group; group++) {
		uint8_t byte = *group;
		while (byte && named.has[byte])
			byte = moves->next_in_group[byte];
		/* Where no glob names it, the `%` of an escape is as good as a letter that none names. */
		if (byte && (byte != '%' || w->shape != SHAPE_PATH || named.count >= LETTERS_AND_DIGITS))
			follow(w, node, byte, moves->to[byte]);
	}
	for (size_t i = 0; i < named.count; i++)
		follow(w, node, named.list[i], moves->to[named.list[i]]);
}

/* Endpoints often repeat a glob, and the two policies each other's. A copy tells nothing more apart. */
static void drop_copies(struct splitter *s)
{
	AUTO(table_free) struct table seen = { 0 };
	const struct glob **kept = s->globs.items;
	size_t count = 0;
	CONF_EACH (const struct glob *, each, s->globs) {
		const struct glob *glob = *each;
		struct slice states = slice_of(glob->states, glob->state_count * sizeof *glob->states);
		const struct glob *twin = table_get(&seen, states);
		if (twin && twin->separator == glob->separator && !twin->has_classes && !glob->has_classes)
			continue;
		kept[count++] = glob;
		prover_check(s->p, twin || table_put(&seen, states, (void *)glob));
	}
	s->globs.count = count;
}

struct conf_list splitter_split(struct splitter *s, enum shape shape)
{
	if (s->texts.count) {
		const struct glob *texts =
			glob_compile_any(s->texts.items, s->texts.count, GLOB_PATH, s->arena);
		prover_check(s->p, texts);
		splitter_add(s, texts);
	}
	drop_copies(s);
	struct walk w = { s,
			  s->p,
			  s->globs.items,
			  shape,
			  arena_with_limit(PROOF_MAX_MEMORY / 4),
			  .places = buffer_with_limit(PROOF_MAX_MEMORY / 16) };
	add_place(&w, SHAPE_START);
	for (size_t i = 0; i < s->globs.count; i++) {
		struct glob_live live;
		add_live(&w, i, &live, glob_start(w.globs[i], &live));
	}
	add_node(&w, NULL, 0);
	struct node *first = w.last;
	for (struct node *node = first; node && prover_spend(s->p, 2 + node->count); node = node->next)
		expand(&w, node);
	for (struct node *node = first; node; node = node->next)
		if (ends_in_slash(node))
			classify(&w, node);
	CONF_EACH (struct slice, witness, w.tagged)
		PUSH(s->p, s->arena, &w.plain, struct slice, *witness);
	table_free(&w.nodes);
	table_free(&w.classes);
	buffer_free(&w.places);
	arena_free(&w.arena);
	return w.plain;
}
