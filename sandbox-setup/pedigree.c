#include "sandbox-setup/pedigree.h"

#include "common/wire.h"

enum { MAX_PATH_SIZE = 256, FIXED_SIZE = 21 };

struct pedigree {
	struct pedigree *parent;
	unsigned references, depth;
	struct pedigree_step step;
	uint8_t text[];
};

/* `#!/usr/bin/env node` would otherwise double every script. */
static bool is_stepping_stone(const struct pedigree *parent, const struct pedigree_step *step)
{
	return parent->step.pid == step->pid && slice_ends_with(parent->step.path, SLICE("/env"));
}

struct pedigree *pedigree_new(struct pedigree *parent, struct pedigree_step step)
{
	step.path = slice_first(step.path, MAX_PATH_SIZE);
	struct pedigree *pedigree = malloc(sizeof *pedigree + step.path.len + step.arguments.len);
	if (!pedigree)
		return NULL;
	/* One that is too long keeps its oldest part, where the agent and its shell are. */
	if (parent && (is_stepping_stone(parent, &step) || parent->depth == PEDIGREE_MAX_DEPTH)) {
		step.omitted = parent->step.omitted + !is_stepping_stone(parent, &step);
		parent = parent->parent;
	}
	if (parent)
		parent->references++;
	uint8_t *arguments = mempcpy(pedigree->text, step.path.at, step.path.len);
	memcpy(arguments, step.arguments.at, step.arguments.len);
	step.path.at = pedigree->text;
	step.arguments.at = arguments;
	pedigree->parent = parent;
	pedigree->references = 1;
	pedigree->depth = parent ? parent->depth + 1 : 1;
	pedigree->step = step;
	return pedigree;
}

void pedigree_release(struct pedigree *pedigree)
{
	if (!pedigree || --pedigree->references)
		return;
	pedigree_release(pedigree->parent);
	free(pedigree);
}

void pedigree_encode(const struct pedigree *pedigree, struct buffer *out)
{
	size_t share = pedigree ? PEDIGREE_MAX_SIZE / pedigree->depth - MAX_PATH_SIZE - FIXED_SIZE : 0;
	for (; pedigree; pedigree = pedigree->parent) {
		const struct pedigree_step *step = &pedigree->step;
		wire_add_number(out, step->started_us >> 32, 4);
		wire_add_number(out, (uint32_t)step->started_us, 4);
		wire_add_number(out, step->pid, 4);
		wire_add_number(out, step->omitted, 4);
		wire_add_number(out, step->is_cut || step->arguments.len > share, 1);
		wire_add_text(out, step->path);
		wire_add_text(out, slice_first(step->arguments, share));
	}
}

bool pedigree_take_step(struct slice *encoded, struct pedigree_step *step)
{
	uint32_t high, low, is_cut;
	if (!wire_take_number(encoded, 4, &high) || !wire_take_number(encoded, 4, &low) ||
	    !wire_take_number(encoded, 4, &step->pid) || !wire_take_number(encoded, 4, &step->omitted) ||
	    !wire_take_number(encoded, 1, &is_cut) || !wire_take_text(encoded, &step->path) ||
	    !wire_take_text(encoded, &step->arguments))
		return false;
	step->started_us = (uint64_t)high << 32 | low;
	step->is_cut = is_cut;
	return step->path.len <= MAX_PATH_SIZE && step->arguments.len <= PEDIGREE_MAX_ARGUMENTS;
}
