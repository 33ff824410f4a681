/* WebSocket (RFC 6455): the handshake, whole messages for judging, and frame borders. */
#pragma once

#include "inspect/filter.h"
#include "inspect/http_message.h"

#define WEBSOCKET_MAX_MESSAGE (4 * MIB)

enum websocket_direction { WEBSOCKET_TO_SERVER, WEBSOCKET_TO_CLIENT };

enum websocket_close_code {
	WEBSOCKET_PROTOCOL_ERROR = 1002,
	WEBSOCKET_INVALID_TEXT = 1007,
	WEBSOCKET_POLICY_VIOLATION = 1008,
	WEBSOCKET_TOO_BIG = 1009,
	WEBSOCKET_INTERNAL_ERROR = 1011,
};

/* Whether Upgrade lists `websocket`, validly or not. */
static inline bool websocket_is_requested(const struct http_message *request)
{
	return http_list_has(request->upgrade, SLICE("websocket"));
}

/* Fails on anything but a valid upgrade request. */
MUST_CHECK bool websocket_check_request(const struct http_message *request, struct error *err);

/* Leaves the server no choice but plain frames: no extension, and no other protocol. */
void websocket_narrow_request(struct http_message *request);

/* Fails unless the 101 agrees to just that request. */
MUST_CHECK bool websocket_check_response(const struct http_message *request,
					 const struct http_message *response, struct error *err);

struct websocket_message {
	bool is_text; /* then it is valid UTF-8 */
	struct slice payload;
};

/* True passes the message. To replace it, point its payload at bytes that last until the next call or the end
 * of the step. False refuses it, with *err set, and breaks the stream. */
typedef bool websocket_judge(void *context, struct websocket_message *message, struct error *err);

/* Holds each message until it is whole and judged, then writes it as one frame. Control frames pass at once,
 * and whatever follows a close frame is dropped. The output always ends at a frame border.
 * NULL when out of memory. */
struct filter *websocket_filter_new(enum websocket_direction direction, websocket_judge *judge,
				    void *context);

/* After a step failed: the code to close with. */
enum websocket_close_code websocket_filter_close_code(const struct filter *filter);

/* Whether a close frame has passed, after which no other may be written. */
bool websocket_filter_has_closed(const struct filter *filter);

/* The reason is made printable and cut to the 123 bytes that fit. Failures show in the buffer's `failed`. */
void websocket_write_close(struct buffer *out, enum websocket_direction direction,
			   enum websocket_close_code code, struct slice reason);

/* Follows frames that are relayed unread, to find where a close frame can go in. Zero it first. */
struct websocket_tracker {
	uint64_t payload_left;
	uint8_t header[14];
	uint8_t header_len;
	bool has_closed; /* a close frame has begun, after which no other may be written */
};

/* Follows all of these bytes. */
void websocket_tracker_follow(struct websocket_tracker *tracker, struct slice bytes);

/* Follows bytes only as far as a border, and says how many that took: none if it is at one. */
size_t websocket_tracker_finish_frame(struct websocket_tracker *tracker, struct slice bytes);

static inline bool websocket_tracker_at_border(const struct websocket_tracker *tracker)
{
	return !tracker->header_len && !tracker->payload_left;
}
