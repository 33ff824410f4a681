/* Walks the product of two automata. Only pairs of states that one value reaches are ever seen, so sets of
 * thousands of patterns cost about their size and not its square. */
#include "common/table.h"
#include "policy/glob.h"

struct walk {
	const struct glob *a, *b;
	glob_overlap_visitor *visit;
	void *context;
	struct table seen;
	struct arena keys;
};

static bool share_a_byte(const struct walk *w, unsigned x, unsigned y)
{
	if (x < GLOB_ONE)
		return glob_takes(w->b, y, (uint8_t)x);
	if (y < GLOB_ONE)
		return glob_takes(w->a, x, (uint8_t)y);
	for (unsigned byte = 1; byte < GLOB_ONE; byte++)
		if (glob_takes(w->a, x, (uint8_t)byte) && glob_takes(w->b, y, (uint8_t)byte))
			return true;
	return false;
}

static bool walk_pair(struct walk *w, uint32_t i, uint32_t j);

/* One side enters a child while the other stays: for free, or on a byte that the other loops on. */
static bool move_one(struct walk *w, uint32_t i, uint32_t j)
{
	const struct glob_state *x = &w->a->states[i], *y = &w->b->states[j];
	bool x_loops = glob_loops(x->token), y_loops = glob_loops(y->token);
	for (uint32_t c = x->children + (y_loops ? 0 : x->byte_children); c < x->children + x->child_count;
	     c++) {
		unsigned token = w->a->states[c].token;
		if ((glob_is_free(token) || (y_loops && share_a_byte(w, token, y->token))) &&
		    !walk_pair(w, c, j))
			return false;
	}
	for (uint32_t d = y->children + (x_loops ? 0 : y->byte_children); d < y->children + y->child_count;
	     d++) {
		unsigned token = w->b->states[d].token;
		if ((glob_is_free(token) || (x_loops && share_a_byte(w, x->token, token))) &&
		    !walk_pair(w, i, d))
			return false;
	}
	return true;
}

static bool move_both(struct walk *w, const struct glob_state *x, const struct glob_state *y)
{
	for (uint32_t c = x->children; c < x->children + x->child_count; c++) {
		for (uint32_t d = y->children; d < y->children + y->child_count; d++) {
			unsigned s = w->a->states[c].token, t = w->b->states[d].token;
			if (!glob_is_free(s) && !glob_is_free(t) && share_a_byte(w, s, t) &&
			    !walk_pair(w, c, d))
				return false;
		}
	}
	return true;
}

static bool walk_pair(struct walk *w, uint32_t i, uint32_t j)
{
	const struct glob_state *x = &w->a->states[i], *y = &w->b->states[j];
	/* Other pairs have only one way in. */
	if (glob_is_free(x->token) || glob_is_free(y->token)) {
		uint32_t pair[] = { i, j };
		struct slice key = slice_of(pair, sizeof pair);
		if (table_get(&w->seen, key))
			return true;
		if (!arena_copy(&w->keys, key, &key) || !table_put(&w->seen, key, w))
			return false;
	}
	if (x->id_count && y->id_count && !w->visit(w->context, x, y))
		return false;
	return move_one(w, i, j) && move_both(w, x, y);
}

bool glob_overlaps(const struct glob *a, const struct glob *b, glob_overlap_visitor *visit, void *context)
{
	struct walk w = { a, b, visit, context, .keys = arena_with_limit(64 * MIB) };
	bool finished = walk_pair(&w, 0, 0);
	table_free(&w.seen);
	arena_free(&w.keys);
	return finished;
}
