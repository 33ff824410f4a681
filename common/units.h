/* Sizes and lengths of time as people write them. */
#pragma once

#include "common/slice.h"

/* Bytes, or a whole number of K, M, G or T, which count in 1024s and may be followed by B or iB. */
MUST_CHECK bool units_parse_size(struct slice text, uint64_t *bytes);

/* Whole numbers of s, m, h, d and w, as in 90s or 1h30m. */
MUST_CHECK bool units_parse_duration(struct slice text, uint64_t *seconds);

struct units_text {
	char text[24];
};

/* At most six characters for any likely value: 512B, 1.5K, 120M; 0.2ms, 35ms, 1.2s, 4m05s, 2h10m. */
struct units_text units_format_size(uint64_t bytes);
struct units_text units_format_duration(uint64_t microseconds);
