#include "inspect/http1.h"

#define CRLF SLICE("\r\n")
#define MAX_TRAILERS (16 * KIB)
#define MAX_CHUNK_FRAMING (4 * KIB)

/* llhttp lets bare LF and folded lines through, so lines are checked before it sees them. Finds the blank
 * line that ends a head or the trailers. */
static enum http1_step find_blank_line(struct http1_reader *reader, struct slice in, size_t limit,
				       size_t *len, struct error *err)
{
	struct slice window = slice_first(in, limit);
	struct slice rest = slice_after(window, reader->scanned), line;
	while (slice_cut(&rest, '\n', &line)) {
		if (!slice_ends_with(line, SLICE("\r")) ||
		    slice_has_byte(slice_first(line, line.len - 1), '\r')) {
			error_invalid(err, "a line does not end in CRLF");
			return HTTP1_REJECT;
		}
		if (line.at[0] == ' ' || line.at[0] == '\t') {
			error_invalid(err, "a header line is folded");
			return HTTP1_REJECT;
		}
		reader->scanned = window.len - rest.len;
		if (line.len == 1) {
			*len = reader->scanned;
			reader->scanned = 0;
			return HTTP1_DONE;
		}
	}
	if (in.len < limit)
		return HTTP1_NEED_MORE;
	error_limit(err, "the headers are larger than the limit of %zu bytes", limit);
	return HTTP1_REJECT;
}

enum http1_step http1_find_head(struct http1_reader *reader, struct slice *in, size_t limit,
				struct slice *head, struct error *err)
{
	while (slice_skip(in, CRLF))
		continue;
	size_t len = 0;
	enum http1_step step = find_blank_line(reader, *in, limit, &len, err);
	return step == HTTP1_DONE && !slice_take(in, len, head) ? HTTP1_REJECT : step;
}

/* What llhttp's callbacks fill. It is given whole heads and whole trailers, so no span is split. */
struct parsing {
	struct http_message *message;
	struct http_fields *fields;
	struct arena *arena;
	struct slice name, value, data;
	bool ended, is_chunked, chunks_ended, lacks_memory;
};

static struct parsing *parsing_of(llhttp_t *parser)
{
	return parser->data;
}

static int on_url(llhttp_t *parser, const char *at, size_t len)
{
	parsing_of(parser)->message->target = slice_of(at, len);
	return HPE_OK;
}

static int on_status(llhttp_t *parser, const char *at, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (((uint8_t)at[i] < ' ' && at[i] != '\t') || at[i] == 0x7f)
			return -1;
	parsing_of(parser)->message->reason = slice_of(at, len);
	return HPE_OK;
}

static int on_name(llhttp_t *parser, const char *at, size_t len)
{
	parsing_of(parser)->name = slice_of(at, len);
	return HPE_OK;
}

static int on_value(llhttp_t *parser, const char *at, size_t len)
{
	parsing_of(parser)->value = slice_trim(slice_of(at, len));
	return HPE_OK;
}

static int on_field_complete(llhttp_t *parser)
{
	struct parsing *p = parsing_of(parser);
	bool added = p->name.len && http_fields_add(p->fields, p->arena, p->name, p->value);
	p->lacks_memory = p->name.len && !added;
	p->name = p->value = SLICE_EMPTY;
	return added ? HPE_OK : -1;
}

/* Only a chunked body is left to llhttp, so it is told that there is no upgrade to stop for. */
static int on_head_complete(llhttp_t *parser)
{
	parser->upgrade = 0;
	parsing_of(parser)->ended = true;
	/* llhttp 9 has forgotten this by the end of a head whose status allows no body. */
	parsing_of(parser)->is_chunked = parser->flags & F_CHUNKED;
	return HPE_OK;
}

static int on_data(llhttp_t *parser, const char *at, size_t len)
{
	parsing_of(parser)->data = slice_of(at, len);
	return HPE_PAUSED;
}

