/* wslay's event layer checks masking, reserved bits, opcodes, the order of fragments and UTF-8. It is an
 * endpoint rather than a relay, so it is used only to read: payloads are gathered here, and the pongs and
 * closes that it wants to send are thrown away. */
#include "inspect/websocket_frame.h"

#include <wslay/wslay.h>

struct websocket_filter {
	struct filter filter;
	enum websocket_direction direction;
	websocket_judge *judge;
	void *context;
	wslay_event_context_ptr wslay;
	struct websocket_tracker tracker;
	struct buffer close_frame; /* as it came, until it is whole */

	struct buffer message, control;
	bool is_text;
	uint8_t opcode; /* of the current frame */

	bool has_closed;
	enum websocket_close_code failure; /* 0 until there is one */

	/* During a step */
	struct slice *in;
	struct buffer *out;
	struct error *err;
};

#define fail(f, code, ...) ((f)->failure = (code), error_write((f)->err, kind_of(code), __VA_ARGS__))

static enum error_kind kind_of(enum websocket_close_code code)
{
	return code == WEBSOCKET_TOO_BIG          ? ERROR_LIMIT
	       : code == WEBSOCKET_INTERNAL_ERROR ? ERROR_MEMORY
						  : ERROR_INVALID;
}

static bool has_ended(const struct websocket_filter *f)
{
	return f->failure || f->has_closed;
}

static struct slice take_within_frame(struct websocket_filter *f, size_t most)
{
	struct slice bytes =
		slice_first(*f->in, websocket_frame_follow(&f->tracker, slice_first(*f->in, most)));
	*f->in = slice_after(*f->in, bytes.len);
	return bytes;
}

/* wslay skips two bytes of each piece of a close frame when it checks the reason, so it gets that whole. */
static struct slice next_for_wslay(struct websocket_filter *f, size_t most)
{
	struct slice bytes = take_within_frame(f, most);
	if (!f->tracker.has_closed)
		return bytes;
	if (!buffer_add(&f->close_frame, bytes) || buffer_len(&f->close_frame) > most)
		fail(f, WEBSOCKET_PROTOCOL_ERROR, "a WebSocket close frame is too long");
	return websocket_tracker_at_border(&f->tracker) && !f->failure ? buffer_slice(&f->close_frame)
								       : SLICE_EMPTY;
}

static ssize_t give_input(wslay_event_context_ptr wslay, uint8_t *to, size_t room, UNUSED int flags,
			  void *data)
{
	struct websocket_filter *f = data;
	struct slice bytes = has_ended(f) || !f->in->len ? SLICE_EMPTY : next_for_wslay(f, room);
	if (!bytes.len) {
		wslay_event_set_error(wslay, WSLAY_ERR_WOULDBLOCK);
		return -1;
	}
	memcpy(to, bytes.at, bytes.len);
	return (ssize_t)bytes.len;
}

static ssize_t discard_output(UNUSED wslay_event_context_ptr wslay, UNUSED const uint8_t *bytes, size_t len,
			      UNUSED int flags, UNUSED void *data)
{
	return (ssize_t)len;
}

static int mask_discarded_output(UNUSED wslay_event_context_ptr wslay, uint8_t *mask, size_t len,
				 UNUSED void *data)
{
	memset(mask, 0, len);
	return 0;
}

static void on_frame_start(UNUSED wslay_event_context_ptr wslay,
			   const struct wslay_event_on_frame_recv_start_arg *frame, void *data)
{
	struct websocket_filter *f = data;
	f->opcode = frame->opcode;
	if (wslay_is_ctrl_frame(f->opcode))
		return;
	if (f->opcode != WSLAY_CONTINUATION_FRAME)
		f->is_text = f->opcode == WSLAY_TEXT_FRAME;
	if (frame->payload_length > WEBSOCKET_MAX_MESSAGE - buffer_len(&f->message))
		fail(f, WEBSOCKET_TOO_BIG, "a WebSocket message is longer than %zu bytes",
		     WEBSOCKET_MAX_MESSAGE);
}

static void on_payload(UNUSED wslay_event_context_ptr wslay,
		       const struct wslay_event_on_frame_recv_chunk_arg *chunk, void *data)
{
	struct websocket_filter *f = data;
	struct buffer *gathered = wslay_is_ctrl_frame(f->opcode) ? &f->control : &f->message;
	if (!f->failure && !buffer_add(gathered, slice_of(chunk->data, chunk->data_length)))
		fail(f, WEBSOCKET_INTERNAL_ERROR, "out of memory");
}

static void pass(struct websocket_filter *f, uint8_t opcode, struct slice payload)
{
	websocket_frame_write(f->out, f->direction, opcode, payload);
	if (f->out->failed)
		fail(f, WEBSOCKET_INTERNAL_ERROR, "out of memory");
}

/* wslay would refuse 1012 to 1014, which were registered after RFC 6455. */
static bool is_valid_close(struct slice payload)
{
	if (payload.len < 2)
		return !payload.len;
	unsigned code = payload.at[0] << 8 | payload.at[1];
	return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
	       (code >= 3000 && code <= 4999);
}

