/* The commonest names in a stream, in bounded memory. When there are too many, the rarer half is forgotten,
 * so counts are exact unless `has_forgotten`, and then they may be too low. A zeroed ranking is empty. */
#pragma once

#include "common/table.h"

enum { RANKING_MOST_NAMES = 16384, RANKING_LONGEST_NAME = 512 };

struct rank {
	uint64_t count, denied, failed, bytes_sent, bytes_received;
	struct slice name;
};

struct ranking {
	struct table by_name;
	struct rank **ranks;
	size_t count;
	bool has_forgotten;
};

/* Finds or adds a name, cut to the limit. Valid until the next call. NULL when out of memory. */
struct rank *ranking_get(struct ranking *ranking, struct slice name);

/* Puts `ranks` in order, commonest first. */
void ranking_sort(struct ranking *ranking);

void ranking_free(struct ranking *ranking);