static int on_chunk_header(llhttp_t *parser)
{
	parsing_of(parser)->chunks_ended = parser->content_length == 0;
	return parser->content_length ? HPE_OK : HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
	.on_url = on_url,
	.on_status = on_status,
	.on_header_field = on_name,
	.on_header_value = on_value,
	.on_header_value_complete = on_field_complete,
	.on_headers_complete = on_head_complete,
	.on_body = on_data,
	.on_chunk_header = on_chunk_header,
};

/* Advances *in to where llhttp stopped. */
static bool parse(struct http1_reader *reader, struct parsing *parsing, struct slice *in, struct error *err)
{
	llhttp_t *parser = &reader->parser;
	parser->data = parsing;
	llhttp_errno_t result = llhttp_execute(parser, (const char *)in->at, in->len);
	parser->data = NULL;
	if (result == HPE_OK) {
		*in = SLICE_EMPTY;
	} else if (result == HPE_PAUSED) {
		*in = slice_after(*in, (size_t)((const uint8_t *)llhttp_get_error_pos(parser) - in->at));
		llhttp_resume(parser);
	} else if (result == HPE_CB_HEADER_VALUE_COMPLETE) {
		return parsing && parsing->lacks_memory ? error_memory(err)
							: error_invalid(err, "a header has no name");
	} else {
		return error_invalid(err, "malformed HTTP: %s", llhttp_get_error_reason(parser));
	}
	return true;
}

static bool parse_head(struct http1_reader *reader, struct slice head, struct arena *arena,
		       struct http_message *message, struct error *err)
{
	struct parsing parsing = { .message = message, .fields = &message->fields, .arena = arena };
	if (!parse(reader, &parsing, &head, err))
		return false;
	if (!parsing.ended || reader->parser.http_major != 1)
		return error_invalid(err, "the message is neither HTTP/1.0 nor HTTP/1.1");
	reader->is_http_1_0 = reader->parser.http_minor == 0;
	message->closes = reader->is_http_1_0 &&
			  !http_fields_list(&message->fields, SLICE("connection"), SLICE("keep-alive"));
	if (!http_message_settle(message, arena, err))
		return false;
	if (message->body == HTTP_BODY_UNSIZED && reader->is_http_1_0)
		return error_invalid(err, "HTTP/1.0 has no Transfer-Encoding");
	/* llhttp does not take "chunked" followed by a tab for chunked, and would hand the framing on as
	 * data. */
	if (message->body == HTTP_BODY_UNSIZED && !parsing.is_chunked)
		return error_invalid(err, "Transfer-Encoding is not just `chunked`");
	reader->framing = message->body == HTTP_BODY_UNSIZED ? HTTP1_CHUNKED : HTTP1_COUNTED;
	reader->remaining = message->length;
	reader->framing_bytes = 0;
	return true;
}

bool http1_parse_request(struct http1_reader *reader, struct slice head, struct arena *arena,
			 struct http_message *message, struct error *err)
{
	if (!arena_copy(arena, head, &head))
		return error_memory(err);
	struct slice method;
	slice_cut(&head, ' ', &method);
	if (!http_is_token(method))
		return error_invalid(err, "the request line does not begin with a method");
	message->method = method;
	struct slice rest = head, line;
	slice_cut(&rest, '\r', &line);

	/* llhttp knows a fixed list of methods and treats some specially, so it reads each request as a POST.
	 * Only CONNECT has a target of another form. */
	llhttp_init(&reader->parser, HTTP_REQUEST, &callbacks);
	struct slice stand_in = slice_equal(method, SLICE("CONNECT")) ? SLICE("CONNECT ") : SLICE("POST ");
	if (!parse(reader, NULL, &stand_in, err) || !parse_head(reader, head, arena, message, err))
		return false;
	/* llhttp takes RTSP/1.0 too. */
	if (!slice_ends_with(line, reader->is_http_1_0 ? SLICE(" HTTP/1.0") : SLICE(" HTTP/1.1")))
		return error_invalid(err, "the message is neither HTTP/1.0 nor HTTP/1.1");
	if (slice_equal(method, SLICE("CONNECT")) && slice_has_byte(message->target, '/'))
		return error_invalid(err, "the target of CONNECT is not HOST:PORT");
	if (!message->authority.len && !reader->is_http_1_0)
		return error_invalid(err, "the request has no Host");
	return true;
}

