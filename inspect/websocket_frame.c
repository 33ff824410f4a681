/* RFC 6455 section 5.2 */
#include "inspect/websocket_frame.h"

#include "common/text.h"

#include <sys/random.h>
#include <wslay/wslay.h>

enum { FINAL = 0x80, OPCODE = 0x0f, MASKED = 0x80, LENGTH = 0x7f, LENGTH_16 = 126, LENGTH_64 = 127 };
enum { MASK_LEN = 4, CODE_LEN = 2 };

static size_t extended_length_len(uint8_t second_byte)
{
	uint8_t length = second_byte & LENGTH;
	return length == LENGTH_64 ? 8 : length == LENGTH_16 ? 2 : 0;
}

static size_t header_len(uint8_t second_byte)
{
	return 2 + extended_length_len(second_byte) + (second_byte & MASKED ? MASK_LEN : 0);
}

/* One system call serves many frames. */
static bool draw_mask(uint8_t *mask)
{
	static _Thread_local uint8_t pool[256];
	static _Thread_local size_t left;
	if (!left && getrandom(pool, sizeof pool, 0) != sizeof pool)
		return false;
	left = (left ? left : sizeof pool) - MASK_LEN;
	memcpy(mask, pool + left, MASK_LEN);
	return true;
}

static void copy_masked(uint8_t *to, struct slice from, const uint8_t *mask)
{
	uint64_t wide_mask, word;
	memcpy(mempcpy(&wide_mask, mask, MASK_LEN), mask, MASK_LEN);
	size_t i = 0;
	for (; from.len - i >= sizeof word; i += sizeof word) {
		memcpy(&word, from.at + i, sizeof word);
		word ^= wide_mask;
		memcpy(to + i, &word, sizeof word);
	}
	for (; i < from.len; i++)
		to[i] = from.at[i] ^ mask[i % MASK_LEN];
}

void websocket_frame_write(struct buffer *out, enum websocket_direction direction, uint8_t opcode,
			   struct slice payload)
{
	uint8_t second = payload.len < LENGTH_16     ? payload.len
			 : payload.len <= UINT16_MAX ? LENGTH_16
						     : LENGTH_64;
	if (direction == WEBSOCKET_TO_SERVER)
		second |= MASKED;
	size_t len = header_len(second) + payload.len;
	uint8_t *next = buffer_reserve(out, len), mask[MASK_LEN] = { 0 };
	if (!next || ((second & MASKED) && !draw_mask(mask))) {
		out->failed = true;
		return;
	}
	*next++ = FINAL | opcode;
	*next++ = second;
	for (size_t i = extended_length_len(second); i > 0; i--)
		*next++ = (uint64_t)payload.len >> (8 * (i - 1));
	if (second & MASKED)
		next = mempcpy(next, mask, MASK_LEN);
	copy_masked(next, payload, mask);
	buffer_commit(out, len);
}

void websocket_write_close(struct buffer *out, enum websocket_direction direction,
			   enum websocket_close_code code, struct slice reason)
{
	AUTO(buffer_free) struct buffer payload = buffer_with_limit(KIB);
	buffer_add_byte(&payload, code >> 8);
	buffer_add_byte(&payload, code & 0xff);
	/* What is cut here ends up past the limit anyway, as escaping only lengthens. */
	text_add_printable(&payload, slice_first(reason, WEBSOCKET_MAX_CONTROL + 4));
	out->failed |= payload.failed;
	struct slice whole = buffer_slice(&payload);
	size_t len = size_min(whole.len, WEBSOCKET_MAX_CONTROL);
	while (len > CODE_LEN && len < whole.len && (whole.at[len] & 0xc0) == 0x80)
		len--;
	websocket_frame_write(out, direction, WSLAY_CONNECTION_CLOSE, slice_first(whole, len));
}

static void follow_header_byte(struct websocket_tracker *tracker, uint8_t byte)
{
	const uint8_t *header = tracker->header;
	tracker->header[tracker->header_len++] = byte;
	tracker->has_closed |= (header[0] & OPCODE) == WSLAY_CONNECTION_CLOSE;
	if (tracker->header_len < header_len(header[1]))
		return;
	size_t extended = extended_length_len(header[1]);
	tracker->payload_left = extended ? 0 : header[1] & LENGTH;
	for (size_t i = 0; i < extended; i++)
		tracker->payload_left = tracker->payload_left << 8 | header[2 + i];
	tracker->header_len = 0;
}

size_t websocket_frame_follow(struct websocket_tracker *tracker, struct slice bytes)
{
	size_t taken = 0;
	while (taken < bytes.len && !tracker->payload_left) {
		follow_header_byte(tracker, bytes.at[taken++]);
		if (!tracker->header_len)
			break;
	}
	size_t payload =
		bytes.len - taken < tracker->payload_left ? bytes.len - taken : tracker->payload_left;
	tracker->payload_left -= payload;
	return taken + payload;
}

void websocket_tracker_follow(struct websocket_tracker *tracker, struct slice bytes)
{
	while (bytes.len)
		bytes = slice_after(bytes, websocket_frame_follow(tracker, bytes));
}

size_t websocket_tracker_finish_frame(struct websocket_tracker *tracker, struct slice bytes)
{
	return websocket_tracker_at_border(tracker) ? 0 : websocket_frame_follow(tracker, bytes);
}
