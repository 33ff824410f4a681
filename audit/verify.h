/* Checks a log's hash chain (audit/chain.h). */
#pragma once

#include "audit/chain.h"
#include "audit/reader.h"

struct verification {
	const char *anchor; /* a head noted earlier, which the chain must hold; may be NULL */
	void (*on_fault)(const struct verification *verification, const char *description);

	uint64_t record_count, batch_count, fault_count;
	uint64_t unsealed_count; /* lines at the end, from a write that was or is cut short */
	bool has_lost_beginning; /* to retention */
	struct chain_hash head;
};

/* False if the log cannot be read. Faults are counted, and do not stop it. */
MUST_CHECK bool verify_log(struct audit_reader *reader, struct verification *verification, struct error *err);
