/* Both sides of HTTP/2, on a stream in memory. This file takes the place of proxy/exchange.c: it checks that
 * what a leg delivers would be the same message in HTTP/1.1, and echoes a request's body. */
#include "tests/fuzz/fuzz.h"

#include "inspect/http1.h"
#include "inspect/target.h"
#include "proxy/http2_side.h"

struct exchange {
	struct http_message head;
	struct http_fields trailers;
	uint64_t received;
};

struct peer {
	struct stream stream;
	struct slice unsent;
	size_t piece_size;
	short wanted;
};

static struct peer *peer_of(struct stream *stream)
{
	return CONTAINER_OF(stream, struct peer, stream);
}

static ssize_t receive(struct stream *stream, void *bytes, size_t size)
{
	struct peer *peer = peer_of(stream);
	struct slice piece = slice_first(peer->unsent, size_min(size, peer->piece_size));
	memcpy(bytes, piece.at, piece.len);
	peer->unsent = slice_after(peer->unsent, piece.len);
	return (ssize_t)piece.len;
}

static ssize_t discard(UNUSED struct stream *stream, struct slice bytes)
{
	fuzz_touch(bytes);
	return (ssize_t)bytes.len;
}

static bool watch(struct stream *stream, short wanted)
{
	peer_of(stream)->wanted = wanted;
	return true;
}

static void end_output(UNUSED struct stream *stream)
{
}

static void hang_up(struct stream *stream, UNUSED bool reset)
{
	peer_of(stream)->wanted = 0;
}

static bool faces_client(struct leg *leg)
{
	return http2_stream_of(leg)->side->role->faces_client;
}

static void check_as_http1(const struct http_message *head, bool is_request)
{
	struct buffer *out = fuzz_buffer();
	struct http_message again;
	if (is_request)
		http1_write_request(out, head);
	else
		http1_write_response(out, head, false, false);
	struct slice wire = buffer_slice(out);
	if (!(is_request ? fuzz_take_request(&wire, &again) : fuzz_take_response(&wire, &again))) {
		REQUIRE(fuzz_err.kind == ERROR_LIMIT);
		return;
	}
	REQUIRE(!wire.len && again.fields.count == head->fields.count && again.status == head->status);
	REQUIRE(slice_equal(again.method, head->method) && slice_equal(again.target, head->target));
	REQUIRE(!is_request || (again.body == head->body && again.length == head->length));
}

void exchange_head(struct leg *leg)
{
	struct target target;
	const struct http_field status = { SLICE(":status"), SLICE("200") };
	/* Policy lets no other request go on. */
	if (!faces_client(leg) ||
	    (leg->head->authority.len && target_parse(leg->head->target, &fuzz_arena, &target, &fuzz_err) &&
	     !target.scheme.len && !slice_equal(leg->head->method, SLICE("CONNECT"))))
		check_as_http1(leg->head, faces_client(leg));
	if (faces_client(leg))
		http2_stream_send_head(http2_stream_of(leg), &status, 1,
				       &(struct http_message){ .status = 200, .body = HTTP_BODY_UNSIZED });
}

void exchange_data(struct leg *leg, struct slice data)
{
	leg->exchange->received += data.len;
	REQUIRE(leg->head->body == HTTP_BODY_UNSIZED || leg->exchange->received <= leg->head->length);
	if (faces_client(leg))
		http2_stream_send_data(leg, data);
}

static unsigned whole_messages;

void exchange_end(struct leg *leg)
{
	REQUIRE(leg->head->body != HTTP_BODY_SIZED || leg->exchange->received == leg->head->length);
	if (faces_client(leg))
		http2_stream_send_end(leg, leg->trailers);
	leg->exchange = NULL;
	whole_messages++;
}

void exchange_drained(UNUSED struct leg *leg)
{
}

void exchange_malformed(struct leg *leg, UNUSED const struct error *err)
{
	leg->exchange = NULL;
	http2_stream_reset(http2_stream_of(leg), NGHTTP2_CANCEL);
}

