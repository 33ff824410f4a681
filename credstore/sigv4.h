/* AWS Signature Version 4. No I/O and no clock. */
#pragma once

#include "inspect/filter.h"
#include "inspect/http_message.h"

#include <time.h>

enum { SIGV4_DIGEST_SIZE = 32, SIGV4_HEX_SIZE = 2 * SIGV4_DIGEST_SIZE + 1 };

struct sigv4_signer {
	struct slice access_key_id, secret_access_key, region, service;
	time_t time;
	bool keeps_segments; /* the path is signed with its empty and dot segments */
	bool encodes_once;   /* the path's escapes are undone first. S3 wants both. */

	/* Set by sigv4_sign, for signing chunks */
	char timestamp[sizeof "YYYYMMDDTHHMMSSZ"];
	const char *scope;
	uint8_t key[SIGV4_DIGEST_SIZE];
	char signature[SIGV4_HEX_SIZE];
};

/* Adds X-Amz-Date and Authorization to a request that has neither. Its target is in origin form.
 * `payload` is the body's hash or a word such as UNSIGNED-PAYLOAD. False when out of memory. */
MUST_CHECK bool sigv4_sign(struct sigv4_signer *signer, struct http_message *request, struct slice payload,
			   struct arena *arena);

/* SHA-256 in hexadecimal. */
MUST_CHECK bool sigv4_hash(struct slice bytes, char hex[SIGV4_HEX_SIZE]);

/* The region that a host under amazonaws.com names, or the empty slice. */
struct slice sigv4_region_of_host(struct slice host);

/* Signs anew the chunks of a STREAMING-AWS4-HMAC-SHA256-PAYLOAD body, whose length stays the same. The filter
 * lives in the arena, like the signer, which has signed the head. NULL when out of memory. */
struct filter *sigv4_chunk_filter_new(struct sigv4_signer *signer, struct arena *arena);
