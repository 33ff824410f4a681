/* Compressed bodies (RFC 9110 section 8.4). */
#pragma once

#include "inspect/filter.h"
#include "inspect/http_message.h"

enum content_coding {
	CONTENT_CODING_OTHER, /* one that cannot be decoded here, or several */
	CONTENT_CODING_IDENTITY,
	CONTENT_CODING_GZIP,
	CONTENT_CODING_DEFLATE,
};

enum content_coding content_coding_of(const struct http_message *message);

/* Narrows the request's Accept-Encoding to what can be decoded. Call it if the reply will be read. */
void content_coding_narrow(struct http_message *request);

/* For GZIP or DEFLATE. A step adds at most FILTER_STEP_SIZE. A body that is corrupt, cut short or followed by
 * other bytes breaks the stream; an empty one does not. NULL when out of memory. */
struct filter *content_coding_decoder_new(enum content_coding coding);
