/* A proof's beginning and end, and its budget. */
#include "policy/prove_search.h"

void prover_doubt(struct prover *p, const char *reason)
{
	if (!p->proof->doubt)
		p->proof->doubt = reason;
}

void prover_give_up(struct prover *p, const char *reason)
{
	if (p->pace != PROVER_STOPPED)
		prover_doubt(p, reason);
	p->pace = PROVER_STOPPED;
}

bool prover_spend(struct prover *p, uint64_t steps)
{
	p->proof->steps += steps;
	if (p->proof->steps > p->options.max_steps)
		prover_give_up(p, "the policies tell too many cases apart for the budget of steps");
	return p->pace == PROVER_GOING;
}

struct slice prover_copy(struct prover *p, struct arena *arena, struct slice bytes)
{
	return prover_check(p, arena_copy(arena, bytes, &bytes)) ? bytes : SLICE_EMPTY;
}

struct slice prover_take(struct prover *p, struct arena *arena, struct buffer *text)
{
	prover_check(p, !text->failed);
	struct slice copy = prover_copy(p, arena, buffer_slice(text));
	buffer_free(text);
	return copy;
}

/* A list has room for a power of two. */
void prover_push(struct prover *p, struct arena *arena, struct conf_list *list, const void *item, size_t size)
{
	if (!(list->count & (list->count - 1))) {
		void *larger = arena_alloc(arena, size_max(2 * list->count, 1) * size);
		if (!prover_check(p, larger))
			return;
		if (list->count)
			memcpy(larger, list->items, list->count * size);
		list->items = larger;
	}
	memcpy((char *)list->items + list->count++ * size, item, size);
}

bool prover_visit(struct prover *p, struct arena *arena, struct table *set, struct slice key)
{
	return !table_get(set, key) &&
	       prover_check(p, arena_copy(arena, key, &key) && table_put(set, key, set));
}

struct excess *prover_add_excess(struct prover *p, struct excess excess)
{
	if (p->excess_count == p->options.max_excesses)
		return NULL;
	struct excess *added = excess.words ? arena_alloc(&p->proof->arena, sizeof *added) : NULL;
	if (!prover_check(p, added))
		return NULL;
	*added = excess;
	*p->last = added;
	p->last = &added->next;
	if (++p->excess_count == p->options.max_excesses)
		prover_give_up(p, "the search ended once it had found as many as were asked for");
	return added;
}

static void conclude(struct proof *proof)
{
	const struct excess *first = proof->excesses;
	if (!first) {
		proof->result = proof->doubt ? PROOF_UNDECIDED : PROOF_WITHIN;
		proof->summary = proof->doubt ? proof->doubt : "it allows nothing beyond the boundary";
		return;
	}
	const char *summary = first->kind != EXCESS_TRAFFIC
				      ? NULL
				      : arena_printf(&proof->arena, "%s; the boundary denies that: %.*s",
						     first->words, SLICE_ARGS(first->refused.reason));
	proof->result = PROOF_EXCEEDS;
	proof->summary = summary ? summary : first->words;
}

void policy_prove(const struct policy *policy, const struct policy *boundary, struct proof_options options,
		  struct proof *proof)
{
	*proof = (struct proof){ .arena = PROVER_ARENA };
	options.max_steps = options.max_steps ? options.max_steps : PROOF_DEFAULT_STEPS;
	options.max_excesses = size_max(options.max_excesses, 1);
	/* What only leniency lets through is no part of the rules. */
	struct policy strict[] = { *policy, *boundary };
	strict[0].leniency = strict[1].leniency = POLICY_STRICT;
	struct prover p = { .own.policy = &strict[0],
			    .boundary.policy = &strict[1],
			    .proof = proof,
			    .options = options,
			    .last = &proof->excesses,
			    .arena = PROVER_ARENA };
	if (!options.network_only)
		prove_sandbox(&p);
	prove_hosts(&p);
	table_free(&p.visited);
	table_free(&p.reported);
	arena_free(&p.arena);
	conclude(proof);
}

void proof_free(struct proof *proof)
{
	arena_free(&proof->arena);
}
