/* What did not go through in one sandbox, for the person who ran it: many clients show no reason.
 * Any thread may add to it. */
#pragma once

#include "audit/record.h"

#include <pthread.h>

enum { SUMMARY_LINES = 10 };

enum summary_kind { SUMMARY_DENIED, SUMMARY_AUDITED, SUMMARY_FAILED, SUMMARY_KINDS };

struct summary {
	pthread_mutex_t lock;
	struct summary_section {
		uint64_t total;
		size_t line_count;
		struct summary_line {
			char *text;
			uint64_t count;
			struct audit_id first_id;
		} lines[SUMMARY_LINES];
	} sections[SUMMARY_KINDS];
};

void summary_init(struct summary *summary);
void summary_free(struct summary *summary);

void summary_add(struct summary *summary, enum summary_kind kind, const struct audit_record *record);

uint64_t summary_total(struct summary *summary, enum summary_kind kind);

/* Printable lines; none if all went through. */
void summary_write(struct summary *summary, struct buffer *out);