bool http1_parse_response(struct http1_reader *reader, struct slice head, bool answers_head_request,
			  struct arena *arena, struct http_message *message, struct error *err)
{
	if (!arena_copy(arena, head, &head))
		return error_memory(err);
	/* llhttp 9.3 takes RTSP/1.0 and ICE/1.0 too. */
	if (!slice_starts_with(head, SLICE("HTTP/")))
		return error_invalid(err, "the message is neither HTTP/1.0 nor HTTP/1.1");
	llhttp_init(&reader->parser, HTTP_RESPONSE, &callbacks);
	if (!parse_head(reader, head, arena, message, err))
		return false;
	unsigned status = message->status = reader->parser.status_code;
	if (status < 100)
		return error_invalid(err, "the status is %u", status);

	if (status < 200 || status == 204) {
		message->has_length = false;
		message->length = 0;
	}
	if (answers_head_request || status < 200 || status == 204 || status == 304) {
		/* A body that comes anyway would be taken for the next response. */
		message->closes |= status == 204 && message->body != HTTP_BODY_NONE;
		message->body = HTTP_BODY_NONE;
		reader->framing = HTTP1_COUNTED;
		reader->remaining = 0;
	} else if (reader->framing == HTTP1_COUNTED && !message->has_length) {
		message->body = HTTP_BODY_UNSIZED;
		message->closes = true;
		reader->framing = HTTP1_UNTIL_CLOSE;
	}
	return true;
}

static enum http1_step read_trailers(struct http1_reader *reader, struct slice *in, struct arena *arena,
				     struct http_fields *trailers, struct error *err)
{
	size_t len = 0;
	struct slice lines;
	enum http1_step step = find_blank_line(reader, *in, MAX_TRAILERS, &len, err);
	if (step != HTTP1_DONE)
		return step;
	if (!slice_take(in, len, &lines) || !arena_copy(arena, lines, &lines)) {
		error_memory(err);
		return HTTP1_REJECT;
	}
	struct parsing parsing = { .fields = trailers, .arena = arena };
	if (!parse(reader, &parsing, &lines, err))
		return HTTP1_REJECT;
	http_trailers_settle(trailers);
	return HTTP1_DONE;
}

static enum http1_step read_chunks(struct http1_reader *reader, struct slice *in, struct slice *data,
				   struct error *err)
{
	struct parsing parsing = { 0 };
	size_t before = in->len;
	if (!parse(reader, &parsing, in, err))
		return HTTP1_REJECT;
	reader->framing_bytes += before - in->len - parsing.data.len;
	if (reader->framing_bytes > MAX_CHUNK_FRAMING) {
		error_limit(err, "a chunk's extensions are longer than %zu bytes", MAX_CHUNK_FRAMING);
		return HTTP1_REJECT;
	}
	if (parsing.chunks_ended)
		reader->framing = HTTP1_TRAILERS;
	if (!parsing.data.len)
		return HTTP1_NEED_MORE;
	reader->framing_bytes = 0;
	*data = parsing.data;
	return HTTP1_DATA;
}

enum http1_step http1_read_body(struct http1_reader *reader, struct slice *in, struct slice *data,
				struct arena *arena, struct http_fields *trailers, struct error *err)
{
	while (reader->framing == HTTP1_CHUNKED && in->len) {
		enum http1_step step = read_chunks(reader, in, data, err);
		if (step != HTTP1_NEED_MORE)
			return step;
	}
	if (reader->framing == HTTP1_TRAILERS)
		return read_trailers(reader, in, arena, trailers, err);
	bool counted = reader->framing == HTTP1_COUNTED;
	if (counted && !reader->remaining)
		return HTTP1_DONE;
	if (!in->len)
		return HTTP1_NEED_MORE;
	*data = counted && reader->remaining < in->len ? slice_first(*in, reader->remaining) : *in;
	*in = slice_after(*in, data->len);
	if (counted)
		reader->remaining -= data->len;
	return HTTP1_DATA;
}
