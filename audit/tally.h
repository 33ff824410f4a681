/* What a log adds up to: its top hosts, programs, sandboxes and denials, in bounded memory. The two records
 * of a long stream count once, as its last one says. A zeroed tally is empty. */
#pragma once

#include "audit/entry.h"
#include "audit/paint.h"
#include "audit/ranking.h"

enum tally_section { TALLY_HOSTS, TALLY_PROGRAMS, TALLY_SANDBOXES, TALLY_DENIALS, TALLY_SECTIONS };

struct tally {
	struct rank all;
	uint64_t allowed, audited, held;
	char first_time[40], last_time[40];
	struct ranking sections[TALLY_SECTIONS];
	struct table open_streams; /* their lines, by id */
	size_t open_bytes;
};

/* Both are false when memory runs out. tally_finish comes after the last record. */
MUST_CHECK bool tally_add(struct tally *tally, struct audit_entry *entry);
MUST_CHECK bool tally_finish(struct tally *tally);

/* At most `top` rows in each section. */
void tally_paint(const struct tally *tally, struct painter *painter, size_t top);
void tally_write_json(const struct tally *tally, struct buffer *out, size_t top);

void tally_free(struct tally *tally);
