/* HTTP/1.1 messages and their targets. */
#include "tests/fuzz/fuzz.h"

#include "inspect/http1.h"
#include "inspect/target.h"

struct wire {
	struct http1_reader reader;
	struct slice arrived, coming;
	size_t piece_size;
};

static bool receive(struct wire *wire)
{
	struct slice piece = slice_first(wire->coming, wire->piece_size);
	if (!piece.len)
		return false;
	wire->coming = slice_after(wire->coming, piece.len);
	wire->arrived = slice_of(piece.at - wire->arrived.len, wire->arrived.len + piece.len);
	return true;
}

static bool read_head(struct wire *wire, bool is_request, struct http_message *message)
{
	struct slice head;
	enum http1_step step;
	do
		step = http1_find_head(&wire->reader, &wire->arrived, HTTP_MAX_RESPONSE_HEAD, &head,
				       &fuzz_err);
	while (step == HTTP1_NEED_MORE && receive(wire));
	return step == HTTP1_DONE &&
	       (is_request
			? http1_parse_request(&wire->reader, head, &fuzz_arena, message, &fuzz_err)
			: http1_parse_response(&wire->reader, head, false, &fuzz_arena, message, &fuzz_err));
}

static bool read_body(struct wire *wire, struct buffer *body, struct http_fields *trailers)
{
	for (;;) {
		struct slice data;
		enum http1_step step = http1_read_body(&wire->reader, &wire->arrived, &data, &fuzz_arena,
						       trailers, &fuzz_err);
		if (step == HTTP1_DATA)
			buffer_add(body, data);
		else if (step != HTTP1_NEED_MORE)
			return step == HTTP1_DONE;
		else if (!receive(wire))
			return wire->reader.framing == HTTP1_UNTIL_CLOSE;
	}
}

/* Writes the first message anew, and then whatever follows it. */
static bool rewrite(const void *context, struct slice in, size_t piece_size, struct buffer *out)
{
	bool is_request = *(const bool *)context;
	struct wire wire = { .coming = in, .piece_size = piece_size };
	struct http_message message = { 0 };
	struct http_fields trailers = { 0 };
	struct buffer *body = fuzz_buffer();
	if (!receive(&wire) || !read_head(&wire, is_request, &message) || !read_body(&wire, body, &trailers))
		return false;
	if (!message.authority.len)
		message.authority = SLICE("dialled.test");
	if (is_request)
		http1_write_request(out, &message);
	else
		http1_write_response(out, &message, false, false);
	if (message.body == HTTP_BODY_UNSIZED) {
		http1_write_chunk(out, buffer_slice(body));
		http1_write_last_chunk(out, &trailers);
	} else {
		buffer_add(out, buffer_slice(body));
	}
	buffer_add(out, wire.arrived);
	buffer_add(out, wire.coming);
	return true;
}

static bool survives_rewriting(struct slice in, bool is_request)
{
	struct slice once;
	struct buffer *twice = fuzz_buffer();
	if (!fuzz_split(rewrite, &is_request, in, &once))
		return false;
	REQUIRE(rewrite(&is_request, once, SIZE_MAX, twice));
	REQUIRE(slice_equal(buffer_slice(twice), once));
	return true;
}

FUZZ_TARGET(http1_request,
	    SEED("POST /a?b HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\nTE: trailers\r\n\r\n"
		 "3;x=\"y\"\r\nabc\r\n1\r\nd\r\n0\r\nSum: 1\r\n\r\nGET /next"),
	    SEED("\r\nPUT http://a.test/ HTTP/1.0\r\nContent-Length: 2\r\nExpect: 100-continue\r\n"
		 "Connection: keep-alive, X\r\nX: 1\r\nProxy-Connection: close\r\n\r\nab"),
	    SEED("GET / HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n"),
	    SEED("CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\r\n"))
{
	return survives_rewriting(in, true);
}

FUZZ_TARGET(http1_response,
	    SEED("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\nSum: 1\r\n\r\nHTTP"),
	    SEED("HTTP/1.0 404\r\nKeep-Alive: 1\r\n\r\nto the end"),
	    SEED("HTTP/1.1 304 Same\r\nContent-Length: 2\r\nConnection: close\r\n\r\nab"),
	    SEED("HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n"))
{
	return survives_rewriting(in, false);
}

/* Escaping can make a path pass the limit. */
static void require_same_path(struct slice text, const struct target *first, struct target *again)
{
	if (!target_parse(fuzz_copy(text), &fuzz_arena, again, &fuzz_err)) {
		REQUIRE(fuzz_err.kind == ERROR_LIMIT);
		*again = *first;
	}
	REQUIRE(slice_equal(again->path, first->path));
}

FUZZ_TARGET(target, SEED("/a/./b/../%63;p=1//d%2Fe/%3a%2e?q=%20+&r"), SEED("https://[::1]:8/%2e%2E/"),
	    SEED("a.test.:443"))
{
	struct target target, again;
	struct slice name, value;
	uint16_t port;
	fuzz_touch(target_bare_path(in));
	if (target_parse_authority(in, &name, &port))
		REQUIRE(target_authority_names(in, name, port));
	if (!target_parse(in, &fuzz_arena, &target, &fuzz_err))
		return false;
	require_same_path(target.path, &target, &again);
	require_same_path(target.normalised, &target, &again);
	REQUIRE(slice_equal(again.normalised, target.normalised));
	REQUIRE(!slice_find(target.path, SLICE("/../"), NULL) && !slice_find(target.path, SLICE("//"), NULL));
	while (target_next_parameter(&target.query, &name, &value))
		REQUIRE(target_decode(name, true, &fuzz_arena, &name) &&
			target_decode(value, true, &fuzz_arena, &value));
	return true;
}
