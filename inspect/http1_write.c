#include "inspect/http1.h"

#define CRLF SLICE("\r\n")

static void write_field(struct buffer *out, struct slice name, struct slice value)
{
	buffer_add(out, name);
	buffer_add(out, SLICE(": "));
	buffer_add(out, value);
	buffer_add(out, CRLF);
}

static void write_fields(struct buffer *out, const struct http_fields *fields)
{
	for (size_t i = 0; i < fields->count; i++)
		write_field(out, fields->items[i].name, fields->items[i].value);
}

static void write_framing(struct buffer *out, const struct http_message *message, bool chunked)
{
	if (message->body == HTTP_BODY_UNSIZED) {
		if (chunked)
			buffer_add(out, SLICE("Transfer-Encoding: chunked\r\n"));
	} else if (message->has_length) {
		buffer_add(out, SLICE("Content-Length: "));
		buffer_add_uint(out, message->length);
		buffer_add(out, CRLF);
	}
	if (http_message_upgrades(message)) {
		write_field(out, SLICE("Upgrade"), message->upgrade);
		buffer_add(out, SLICE("Connection: Upgrade\r\n"));
	}
}

void http1_write_request(struct buffer *out, const struct http_message *request)
{
	buffer_add(out, request->method);
	buffer_add_byte(out, ' ');
	buffer_add(out, request->target);
	buffer_add(out, SLICE(" HTTP/1.1\r\n"));
	write_field(out, SLICE("Host"), request->authority);
	write_fields(out, &request->fields);
	write_framing(out, request, true);
	if (http1_request_is_last(request))
		buffer_add(out, SLICE("Connection: close\r\n"));
	if (request->accepts_trailers)
		buffer_add(out, SLICE("TE: trailers\r\nConnection: TE\r\n"));
	buffer_add(out, CRLF);
}

void http1_write_response(struct buffer *out, const struct http_message *response, bool to_http_1_0,
			  bool closes)
{
	buffer_add(out, SLICE("HTTP/1.1 "));
	buffer_add_uint(out, response->status);
	buffer_add_byte(out, ' ');
	buffer_add(out, response->reason.len ? response->reason : http_status_phrase(response->status));
	buffer_add(out, CRLF);
	write_fields(out, &response->fields);
	write_framing(out, response, !to_http_1_0);
	if (closes)
		buffer_add(out, SLICE("Connection: close\r\n"));
	else if (to_http_1_0)
		buffer_add(out, SLICE("Connection: keep-alive\r\n"));
	buffer_add(out, CRLF);
}

void http1_write_chunk(struct buffer *out, struct slice data)
{
	if (!data.len)
		return;
	buffer_printf(out, "%zx\r\n", data.len);
	buffer_add(out, data);
	buffer_add(out, CRLF);
}

void http1_write_last_chunk(struct buffer *out, const struct http_fields *trailers)
{
	buffer_add(out, SLICE("0\r\n"));
	write_fields(out, trailers);
	buffer_add(out, CRLF);
}
