/* HTTP/1.1 on the wire (RFC 9112): read with llhttp, behind stricter checks than its own, and written anew.
 * One reader serves one direction of one connection. After a failure it must not be used again. */
#pragma once

#include "common/buffer.h"
#include "inspect/http_message.h"

#include <llhttp.h>

enum http1_step { HTTP1_REJECT, HTTP1_NEED_MORE, HTTP1_DATA, HTTP1_DONE };

enum http1_framing { HTTP1_COUNTED, HTTP1_CHUNKED, HTTP1_TRAILERS, HTTP1_UNTIL_CLOSE };

/* Zero it before the first message. */
struct http1_reader {
	llhttp_t parser;
	size_t scanned; /* bytes of an incomplete head that are already checked */
	enum http1_framing framing;
	uint64_t remaining;
	size_t framing_bytes; /* read since the last byte of data */
	bool is_http_1_0;
};

/* Looks for a whole head at the start of *in. HTTP1_DONE moves it to *head. HTTP1_NEED_MORE takes only blank
 * lines: call again with what is left and what comes next. */
MUST_CHECK enum http1_step http1_find_head(struct http1_reader *reader, struct slice *in, size_t limit,
					   struct slice *head, struct error *err);

/* Parse a head that http1_find_head gave into the zeroed *message, copying it into the arena.
 * After a failure the method and target are set if they could be read. */
MUST_CHECK bool http1_parse_request(struct http1_reader *reader, struct slice head, struct arena *arena,
				    struct http_message *message, struct error *err);
MUST_CHECK bool http1_parse_response(struct http1_reader *reader, struct slice head,
				     bool answers_head_request, struct arena *arena,
				     struct http_message *message, struct error *err);

/* Reads the body of the message just parsed; *in may be split anywhere.
 * HTTP1_DATA: *data is a piece of *in. HTTP1_DONE: *trailers, empty at first, is complete.
 * HTTP1_NEED_MORE: call again with what is left and what comes next. */
MUST_CHECK enum http1_step http1_read_body(struct http1_reader *reader, struct slice *in, struct slice *data,
					   struct arena *arena, struct http_fields *trailers,
					   struct error *err);

/* A server that expects no body may leave it unread, and then take it for another request, which nobody has
 * judged. So such a request is written with `Connection: close`, and must be its connection's last. */
static inline bool http1_request_is_last(const struct http_message *request)
{
	return request->body != HTTP_BODY_NONE && !http_method_takes_body(request->method);
}

/* Failures show in the buffer's `failed`. An unsized body is announced as chunked, except to an
 * HTTP/1.0 client, for whom it ends with the connection. */
void http1_write_request(struct buffer *out, const struct http_message *request);
void http1_write_response(struct buffer *out, const struct http_message *response, bool to_http_1_0,
			  bool closes);
void http1_write_chunk(struct buffer *out, struct slice data);
void http1_write_last_chunk(struct buffer *out, const struct http_fields *trailers);
