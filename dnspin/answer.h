/* Answers a sandbox's DNS queries (RFC 1035) from its name map alone. No I/O. */
#pragma once

#include "common/buffer.h"
#include "dnspin/names.h"

/* Every answer fits a datagram without EDNS. */
enum { ANSWER_MAX_SIZE = 512 };

/* A query that got no address, and that a person would want to know of. */
struct answer_refusal {
	const char *code; /* NULL when there is nothing to tell */
	char reason[96];
	uint8_t name[NAMES_MAX_LENGTH + 1]; /* in lower case; any byte may occur */
	size_t name_len;
};

/* Appends the answer to *out. False if the message deserves none. */
MUST_CHECK bool answer_query(struct names *names, struct slice message, struct buffer *out,
			     struct answer_refusal *refusal);
