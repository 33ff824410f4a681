#include "inspect/filter_chain.h"

#define BETWEEN_LIMIT (128 * MIB)

struct filter_chain {
	struct filter filter;
	struct filter *first, *second;
	struct buffer between;
};

static bool step(struct filter *filter, struct slice *in, bool last, struct buffer *out, struct error *err)
{
	struct filter_chain *chain = CONTAINER_OF(filter, struct filter_chain, filter);
	size_t len_before = buffer_len(out);
	bool first_is_spent = false;
	/* To return without output would say that nothing is left, which is true only once the first is
	 * spent. */
	while (!first_is_spent && buffer_len(out) == len_before) {
		struct error first_err;
		bool first_ok = true;
		if (!buffer_len(&chain->between)) {
			first_ok = chain->first->step(chain->first, in, last, &chain->between, &first_err);
			first_is_spent = first_ok && !in->len && !buffer_len(&chain->between);
		}
		if (chain->between.failed || out->failed)
			return error_memory(err);
		struct slice rest = buffer_slice(&chain->between);
		if (!chain->second->step(chain->second, &rest, last && first_is_spent, out, err))
			return false;
		buffer_consume(&chain->between, buffer_len(&chain->between) - rest.len);
		if (!first_ok) {
			*err = first_err;
			return false;
		}
	}
	return true;
}

static void chain_free(struct filter *filter)
{
	struct filter_chain *chain = CONTAINER_OF(filter, struct filter_chain, filter);
	chain->first->free(chain->first);
	chain->second->free(chain->second);
	buffer_free(&chain->between);
	free(chain);
}

struct filter *filter_chain_new(struct filter *first, struct filter *second)
{
	struct filter_chain *chain = malloc(sizeof *chain);
	if (!chain) {
		first->free(first);
		second->free(second);
		return NULL;
	}
	*chain = (struct filter_chain){
		{ .step = step, .free = chain_free }, first, second, buffer_for_secrets(BETWEEN_LIMIT)
	};
	return &chain->filter;
}
