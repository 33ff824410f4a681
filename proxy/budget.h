/* The bytes that the proxy holds for one sandbox, on all its threads. */
#pragma once

#include "common/error.h"

#include <stdatomic.h>

struct budget {
	_Atomic size_t used, limit;
};

/* Small holdings go uncounted, so that ordinary requests share no cache line between threads. The limits on
 * connections and requests bound their sum. */
#define BUDGET_GRANULE (16 * KIB)

/* States that a holder, whose share is *share, now holds `bytes`. False if it grew and the sum is too much.
 */
static inline bool budget_update(struct budget *budget, size_t *share, size_t bytes)
{
	size_t before = *share;
	*share = bytes - bytes % BUDGET_GRANULE;
	if (*share == before)
		return true;
	size_t change = *share - before;
	return atomic_fetch_add(&budget->used, change) + change <= atomic_load(&budget->limit) ||
	       *share < before;
}

static inline bool budget_error(const struct budget *budget, struct error *err)
{
	return error_limit(err, "the sandbox has reached its limit of %zu buffered bytes",
			   (size_t)budget->limit);
}
