/* Received HTTP/2 fields as a version-neutral message. nghttp2 has checked their syntax and order. */
#include "proxy/http2_side.h"

static void set_pseudo_header(struct http_message *head, struct slice name, struct slice value)
{
	uint64_t status;
	if (slice_equal(name, SLICE(":method")))
		head->method = value;
	else if (slice_equal(name, SLICE(":path")))
		head->target = value;
	else if (slice_equal(name, SLICE(":authority")))
		head->authority = value;
	else if (slice_equal(name, SLICE(":status")) && slice_to_uint(value, 999, &status))
		head->status = (unsigned)status;
}

bool http2_fields_add(struct http2_stream *stream, struct slice name, struct slice value, struct error *err)
{
	struct leg *leg = &stream->leg;
	size_t limit = stream->side->role->max_head;
	if (stream->field_bytes > limit)
		return error_limit(err, "the headers are larger than the limit of %zu bytes", limit);
	value = slice_trim(value);
	uint8_t *copy = arena_alloc(leg->arena, name.len + value.len);
	if (!copy)
		return error_memory(err);
	value.at = memcpy(mempcpy(copy, name.at, name.len), value.at, value.len);
	name.at = copy;
	if (slice_starts_with(name, SLICE(":"))) {
		set_pseudo_header(leg->head, name, value);
		return true;
	}
	struct http_fields *fields = stream->has_head ? leg->trailers : &leg->head->fields;
	return http_fields_add(fields, leg->arena, name, value) || error_memory(err);
}

/* RFC 9113 section 8.2.3: HTTP/1.1 takes only one Cookie field. */
static bool join_cookies(struct http_fields *fields, struct arena *arena)
{
	struct slice name = SLICE("cookie"), value;
	if (http_fields_count(fields, name) < 2)
		return true;
	AUTO(buffer_free) struct buffer joined = buffer_with_limit(HTTP_MAX_RESPONSE_HEAD);
	for (size_t i = 0; i < fields->count; i++) {
		if (slice_equal(fields->items[i].name, name)) {
			buffer_add(&joined, buffer_len(&joined) ? SLICE("; ") : SLICE_EMPTY);
			buffer_add(&joined, fields->items[i].value);
		}
	}
	http_fields_remove(fields, name);
	return !joined.failed && arena_copy(arena, buffer_slice(&joined), &value) &&
	       http_fields_add(fields, arena, name, value);
}

bool http2_fields_settle(struct http2_stream *stream, bool ends_stream, struct error *err)
{
	struct leg *leg = &stream->leg;
	struct http_message *head = leg->head;
	if (stream->has_head) {
		http_trailers_settle(leg->trailers);
		return true;
	}
	if (!stream->side->role->faces_client && head->status < 100)
		return error_invalid(err, "the status is %u", head->status);
	if (!http_message_settle(head, leg->arena, err))
		return false;
	if (stream->expects_no_body || head->status == 204 || head->status == 304)
		head->body = HTTP_BODY_NONE;
	else if (!head->has_length && !ends_stream)
		head->body = HTTP_BODY_UNSIZED;
	return join_cookies(&head->fields, leg->arena) || error_memory(err);
}
