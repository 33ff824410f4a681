#include "proxy/model_tap.h"

#include "inspect/content_coding.h"
#include "inspect/model_prompt.h"
#include "inspect/websocket.h"

/* For one sandbox. Past it, exchanges go unread, which bounds the memory. */
enum { MOST_TAPS = 64 };

/* No honest reply expands more, and nothing paces one that does. */
enum { MOST_EXPANSION = 128 };

struct model_tap {
	struct tracer *tracer;
	struct tie_run asker;
	struct flow *request;
	struct flow_tap request_tap, response_tap;
	struct filter *request_decoder, *response_decoder; /* of compression or frames; may be NULL */
	bool has_frames;
	struct model_prompt prompt;
	struct model_reply *reply;
};

static void on_command(void *context, const struct model_command *command)
{
	struct model_tap *tap = context;
	AUTO(arena_free) struct arena arena = arena_with_limit(MIB);
	tracer_note_command(tap->tracer, tap->asker, command, model_prompt_text(&tap->prompt, &arena));
}

static void on_call(void *context, const struct model_call *call)
{
	model_command_find(call, on_command, context);
}

static void read_request(struct model_tap *tap, struct slice text)
{
	model_prompt_read(&tap->prompt, text);
}

static void read_response(struct model_tap *tap, struct slice text)
{
	model_reply_read(tap->reply, text);
}

static bool on_client_message(void *context, struct websocket_message *message, UNUSED struct error *err)
{
	if (message->is_text)
		read_request(context, message->payload);
	message->payload = SLICE_EMPTY;
	return true;
}

static bool on_server_message(void *context, struct websocket_message *message, UNUSED struct error *err)
{
	struct model_tap *tap = context;
	if (message->is_text)
		model_reply_read_event(tap->reply, message->payload);
	message->payload = SLICE_EMPTY;
	return true;
}

/* Frames are read by their filter's judge, so what that puts out is dropped. False when it can go no further.
 */
static bool decode(struct model_tap *tap, struct filter *decoder, struct slice data,
		   void (*read)(struct model_tap *tap, struct slice text))
{
	if (!decoder) {
		read(tap, data);
		return true;
	}
	AUTO(buffer_free) struct buffer out = buffer_with_limit(2 * WEBSOCKET_MAX_MESSAGE);
	size_t most = FILTER_STEP_SIZE + MOST_EXPANSION * data.len, total = 0;
	struct error ignored;
	do {
		buffer_clear(&out);
		if (!decoder->step(decoder, &data, false, &out, &ignored) ||
		    (total += buffer_len(&out)) > most)
			return false;
		if (!tap->has_frames)
			read(tap, buffer_slice(&out));
	} while (data.len || buffer_len(&out));
	return true;
}

static void see_nothing(UNUSED struct flow_tap *flow_tap, UNUSED struct slice data, UNUSED bool is_last)
{
}

static void see_request(struct flow_tap *flow_tap, struct slice data, UNUSED bool is_last)
{
	struct model_tap *tap = CONTAINER_OF(flow_tap, struct model_tap, request_tap);
	if (!decode(tap, tap->request_decoder, data, read_request))
		flow_tap->see = see_nothing;
}

static void see_response(struct flow_tap *flow_tap, struct slice data, bool is_last)
{
	struct model_tap *tap = CONTAINER_OF(flow_tap, struct model_tap, response_tap);
	if (is_last)
		model_reply_end(tap->reply);
	else if (!decode(tap, tap->response_decoder, data, read_response))
		flow_tap->see = see_nothing;
}

/* Whether the body can be read. */
static bool choose_decoder(const struct http_message *head, struct filter **decoder)
{
	enum content_coding coding = content_coding_of(head);
	return coding == CONTENT_CODING_IDENTITY ||
	       (coding != CONTENT_CODING_OTHER && (*decoder = content_coding_decoder_new(coding)));
}

struct model_tap *model_tap_new(struct connection *connection, struct flow *request, struct slice path)
{
	struct tracer *tracer = &connection->tenancy->tenant->tracer;
	bool has_frames = websocket_is_requested(&request->head);
	if (!(has_frames || slice_equal(request->head.method, SLICE("POST"))) ||
	    !model_reply_is_expected(path) || !tracer->store || tracer->taps >= MOST_TAPS)
		return NULL;
	struct model_tap *tap = malloc(sizeof *tap);
	if (!tap)
		return NULL;
	tracer->taps++;
	*tap = (struct model_tap){ .tracer = tracer,
				   .asker = connection->call->trace.caller,
				   .request = request,
				   .request_tap.see = see_request,
				   .response_tap.see = see_response };
	content_coding_narrow(&request->head);
	if (has_frames) {
		websocket_narrow_request(&request->head);
	} else if (choose_decoder(&request->head, &tap->request_decoder)) {
		request->before_filter = &tap->request_tap;
		see_request(&tap->request_tap, buffer_slice(&request->held), false);
	}
	return tap;
}

static bool choose_frame_decoders(struct model_tap *tap)
{
	if (!websocket_is_requested(&tap->request->head))
		return false;
	tap->has_frames = true;
	tap->request_decoder = websocket_filter_new(WEBSOCKET_TO_SERVER, on_client_message, tap);
	if (tap->request_decoder)
		tap->request->before_filter = &tap->request_tap;
	return (tap->response_decoder = websocket_filter_new(WEBSOCKET_TO_CLIENT, on_server_message, tap));
}

void model_tap_read_response(struct model_tap *tap, struct flow *response)
{
	unsigned status = response->head.status;
	bool is_readable = status == 101
				   ? choose_frame_decoders(tap)
				   : status == 200 && choose_decoder(&response->head, &tap->response_decoder);
	if (is_readable && (tap->reply = model_reply_new(on_call, tap)))
		response->after_filter = &tap->response_tap;
}

void model_tap_free(struct model_tap *tap)
{
	if (!tap)
		return;
	if (tap->request_decoder)
		tap->request_decoder->free(tap->request_decoder);
	if (tap->response_decoder)
		tap->response_decoder->free(tap->response_decoder);
	model_prompt_free(&tap->prompt);
	model_reply_free(tap->reply);
	tap->tracer->taps--;
	free(tap);
}
