/* Follows every live state at once, so nothing is ever tried twice. */
#include "policy/glob.h"

struct live {
	uint32_t *states;
	uint32_t count;
	uint64_t loops; /* a bit for each looping state here, by its index modulo 64 */
	bool at_border, overflowed, may_shrink;
};

static bool is_live(const struct live *live, uint32_t loop)
{
	for (uint32_t i = 0; (live->loops >> loop % 64 & 1) && i < live->count; i++)
		if (live->states[i] == loop)
			return true;
	return false;
}

/* A state has one parent, so only one that loops can be reached twice in a step. */
static bool is_repeat(struct live *live, uint32_t index)
{
	if (is_live(live, index))
		return true;
	live->loops |= UINT64_C(1) << index % 64;
	return false;
}

static void enter(const struct glob *glob, struct live *live, uint32_t index)
{
	const struct glob_state *state = &glob->states[index];
	if (glob_loops(state->token) && is_repeat(live, index))
		return;
	if (live->count == GLOB_MAX_ACTIVE) {
		live->overflowed = true;
		return;
	}
	live->states[live->count++] = index;
	live->may_shrink |= state->to_heir;
	for (uint32_t i = state->byte_children; i < state->child_count; i++) {
		unsigned token = glob->states[state->children + i].token;
		if (glob_loops(token) || (token == GLOB_BORDER && live->at_border))
			enter(glob, live, state->children + i);
	}
}

/* 0, which is nobody's child, if there is none. */
static inline uint32_t child_for(const struct glob *glob, const struct glob_state *state, uint8_t byte)
{
	uint32_t low = state->children, span = state->byte_children;
	if (!span)
		return 0;
	for (; span > 1; span -= span / 2)
		low += glob->states[low + span / 2].token <= byte ? span / 2 : 0;
	return glob->states[low].token == byte ? low : 0;
}

static inline void step(const struct glob *glob, uint32_t index, uint8_t byte, struct live *next)
{
	const struct glob_state *state = &glob->states[index];
	uint32_t child = child_for(glob, state, byte);
	if (child)
		enter(glob, next, child);
	if (glob_loops(state->token) && glob_takes(glob, state->token, byte))
		enter(glob, next, index);
	for (uint32_t i = state->byte_children; i < state->child_count; i++) {
		unsigned token = glob->states[state->children + i].token;
		if (!glob_is_free(token) && glob_takes(glob, token, byte))
			enter(glob, next, state->children + i);
	}
}

static void drop_superseded(const struct glob *glob, struct live *live)
{
	for (uint32_t i = 0; live->may_shrink && i < live->count;) {
		const struct glob_state *state = &glob->states[live->states[i]];
		if (state->to_heir && is_live(live, state->children + state->to_heir - 1))
			live->states[i] = live->states[--live->count];
		else
			i++;
	}
}

bool glob_start(const struct glob *glob, struct glob_live *to)
{
	struct live live = { to->states, .at_border = true };
	enter(glob, &live, 0);
	to->count = live.count;
	return !live.overflowed;
}

bool glob_step(const struct glob *glob, const struct glob_live *from, uint8_t byte, struct glob_live *to)
{
	struct live next = { to->states, .at_border = byte == glob->separator };
	for (uint32_t i = 0; i < from->count; i++)
		step(glob, from->states[i], byte, &next);
	drop_superseded(glob, &next);
	to->count = next.count;
	return !next.overflowed;
}

/* Most patterns begin with plain text, where only one state is live. Returns how many bytes that covers. */
static size_t follow_text(const struct glob *glob, struct slice value, uint32_t *index)
{
	size_t used = 0;
	for (; used < value.len; used++) {
		const struct glob_state *state = &glob->states[*index];
		uint32_t child = child_for(glob, state, value.at[used]);
		if (!child || state->byte_children != state->child_count)
			break;
		*index = child;
	}
	return used;
}

/* Whether no further byte could change anything. */
static bool is_settled(const struct glob *glob, const struct live *live)
{
	for (uint32_t i = 0; i < live->count; i++) {
		const struct glob_state *state = &glob->states[live->states[i]];
		if (state->token != GLOB_REST || state->child_count)
			return false;
	}
	return true;
}

bool glob_search(const struct glob *glob, struct slice value, struct glob_hits *hits)
{
	uint32_t spare[GLOB_MAX_ACTIVE], start = 0;
	size_t at = follow_text(glob, value, &start);
	struct live live = { hits->states, .at_border = !at || value.at[at - 1] == glob->separator };
	enter(glob, &live, start);
	for (; at < value.len && !live.overflowed && !is_settled(glob, &live); at++) {
		struct live next = { live.states == spare ? hits->states : spare,
				     .at_border = value.at[at] == glob->separator };
		for (uint32_t i = 0; i < live.count; i++)
			step(glob, live.states[i], value.at[at], &next);
		drop_superseded(glob, &next);
		live = next;
	}
	hits->glob = glob;
	hits->count = hits->taken = 0;
	for (uint32_t i = 0; i < live.count; i++)
		if (glob->states[live.states[i]].id_count)
			hits->states[hits->count++] = live.states[i];
	return !live.overflowed && !slice_has_byte(value, 0);
}

size_t glob_hit_count(const struct glob_hits *hits)
{
	size_t count = 0;
	for (uint32_t i = 0; i < hits->count; i++)
		count += hits->glob->states[hits->states[i]].id_count;
	return count;
}

bool glob_next(struct glob_hits *hits, uint32_t *id)
{
	if (!hits->count)
		return false;
	const struct glob_state *state = &hits->glob->states[hits->states[hits->count - 1]];
	*id = hits->glob->ids[state->first_id + hits->taken++];
	if (hits->taken == state->id_count) {
		hits->count--;
		hits->taken = 0;
	}
	return true;
}

enum glob_result glob_match(const struct glob *glob, struct slice value)
{
	struct glob_hits hits;
	if (glob->has_fault || !glob_search(glob, value, &hits))
		return GLOB_FAILED;
	return hits.count ? GLOB_HIT : GLOB_MISS;
}
