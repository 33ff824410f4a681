#include "proxy/score.h"

#include "common/text.h"

void score_add(struct score *score, enum sign sign, struct slice what, uint64_t now_ms)
{
	struct score_mark *marks = score->marks[sign], *chosen = NULL;
	what = slice_first(what, sizeof marks->what);
	for (struct score_mark *mark = marks; mark < marks + sign_meanings[sign].most_counted; mark++) {
		if (slice_equal(what, slice_of(mark->what, mark->len))) {
			mark->expires_ms = now_ms + SCORE_WINDOW_MS;
			return;
		}
		if (!chosen || mark->expires_ms < chosen->expires_ms)
			chosen = mark;
	}
	if (!chosen)
		return;
	*chosen = (struct score_mark){ .expires_ms = now_ms + SCORE_WINDOW_MS, .len = what.len };
	if (what.len)
		memcpy(chosen->what, what.at, what.len);
}

unsigned score_total(const struct score *score, uint64_t now_ms)
{
	unsigned total = 0;
	for (size_t sign = 0; sign < SIGNS; sign++)
		for (size_t i = 0; i < sign_meanings[sign].most_counted; i++)
			total += score->marks[sign][i].expires_ms > now_ms ? sign_meanings[sign].weight : 0;
	return total;
}

static void explain_sign(const struct score *score, enum sign sign, uint64_t now_ms, struct buffer *out,
			 size_t *count)
{
	const struct sign_meaning *meaning = &sign_meanings[sign];
	for (size_t i = 0; i < meaning->most_counted; i++) {
		const struct score_mark *mark = &score->marks[sign][i];
		if (mark->expires_ms <= now_ms)
			continue;
		buffer_printf(out, "%s%s ", (*count)++ ? ", " : "", sentinel_kind_names[meaning->kind]);
		text_add_printable(out, slice_of(mark->what, mark->len));
		buffer_printf(out, " (%u)", meaning->weight);
	}
}

void score_explain(const struct score *score, uint64_t now_ms, struct buffer *out)
{
	size_t count = 0;
	for (unsigned weight = SCORE_FINDING; weight; weight--)
		for (size_t sign = 0; sign < SIGNS; sign++)
			if (sign_meanings[sign].weight == weight)
				explain_sign(score, sign, now_ms, out, &count);
}
