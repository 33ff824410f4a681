/* The remote channel, from the first byte after TLS: its frames, its records and its control messages. */
#include "tests/fuzz/fuzz.h"

#include "proxy/bridge.h"
#include "proxy/remote_address.h"

#include <sys/socket.h>

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" FRAME("\0", "\4", "\0", "\0")
#define FRAME(len, type, flags, stream) "\0\0" len type flags "\0\0\0" stream
#define OPEN(stream) FRAME("\x0e", "\1", "\4", stream) "\2\7CONNECT\1\3p:1"

enum { MOST_STREAMS = 4, MOST_BUFFERED = 4096, LONGEST_RECORD = 64 };

/* A server whose streams each wait for a record, and then echo. */
static struct harness {
	struct loop loop;
	struct stream socket;
	struct slice arriving;
	short watched;
	struct mux mux;
	struct bridge bridge;
	int control;
	struct stream *streams[MOST_STREAMS];
	size_t records;
	bool has_closed;
} bench;

static ssize_t socket_receive(UNUSED struct stream *stream, void *bytes, size_t size)
{
	struct slice piece = slice_first(bench.arriving, size);
	memcpy(bytes, piece.at, piece.len);
	bench.arriving = slice_after(bench.arriving, piece.len);
	return (ssize_t)piece.len;
}

static ssize_t socket_send(UNUSED struct stream *stream, struct slice bytes)
{
	fuzz_touch(bytes);
	return (ssize_t)bytes.len;
}

static bool socket_watch(UNUSED struct stream *stream, short wanted)
{
	bench.watched = wanted;
	return true;
}

static void socket_end_output(UNUSED struct stream *stream)
{
}

static void socket_free(UNUSED struct stream *stream, UNUSED bool reset)
{
	bench.watched = 0;
}

static void on_stream(void *owner, UNUSED short event)
{
	struct stream **slot = owner, *stream = *slot;
	struct slice in = mux_stream_peek(stream), body;
	enum record_step step = record_take(&in, LONGEST_RECORD, &body);
	if (step == RECORD_DONE) {
		bench.records++;
		REQUIRE(stream->ops->send(stream, body) <= (ssize_t)body.len);
		mux_stream_consume(stream, RECORD_HEADER_SIZE + body.len);
	} else if (step == RECORD_TOO_LONG || mux_stream_has_ended(stream) || mux_stream_is_closed(stream)) {
		stream->ops->free(MOVE(*slot), step == RECORD_TOO_LONG);
	} else {
		mux_stream_await_more(stream);
	}
}

static void on_bridge_ended(UNUSED struct bridge *bridge)
{
	mux_finish(&bench.mux);
}

static void on_opened(UNUSED struct mux *mux, struct stream *stream)
{
	int pair[2];
	if (bench.control < 0) {
		REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);
		bench.control = pair[1];
		bench.bridge = (struct bridge){ .longest_message = LONGEST_RECORD, .ended = on_bridge_ended };
		REQUIRE(bridge_start(&bench.bridge, &bench.loop, stream, pair[0]));
		return;
	}
	size_t slot = 0;
	while (bench.streams[slot])
		REQUIRE(++slot < MOST_STREAMS);
	bench.streams[slot] = stream;
	stream->ready = on_stream;
	stream->owner = &bench.streams[slot];
	stream->ops->watch(stream, EV_READ);
}

static void on_closed(UNUSED struct mux *mux)
{
	bench.has_closed = true;
}

static void feed(struct slice piece)
{
	bench.arriving = piece;
	if (bench.watched & EV_READ)
		bench.socket.ready(bench.socket.owner, EV_READ);
	loop_run(&bench.loop);
	REQUIRE(bench.mux.stream_count <= MOST_STREAMS && bench.mux.buffered <= MOST_BUFFERED);
}

/* The first byte is the size of the pieces. Whatever comes, all is given back once the peer has left. */
FUZZ_TARGET(remote_channel,
	    SEED("\7" PREFACE OPEN("\1") FRAME("\6", "\0", "\0", "\1") "\0\0\0\2{}" OPEN("\3")
			 FRAME("\7", "\0", "\1", "\3") "\0\0\0\3abc"),
	    SEED("\xff" PREFACE OPEN("\1") OPEN("\3") FRAME("\4", "\3", "\0", "\3") "\0\0\0\x08" FRAME(
		    "\4", "\x08", "\0", "\1") "\0\1\0\0" FRAME("\x08", "\6", "\0", "\0") "12345678" OPEN("\5")
			 OPEN("\7") OPEN("\x09") OPEN("\x0b")))
{
	static const struct stream_ops ops = { socket_receive, socket_send, socket_watch, socket_end_output,
					       socket_free };
	static const struct mux_handler handler = { .opened = on_opened, .closed = on_closed };
	static const struct mux_terms terms = { &handler, MOST_STREAMS, MOST_BUFFERED, 1 };
	REQUIRE(bench.loop.base || loop_init(&bench.loop, &fuzz_err));
	size_t piece_size = in.len && in.at[0] ? in.at[0] : SIZE_MAX;
	bench.loop.stopping = true;
	bench.socket = (struct stream){ .ops = &ops, .fd = -1 };
	bench.control = -1;
	bench.records = 0;
	bench.has_closed = false;
	mux_start(&bench.mux, &bench.loop, &terms, &bench.socket, NULL);
	for (in = slice_after(in, 1); in.len; in = slice_after(in, piece_size))
		feed(fuzz_copy(slice_first(in, piece_size)));
	feed(SLICE(""));
	fd_closep(&bench.control);
	REQUIRE(bench.has_closed && !bench.bridge.stream);
	REQUIRE(!bench.mux.stream_count && !bench.mux.buffered && !bench.mux.windows_lent);
	for (size_t i = 0; i < MOST_STREAMS; i++)
		REQUIRE(!bench.streams[i]);
	return bench.records;
}

FUZZ_TARGET(remote_address, SEED("proxy.test:8443"), SEED("vsock:2:8443"), SEED("[::1]:1"), SEED("vsock:1"))
{
	const char *text = arena_string(&fuzz_arena, in);
	struct remote_target target;
	struct remote_address address;
	char formatted[REMOTE_ADDRESS_TEXT_SIZE];
	if (text && remote_address_parse_listener(text, &address))
		REQUIRE(remote_target_parse(remote_address_format(&address, formatted), &target) ||
			slice_starts_with(in, SLICE("vsock:")));
	if (!text || !remote_target_parse(text, &target))
		return false;
	REQUIRE(target.port && !*target.host == !!target.cid);
	return true;
}
