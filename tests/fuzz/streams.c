/* Filters that rewrite a stream as it passes. */
#include "tests/fuzz/fuzz.h"

#include "inspect/content_coding.h"
#include "inspect/json_view.h"
#include "inspect/tool_filter.h"
#include "inspect/websocket.h"

#include "common/text.h"

#define TOOLS \
	"{\"id\":1,\"result\":{\"tools\":[{\"name\":\"hidden\"},{\"name\":\"kept\"},{\"name\":\"h\\u0069\"}" \
	"]}}"

static bool judge_message(UNUSED void *context, struct websocket_message *message, struct error *err)
{
	REQUIRE(!message->is_text || text_is_utf8(message->payload));
	return !slice_starts_with(message->payload, SLICE("no")) || error_invalid(err, "refused");
}

/* Masks are random, so what counts is the messages that a second filter finds in the first one's output. */
static bool note_message(void *out, struct websocket_message *message, UNUSED struct error *err)
{
	buffer_printf(out, "%d %zu ", message->is_text, message->payload.len);
	return buffer_add(out, message->payload);
}

static bool read_frames(const void *context, struct slice in, size_t piece_size, struct buffer *out)
{
	enum websocket_direction direction = *(const enum websocket_direction *)context;
	struct buffer *frames = fuzz_buffer();
	struct websocket_tracker tracker = { 0 };
	bool is_sound =
		fuzz_filter(websocket_filter_new(direction, judge_message, NULL), in, piece_size, frames);
	websocket_tracker_follow(&tracker, buffer_slice(frames));
	REQUIRE(websocket_tracker_at_border(&tracker));
	REQUIRE(fuzz_filter(websocket_filter_new(direction, note_message, out), buffer_slice(frames),
			    SIZE_MAX, fuzz_buffer()));
	return is_sound;
}

static bool track_frames(UNUSED const void *context, struct slice in, size_t piece_size, struct buffer *out)
{
	struct websocket_tracker tracker = { 0 };
	for (; in.len; in = slice_after(in, piece_size))
		websocket_tracker_follow(&tracker, slice_first(in, piece_size));
	return buffer_printf(out, "%ju %d %d", (uintmax_t)tracker.payload_left, tracker.header_len,
			     tracker.has_closed);
}

FUZZ_TARGET(websocket,
	    SEED("\x01\x82\0\0\0\0a\xc3\x89\x80\1\2\3\4\x80\x81\0\0\0\0\xa9\x88\x82\0\0\0\0\3\xe8"),
	    SEED("\x82\2hi\x8a\0\x81\2no"), SEED("\x82\x7e\0\x7ez"), SEED("\x82\x7f\0\0\0\0\0\1\0\0z"))
{
	enum websocket_direction direction =
		in.len > 1 && in.at[1] & 0x80 ? WEBSOCKET_TO_SERVER : WEBSOCKET_TO_CLIENT;
	fuzz_split(track_frames, NULL, in, NULL);
	return fuzz_split(read_frames, &direction, in, NULL);
}

FUZZ_TARGET(
	websocket_handshake,
	SEED("GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
	     "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
	     "Sec-WebSocket-Protocol: a, b\r\nSec-WebSocket-Extensions: x\r\n\r\n"
	     "HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Protocol: b\r\n"
	     "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n"))
{
	struct http_message request, response;
	if (!fuzz_take_request(&in, &request) || !websocket_check_request(&request, &fuzz_err))
		return false;
	websocket_narrow_request(&request);
	if (!fuzz_take_response(&in, &response) || !websocket_check_response(&request, &response, &fuzz_err))
		return false;
	REQUIRE(!http_fields_get(&response.fields, SLICE("sec-websocket-extensions")).len);
	return true;
}

static bool keeps_tool(UNUSED void *context, struct slice tool)
{
	return !slice_starts_with(tool, SLICE("h"));
}

static bool filter_tools(const void *response, struct slice in, size_t piece_size, struct buffer *out)
{
	return fuzz_filter(tool_filter_new(response, keeps_tool, NULL), in, piece_size, out);
}

static bool filters_once_for_all(struct slice type, struct slice in, struct slice *once)
{
	struct http_message response = { .status = 200, .body = HTTP_BODY_UNSIZED };
	struct buffer *twice = fuzz_buffer();
	REQUIRE(http_fields_add(&response.fields, &fuzz_arena, SLICE("Content-Type"), type));
	if (!fuzz_split(filter_tools, &response, in, once))
		return false;
	REQUIRE(filter_tools(&response, *once, SIZE_MAX, twice) && slice_equal(*once, buffer_slice(twice)));
	return true;
}

FUZZ_TARGET(tool_list, SEED(TOOLS), SEED("[" TOOLS ", {\"result\":{\"tools\":[ 1 ]}}]"))
{
	struct slice out;
	struct json_view root;
	if (!filters_once_for_all(SLICE("application/json"), in, &out))
		return false;
	REQUIRE(!json_view_parse(in, &root, &fuzz_err) || json_view_parse(out, &root, &fuzz_err));
	return true;
}

FUZZ_TARGET(tool_events, SEED("\xef\xbb\xbf: note\r\nevent: message\rdata: " TOOLS "\nid: 1\n\n"),
	    SEED("data:{\"result\":{\"tools\":[\r\ndata: {\"name\":\"h\"},\r\ndata\r\ndata: "
		 "{}]}}\r\n\r\ndata: " TOOLS))
{
	struct slice out;
	return filters_once_for_all(SLICE("text/event-stream"), in, &out);
}

static bool decode(const void *coding, struct slice in, size_t piece_size, struct buffer *out)
{
	return fuzz_filter(content_coding_decoder_new(*(const enum content_coding *)coding), in, piece_size,
			   out);
}

FUZZ_TARGET(content_coding, SEED("\x1f\x8b\x08\0\0\0\0\0\0\3\x4b\4\0\x43\xbe\xb7\xe8\1\0\0\0"),
	    SEED("\x78\x9c\x4b\4\0\0\x62\0\x62"), SEED("\x4b\x4c\x44\2\0"))
{
	enum content_coding coding =
		slice_starts_with(in, SLICE("\x1f")) ? CONTENT_CODING_GZIP : CONTENT_CODING_DEFLATE;
	return fuzz_split(decode, &coding, in, NULL);
}
