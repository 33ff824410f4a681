/* A hash table from bytes to pointers. Keys are borrowed and must outlive their entries. The hash is seeded
 * at random, so a workload cannot aim at one bucket. A zeroed table is empty. */
#pragma once

#include "common/slice.h"

struct table_slot;

struct table {
	struct table_slot *slots;
	size_t count, capacity;
	uint64_t seed;
};

/* NULL when absent. Many threads may read a table that none changes. */
void *table_get(const struct table *table, struct slice key);

/* Adds or replaces. `value` is not NULL. False when out of memory. */
MUST_CHECK bool table_put(struct table *table, struct slice key, void *value);

void table_remove(struct table *table, struct slice key);

/* Visits the values in no order: start *cursor at 0, and stop at NULL. Change nothing meanwhile. */
void *table_next(const struct table *table, size_t *cursor);

/* Frees neither keys nor values. */
void table_free(struct table *table);
