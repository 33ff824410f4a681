/* Appends sealed batches to one file, whose lock the caller holds. Failures set errno. */
#pragma once

#include "audit/chain.h"

/* Where the chain stands at the end of a file. */
struct log_end {
	struct chain_hash head;
	struct buffer unsealed; /* a killed writer's whole lines, which the next seal covers too */
	uint64_t size;
};

/* Reads the end of a regular file of end->size bytes, and drops half a record that a killed writer left
 * there. A file without a seal leaves the head as it was. */
MUST_CHECK bool log_file_resume(int fd, struct log_end *end);

/* When the disk fills, the records that fit stay, sealed, and no half of one. */
MUST_CHECK bool log_file_append(int fd, struct log_end *end, struct buffer *batch);