void exchange_lost(struct leg *leg, UNUSED enum leg_loss loss, UNUSED const char *cause)
{
	leg->exchange = NULL;
}

static bool begin(struct http2_stream *stream)
{
	struct exchange *exchange = arena_array(&fuzz_arena, 1, sizeof *exchange);
	stream->leg = (struct leg){ NULL, exchange, &fuzz_arena, &exchange->head, &exchange->trailers };
	return true;
}

static void send_request(struct http2_side *side)
{
	const struct http_field pseudo[] = { { SLICE(":method"), SLICE("GET") },
					     { SLICE(":scheme"), SLICE("https") },
					     { SLICE(":authority"), SLICE("a.test") },
					     { SLICE(":path"), SLICE("/") } };
	struct http2_stream *stream = http2_stream_new(side);
	begin(stream);
	http2_stream_send_head(stream, pseudo, COUNT_OF(pseudo), &(struct http_message){ 0 });
	http2_stream_send_end(&stream->leg, stream->leg.trailers);
}

static void destroy(UNUSED struct http2_side *side)
{
}

/* A peer's timing changes what is valid, so pieces are not compared with the whole. */
static bool converse(struct slice in, bool with_client)
{
	static const struct stream_ops ops = { receive, discard, watch, end_output, hang_up };
	static struct loop loop;
	if (!loop.base)
		REQUIRE(loop_init(&loop, &fuzz_err));
	loop.stopping = true;
	const struct http2_role role = { with_client, HTTP_MAX_REQUEST_HEAD, .begin = begin,
					 .destroy = destroy };
	struct budget budget = { .limit = MIB };
	struct link_group group = { .loop = &loop, .budget = &budget };
	struct peer peer = { { &ops, .fd = -1 }, in, .piece_size = in.len % 2 ? SIZE_MAX : 1 + in.len % 64 };
	struct http2_side side;
	list_init(&group.links);
	whole_messages = 0;
	REQUIRE(http2_side_start(&side, &role, link_new(&group, &peer.stream, NULL, NULL)));
	if (!with_client)
		send_request(&side);
	for (loop_run(&loop); peer.wanted & EV_READ; loop_run(&loop))
		peer.stream.ready(peer.stream.owner, EV_READ);
	REQUIRE(!group.count && !budget.used);
	return whole_messages;
}

/* Frames of stream 1 or 3, but for the settings. Fields are HPACK without Huffman coding. */
#define FRAME(length, type_and_flags, id) "\0\0" length type_and_flags "\0\0\0" id
#define SETTINGS FRAME("\6", "\4\0", "\0") "\0\4\0\0\0\2"
#define PREFACE NGHTTP2_CLIENT_MAGIC SETTINGS
#define POST "\x83\x87\x84\1\1x"
#define BODY_AND_TRAILER FRAME("\3", "\0\0", "\1") "xyz" FRAME("\5", "\1\5", "\1") "\0\1t\1v"

FUZZ_TARGET(http2_request, SEED(PREFACE FRAME("\6", "\1\4", "\1") POST BODY_AND_TRAILER),
	    SEED(PREFACE FRAME("\6", "\1\0", "\1") POST FRAME(
		    "\14", "\11\4",
		    "\1") "\x0f\x0d\0013\x0f\x11\1x\x0f\x11\1y" BODY_AND_TRAILER FRAME("\4", "\10\0",
										       "\1") "\0\0\0\7"),
	    SEED(PREFACE FRAME("\14", "\1\5", "\3") "\x82\x87\4\3/a?\x0f\x17\2x." FRAME("\4", "\3\0",
											"\3") "\0\0\0\10"))
{
	return converse(in, true);
}

FUZZ_TARGET(http2_response, SEED(SETTINGS FRAME("\5", "\1\4", "\1") "\x88\x0f\x0d\0013" BODY_AND_TRAILER),
	    SEED(SETTINGS FRAME("\5", "\1\4", "\1") "\10\003103" FRAME("\1", "\1\5", "\1") "\x89" FRAME(
		    "\10", "\7\0", "\0") "\0\0\0\1\0\0\0\0"))
{
	return converse(in, false);
}
