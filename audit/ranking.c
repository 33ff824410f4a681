#include "audit/ranking.h"

static int compare_ranks(const void *first, const void *second)
{
	const struct rank *a = *(struct rank *const *)first, *b = *(struct rank *const *)second;
	if (a->count != b->count)
		return a->count > b->count ? -1 : 1;
	int order = memcmp(a->name.at, b->name.at, size_min(a->name.len, b->name.len));
	return order ? order : (int)a->name.len - (int)b->name.len;
}

void ranking_sort(struct ranking *ranking)
{
	if (ranking->count)
		qsort(ranking->ranks, ranking->count, sizeof *ranking->ranks, compare_ranks);
}

static void keep_first(struct ranking *ranking, size_t count)
{
	while (ranking->count > count) {
		struct rank *rank = ranking->ranks[--ranking->count];
		table_remove(&ranking->by_name, rank->name);
		free(rank);
	}
}

struct rank *ranking_get(struct ranking *ranking, struct slice name)
{
	name = slice_first(name, RANKING_LONGEST_NAME);
	struct rank *rank = table_get(&ranking->by_name, name);
	if (rank)
		return rank;
	if (ranking->count == RANKING_MOST_NAMES) {
		ranking_sort(ranking);
		keep_first(ranking, RANKING_MOST_NAMES / 2);
		ranking->has_forgotten = true;
	}
	if (!ranking->ranks)
		ranking->ranks = calloc(RANKING_MOST_NAMES, sizeof *ranking->ranks);
	rank = ranking->ranks ? malloc(sizeof *rank + name.len) : NULL;
	if (!rank)
		return NULL;
	*rank = (struct rank){ .name = slice_of(memcpy(rank + 1, name.at, name.len), name.len) };
	if (!table_put(&ranking->by_name, rank->name, rank)) {
		free(rank);
		return NULL;
	}
	return ranking->ranks[ranking->count++] = rank;
}

void ranking_free(struct ranking *ranking)
{
	keep_first(ranking, 0);
	table_free(&ranking->by_name);
	free(MOVE(ranking->ranks));
}
