#include "common/table.h"

#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Open addressing with linear probing, at most half full. An empty slot has no value. */
struct table_slot {
	struct slice key;
	uint64_t hash;
	void *value;
};

enum { FIRST_CAPACITY = 8 };

static uint64_t hash_of(const struct table *table, struct slice key)
{
	return XXH3_64bits_withSeed(key.at, key.len, table->seed);
}

static struct table_slot *find_slot(const struct table *table, struct slice key, uint64_t hash)
{
	for (size_t i = hash;; i++) {
		struct table_slot *slot = &table->slots[i & (table->capacity - 1)];
		if (!slot->value || (slot->hash == hash && slice_equal(slot->key, key)))
			return slot;
	}
}

static bool grow(struct table *table)
{
	struct table bigger = *table;
	bigger.capacity = size_max(FIRST_CAPACITY, 2 * table->capacity);
	if (!table->capacity && getrandom(&bigger.seed, sizeof bigger.seed, 0) != sizeof bigger.seed)
		return false;
	bigger.slots = calloc(bigger.capacity, sizeof *bigger.slots);
	if (!bigger.slots)
		return false;
	for (size_t i = 0; i < table->capacity; i++)
		if (table->slots[i].value)
			*find_slot(&bigger, table->slots[i].key, table->slots[i].hash) = table->slots[i];
	free(table->slots);
	*table = bigger;
	return true;
}

void *table_get(const struct table *table, struct slice key)
{
	return table->count ? find_slot(table, key, hash_of(table, key))->value : NULL;
}

bool table_put(struct table *table, struct slice key, void *value)
{
	if (2 * (table->count + 1) > table->capacity && !grow(table))
		return false;
	uint64_t hash = hash_of(table, key);
	struct table_slot *slot = find_slot(table, key, hash);
	table->count += !slot->value;
	*slot = (struct table_slot){ key, hash, value };
	return true;
}

void table_remove(struct table *table, struct slice key)
{
	struct table_slot *slot = table->count ? find_slot(table, key, hash_of(table, key)) : NULL;
	if (!slot || !slot->value)
		return;
	size_t mask = table->capacity - 1;
	size_t gap = (size_t)(slot - table->slots);
	/* Pull back each later entry whose probe passed over the gap. */
	for (size_t i = (gap + 1) & mask; table->slots[i].value; i = (i + 1) & mask) {
		if (((i - table->slots[i].hash) & mask) >= ((i - gap) & mask)) {
			table->slots[gap] = table->slots[i];
			gap = i;
		}
	}
	table->slots[gap].value = NULL;
	table->count--;
}

void *table_next(const struct table *table, size_t *cursor)
{
	while (*cursor < table->capacity) {
		void *value = table->slots[(*cursor)++].value;
		if (value)
			return value;
	}
	return NULL;
}

void table_free(struct table *table)
{
	free(table->slots);
	*table = (struct table){ 0 };
}
