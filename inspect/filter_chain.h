#pragma once

#include "inspect/filter.h"

/* One filter that runs `first`, then `second`. It owns both, and frees them at once if memory runs out. */
struct filter *filter_chain_new(struct filter *first, struct filter *second);
