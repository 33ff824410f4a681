/* Counters for Prometheus, fed from the records. Each worker has its own, so counting takes no lock, and any
 * thread may read them. No label comes from the workload. docs/metrics.md lists them. */
#pragma once

#include "audit/record.h"

enum {
	METRICS_DECISIONS = 4,
	METRICS_LAYERS = 8,
	METRICS_STATUS_CLASSES = 5,
	METRICS_BUCKETS = 13,
	METRICS_CODES = 96,
};

/* Zeroed at first. */
struct metrics {
	_Atomic uint64_t decisions[METRICS_DECISIONS][METRICS_LAYERS];
	_Atomic uint64_t responses[METRICS_STATUS_CLASSES];
	_Atomic uint64_t durations[METRICS_BUCKETS], duration_us;
	_Atomic uint64_t errors, findings, credential_uses, bytes_sent, bytes_received;

	struct metrics_code {
		char name[48];
		_Atomic uint64_t count;
	} codes[METRICS_CODES];
	_Atomic size_t code_count;
	_Atomic uint64_t other_codes;
};

/* Only one thread may change a given `metrics`. */
void metrics_count(struct metrics *metrics, const struct audit_record *record);
void metrics_merge(struct metrics *total, const struct metrics *part);

/* In the text format of Prometheus. A name gets the prefix postern_; one that ends in _total is a counter,
 * and any other a gauge. */
void metrics_write(struct buffer *out, const struct metrics *metrics);
void metrics_write_value(struct buffer *out, const char *name, const char *help, uint64_t value);
