/* How suspicious a sandbox's last minute has been. Repeats of one event count once, and only a few different
 * events of each sign count, so that no amount of ordinary failure adds up to a finding. */
#pragma once

#include "sandbox-setup/sentinel_event.h"

enum { SCORE_FINDING = 20, SCORE_WINDOW_MS = 60000 };

/* Start with a zeroed one. */
struct score {
	struct score_mark {
		uint64_t expires_ms;
		size_t len;
		uint8_t what[SENTINEL_MAX_TEXT / 2];
	} marks[SIGNS][SENTINEL_MOST_COUNTED];
};

void score_add(struct score *score, enum sign sign, struct slice what, uint64_t now_ms);
unsigned score_total(const struct score *score, uint64_t now_ms);

/* What counts now, the weightiest first, as one printable line. */
void score_explain(const struct score *score, uint64_t now_ms, struct buffer *out);