static void end_control_frame(struct websocket_filter *f)
{
	bool closes = f->opcode == WSLAY_CONNECTION_CLOSE;
	if (closes && !is_valid_close(buffer_slice(&f->control)))
		fail(f, WEBSOCKET_PROTOCOL_ERROR, "a WebSocket close frame has an invalid code");
	else
		pass(f, f->opcode, buffer_slice(&f->control));
	f->has_closed = closes && !f->failure;
	buffer_free(&f->control);
}

static void end_message(struct websocket_filter *f)
{
	struct websocket_message message = { f->is_text, buffer_slice(&f->message) };
	if (f->judge(f->context, &message, f->err))
		pass(f, f->is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME, message.payload);
	else
		f->failure = WEBSOCKET_POLICY_VIOLATION;
	buffer_free(&f->message);
}

static void on_frame_end(UNUSED wslay_event_context_ptr wslay, void *data)
{
	struct websocket_filter *f = data;
	if (!f->failure && wslay_is_ctrl_frame(f->opcode))
		end_control_frame(f);
}

/* Unlike the end of its last frame, this comes only once the whole text has proved to be UTF-8. */
static void on_message(UNUSED wslay_event_context_ptr wslay,
		       const struct wslay_event_on_msg_recv_arg *message, void *data)
{
	struct websocket_filter *f = data;
	if (!f->failure && !wslay_is_ctrl_frame(message->opcode))
		end_message(f);
}

static void read_frames(struct websocket_filter *f)
{
	int result = wslay_event_recv(f->wslay);
	if (!result)
		result = wslay_event_send(f->wslay);
	if (has_ended(f) || (!result && wslay_event_get_read_enabled(f->wslay)))
		return;
	if (result == WSLAY_ERR_NOMEM)
		fail(f, WEBSOCKET_INTERNAL_ERROR, "out of memory");
	else if (wslay_event_get_status_code_sent(f->wslay) == WSLAY_CODE_INVALID_FRAME_PAYLOAD_DATA)
		fail(f, WEBSOCKET_INVALID_TEXT, "WebSocket text is not UTF-8");
	else
		fail(f, WEBSOCKET_PROTOCOL_ERROR, "a WebSocket frame is malformed or out of order");
}

static bool step(struct filter *filter, struct slice *in, UNUSED bool last, struct buffer *out,
		 struct error *err)
{
	struct websocket_filter *f = CONTAINER_OF(filter, struct websocket_filter, filter);
	if (f->failure)
		return error_invalid(err, "the WebSocket has already failed");
	f->in = in;
	f->out = out;
	f->err = err;
	if (!f->has_closed)
		read_frames(f);
	if (f->has_closed)
		*in = SLICE_EMPTY;
	if (has_ended(f))
		buffer_free(&f->message);
	return !f->failure;
}

static void filter_free(struct filter *filter)
{
	struct websocket_filter *f = CONTAINER_OF(filter, struct websocket_filter, filter);
	wslay_event_context_free(f->wslay);
	buffer_free(&f->close_frame);
	buffer_free(&f->message);
	buffer_free(&f->control);
	free(f);
}

struct filter *websocket_filter_new(enum websocket_direction direction, websocket_judge *judge, void *context)
{
	static const struct wslay_event_callbacks callbacks = {
		give_input,   discard_output, mask_discarded_output, on_frame_start, on_payload,
		on_frame_end, on_message,
	};
	AUTO(freep) struct websocket_filter *f = malloc(sizeof *f);
	if (!f)
		return NULL;
	*f = (struct websocket_filter){
		.filter = { .step = step, .free = filter_free },
		.direction = direction,
		.judge = judge,
		.context = context,
		.close_frame = buffer_with_limit(WEBSOCKET_MAX_HEADER + WEBSOCKET_MAX_CONTROL),
		.message = buffer_with_limit(WEBSOCKET_MAX_MESSAGE),
		.control = buffer_with_limit(WEBSOCKET_MAX_CONTROL),
	};
	/* A server may echo a credential. */
	f->message.wipe = direction == WEBSOCKET_TO_CLIENT;
	if (direction == WEBSOCKET_TO_SERVER ? wslay_event_context_server_init(&f->wslay, &callbacks, f)
					     : wslay_event_context_client_init(&f->wslay, &callbacks, f))
		return NULL;
	wslay_event_config_set_no_buffering(f->wslay, 1);
	wslay_event_config_set_max_recv_msg_length(f->wslay, UINT64_MAX);
	return &MOVE(f)->filter;
}

enum websocket_close_code websocket_filter_close_code(const struct filter *filter)
{
	return CONTAINER_OF(filter, const struct websocket_filter, filter)->failure;
}

bool websocket_filter_has_closed(const struct filter *filter)
{
	return CONTAINER_OF(filter, const struct websocket_filter, filter)->has_closed;
}
