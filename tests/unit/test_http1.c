#include "tests/unit/inspect_support.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"

enum side { REQUESTS, RESPONSES, RESPONSES_TO_HEAD };

/* Reads messages and writes them anew, as a relay does. */
struct relay {
	enum side side;
	struct http1_reader reader;
	struct http_message message;
	bool is_in_body;
	struct buffer body, out;
};

static void write_message(struct relay *r, const struct http_fields *trailers)
{
	if (r->side == REQUESTS)
		http1_write_request(&r->out, &r->message);
	else
		http1_write_response(&r->out, &r->message, false, r->message.closes);
	if (r->message.body == HTTP_BODY_UNSIZED) {
		http1_write_chunk(&r->out, buffer_slice(&r->body));
		http1_write_last_chunk(&r->out, trailers);
	} else {
		buffer_add(&r->out, buffer_slice(&r->body));
	}
	buffer_free(&r->body);
	r->is_in_body = false;
}

static enum http1_step advance(struct relay *r, struct slice *in)
{
	struct slice piece;
	if (r->is_in_body) {
		struct http_fields trailers = { 0 };
		enum http1_step step = http1_read_body(&r->reader, in, &piece, &arena, &trailers, &err);
		if (step == HTTP1_DATA)
			buffer_add(&r->body, piece);
		if (step == HTTP1_DONE)
			write_message(r, &trailers);
		return step;
	}
	enum http1_step step = http1_find_head(&r->reader, in, HTTP_MAX_REQUEST_HEAD, &piece, &err);
	if (step != HTTP1_DONE)
		return step;
	r->message = (struct http_message){ 0 };
	r->is_in_body = r->side == REQUESTS
				? http1_parse_request(&r->reader, piece, &arena, &r->message, &err)
				: http1_parse_response(&r->reader, piece, r->side == RESPONSES_TO_HEAD,
						       &arena, &r->message, &err);
	return r->is_in_body ? HTTP1_DONE : HTTP1_REJECT;
}

/* What is written, then "<rejected>" or "<waiting>" if the input did not end after a message. */
static const char *relay_in_pieces(enum side side, struct slice input, size_t size)
{
	struct relay r = { side, .body = buffer_with_limit(MIB), .out = buffer_with_limit(MIB) };
	AUTO(buffer_free) struct buffer pending = buffer_with_limit(MIB);
	enum http1_step step = HTTP1_NEED_MORE;
	for (; input.len && step != HTTP1_REJECT; input = slice_after(input, size)) {
		buffer_add(&pending, slice_first(input, size));
		struct slice in = buffer_slice(&pending);
		do
			step = advance(&r, &in);
		while (step == HTTP1_DATA || step == HTTP1_DONE);
		buffer_consume(&pending, buffer_len(&pending) - in.len);
	}
	if (step == HTTP1_REJECT)
		buffer_add_string(&r.out, "<rejected>");
	else if (r.is_in_body && r.reader.framing == HTTP1_UNTIL_CLOSE)
		write_message(&r, &(struct http_fields){ 0 });
	else if (r.is_in_body || buffer_len(&pending))
		buffer_add_string(&r.out, "<waiting>");
	buffer_free(&r.body);
	return string_of(contents_of(&r.out));
}

static void assert_relays_bytes(enum side side, struct slice input, const char *expected)
{
	EACH_PIECE_SIZE(size)
	{
		const char *actual = relay_in_pieces(side, input, size);
		if (strcmp(actual, expected) != 0)
			fail_msg("in pieces of %zu,\n%.300s\nbecame\n%.300s\n(%s)", size, string_of(input),
				 actual, err.cause);
	}
}

static void assert_relays(enum side side, const char *input, const char *expected)
{
	assert_relays_bytes(side, slice_of_string(input), expected ? expected : input);
}

#define ASSERT_REJECTS(side, ...) \
	for (const char *const *input = (const char *const[]){ __VA_ARGS__, NULL }; *input; input++) \
	assert_relays(side, *input, "<rejected>")

TEST(pipelined_requests_keep_their_fields_and_bodies)
{
	assert_relays(REQUESTS,
		      GET "X-a: 1\r\nx-A: \r\nB: caf\xe9\tz\r\n\r\n" POST
			  "Content-Length: 5\r\n\r\nGET /" CHUNKED "2\r\nab\r\n0\r\nSum: 1\r\n\r\n" POST
			  "Content-Length: 0\r\n\r\n",
		      NULL);
	assert_relays(REQUESTS, "\r\n\r\n" GET "A:\t b \t\r\n\r\n\r\n", GET "A: b\r\n\r\n");
}

TEST(any_token_is_a_method)
{
	assert_relays(REQUESTS,
		      "QUERY /?a=b HTTP/1.1\r\nHost: a\r\n\r\nget http://a/x HTTP/1.1\r\nHost: a\r\n\r\n",
		      NULL);
	ASSERT_REJECTS(REQUESTS, "G(T / HTTP/1.1\r\nHost: a\r\n\r\n", "GET\t/ HTTP/1.1\r\nHost: a\r\n\r\n",
		       "GET\r\n\r\n");
}

TEST(only_crlf_ends_a_line)
{
	ASSERT_REJECTS(REQUESTS, "GET / HTTP/1.1\nHost: a\r\n\r\n", GET "\n", GET "A: b\nC: d\r\n\r\n",
		       GET "A: b\rC: d\r\n\r\n", "GET / HTTP/1.1\rHost: a\r\n\r\n", "\n" GET "\r\n");
	ASSERT_REJECTS(RESPONSES, "HTTP/1.1 200 OK\nA: b\r\n\r\n", OK "\n");
}

TEST(malformed_fields_are_rejected)
{
	ASSERT_REJECTS(REQUESTS, GET "A: b\r\n c\r\n\r\n", GET "A:\r\n\tc\r\n\r\n", GET ": b\r\n\r\n",
		       GET "A B: c\r\n\r\n", GET "A : c\r\n\r\n", GET "A\r\n\r\n", GET "A: \x01\r\n\r\n",
		       GET "A: \x7f\r\n\r\n", GET "\xe9: b\r\n\r\n", GET "Content-Length : 1\r\n\r\nx");
	assert_relays_bytes(REQUESTS, SLICE(GET "A: b\0c\r\n\r\n"), "<rejected>");
	ASSERT_REJECTS(RESPONSES, OK "A: b\r\n c\r\n\r\n", OK ": b\r\n\r\n", OK "A : b\r\n\r\n");
}

TEST(only_http_1_is_read)
{
	ASSERT_REJECTS(REQUESTS, "GET /\r\nHost: a\r\n\r\n", "GET / HTTP/0.9\r\nHost: a\r\n\r\n",
		       "GET / HTTP/2.0\r\nHost: a\r\n\r\n", "PRI * HTTP/2.0\r\n\r\n",
		       "GET / RTSP/1.0\r\nHost: a\r\n\r\n", "OPTIONS / RTSP/1.0\r\nHost: a\r\n\r\n",
		       "SOURCE / ICE/1.0\r\nHost: a\r\n\r\n", "GET / http/1.1\r\nHost: a\r\n\r\n",
		       "GET /a b HTTP/1.1\r\nHost: a\r\n\r\n");
	ASSERT_REJECTS(RESPONSES, "HTTP/2.0 200 OK\r\n\r\n", "RTSP/1.0 200 OK\r\n\r\n",
		       "HTTP/1.1 099 Low\r\n\r\n", "HTTP/1.1 2000 High\r\n\r\n");
}

TEST(a_request_has_exactly_one_host)
{
	ASSERT_REJECTS(REQUESTS, "GET / HTTP/1.1\r\n\r\n", "GET / HTTP/1.1\r\nHost:\r\n\r\n",
		       GET "host: a\r\n\r\n");
}

TEST(ambiguous_framing_is_rejected)
{
	static const char *const framings[] = {
		"Content-Length: 1\r\nContent-Length: 1",
		"Content-Length: 1, 1",
		"Content-Length: +1",
		"Content-Length: 0x1",
		"Content-Length:",
		"Content-Length: 1 1",
		"Content-Length: 9223372036854775808",
		"Content-Length: 1\r\nTransfer-Encoding: chunked",
		"Transfer-Encoding: chunked\r\nContent-Length: 1",
		"Transfer-Encoding:\r\nContent-Length: 1",
		"Transfer-Encoding: gzip, chunked",
		"Transfer-Encoding: identity",
		"Transfer-Encoding: chunked\t",
		"Transfer-Encoding: chunked;q=1",
		"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
		"Connection: Content-Length",
		"Connection: close, host",
		"Connection: transfer-encoding",
	};
	for (size_t i = 0; i < COUNT_OF(framings); i++) {
		assert_relays(REQUESTS, FORMAT(POST "%s\r\n\r\n0\r\n\r\n", framings[i]), "<rejected>");
		assert_relays(RESPONSES, FORMAT(OK "%s\r\n\r\n0\r\n\r\n", framings[i]), "<rejected>");
	}
	ASSERT_REJECTS(REQUESTS, "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n");
}

TEST(chunks_are_read_in_any_case_and_beside_an_upgrade)
{
	assert_relays(REQUESTS, POST "transfer-encoding:\tChunked \r\n\r\n0\r\n\r\n", CHUNKED "0\r\n\r\n");
	assert_relays(
		REQUESTS,
		POST
		"Transfer-Encoding: chunked\r\nUpgrade: a\r\nConnection: Upgrade\r\n\r\n1\r\nx\r\n0\r\n\r\n",
		NULL);
}

TEST(malformed_chunks_are_rejected)
{
	ASSERT_REJECTS(REQUESTS, CHUNKED "1\r\nxYY0\r\n\r\n", CHUNKED "1\r\nx\n0\r\n\r\n",
		       CHUNKED "1\nx\r\n0\r\n\r\n", CHUNKED "1\rx\r\n0\r\n\r\n",
		       CHUNKED "1;a\nb\r\nx\r\n0\r\n\r\n", CHUNKED "1;a=\"\n\"\r\nx\r\n0\r\n\r\n",
		       CHUNKED "-1\r\n", CHUNKED "0x1\r\nx\r\n0\r\n\r\n", CHUNKED "\r\n",
		       CHUNKED "10000000000000000\r\n", CHUNKED "0\r\n\n", CHUNKED "0\r\nA: b\n\r\n",
		       CHUNKED "0\r\nA: b\r\n c\r\n\r\n", CHUNKED "0\r\n: b\r\n\r\n",
		       CHUNKED "0\r\nGET / HTTP/1.1\r\n\r\n");
}

TEST(chunk_extensions_are_dropped)
{
	assert_relays(REQUESTS, CHUNKED "1;a=b\r\nx\r\n00A;c\r\n0123456789\r\n0;d\r\n\r\n",
		      CHUNKED "b\r\nx0123456789\r\n0\r\n\r\n");
}

TEST(trailers_cannot_pass_for_the_head)
{
	assert_relays(REQUESTS, CHUNKED "0\r\nHost: b\r\nAuthorization: c\r\nSum: 1\r\n\r\n",
		      CHUNKED "0\r\nSum: 1\r\n\r\n");
	const char *relayed = relay_in_pieces(REQUESTS, SLICE(CHUNKED "0\r\nContent-Length: 5\r\n\r\n"), MIB);
	assert_null(strstr(relayed, "Content-Length"));
}

TEST(heads_trailers_and_chunk_lines_are_limited)
{
	size_t room = HTTP_MAX_REQUEST_HEAD - strlen(GET "A: \r\n\r\n");
	assert_relays(REQUESTS, FORMAT(GET "A: %s\r\n\r\n", repeated("x", room)), NULL);
	ASSERT_REJECTS(REQUESTS, FORMAT(GET "A: %s\r\n\r\n", repeated("x", room + 1)),
		       FORMAT(CHUNKED "0\r\n%s", repeated("A: b\r\n", 3000)),
		       FORMAT(CHUNKED "1;%s", repeated("x", 5000)),
		       FORMAT(CHUNKED "%s", repeated("0", 5000)));
}

TEST(a_body_that_is_cut_short_never_ends)
{
	assert_relays(REQUESTS, POST "Content-Length: 2\r\n\r\nx", "<waiting>");
	assert_relays(REQUESTS, CHUNKED "1\r\nx\r\n0\r\n", "<waiting>");
}

TEST(hop_by_hop_fields_are_written_anew)
{
	assert_relays(
		REQUESTS,
		GET
		"Connection: keep-alive, X-Hop, TE\r\nx-hop: 1\r\nKeep-Alive: 5\r\nProxy-Authorization: p\r\n"
		"Expect: 100-continue\r\nTE: gzip, trailers\r\nUpgrade: alone\r\nKept: 1\r\n\r\n",
		GET "Kept: 1\r\nTE: trailers\r\nConnection: TE\r\n\r\n");
}

TEST(some_responses_have_no_body_whatever_they_say)
{
	assert_relays(RESPONSES_TO_HEAD, OK "Content-Length: 5\r\n\r\n" OK "\r\n", NULL);
	assert_relays(RESPONSES,
		      "HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\nHTTP/1.1 100 Go\r\n\r\n" OK
		      "Content-Length: 1\r\n\r\nx",
		      NULL);
	assert_relays(RESPONSES, "HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked\r\n\r\n",
		      "HTTP/1.1 304 Same\r\n\r\n");
	assert_relays(RESPONSES, "HTTP/1.1 204 None\r\nContent-Length: 5\r\n\r\n",
		      "HTTP/1.1 204 None\r\nConnection: close\r\n\r\n");
}

TEST(a_response_without_framing_lasts_until_the_close)
{
	assert_relays(RESPONSES, "HTTP/1.0 200\r\n\r\nall",
		      OK "Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n3\r\nall\r\n0\r\n\r\n");
}

TEST(a_reason_phrase_holds_no_control_byte)
{
	ASSERT_REJECTS(RESPONSES, "HTTP/1.1 200 O\x01K\r\n\r\n");
	assert_relays_bytes(RESPONSES, SLICE("HTTP/1.1 200 O\0K\r\n\r\n"), "<rejected>");
}

TEST(an_http_1_0_client_gets_no_chunks)
{
	struct buffer out = buffer_with_limit(KIB);
	http1_write_response(&out, response_of(200, "Transfer-Encoding: chunked\r\n"), true, true);
	http1_write_response(&out, response_of(200, "Content-Length: 1\r\n"), true, false);
	assert_slice(contents_of(&out),
		     "HTTP/1.1 200 X\r\nConnection: close\r\n\r\n"
		     "HTTP/1.1 200 X\r\nContent-Length: 1\r\nConnection: keep-alive\r\n\r\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pipelined_requests_keep_their_fields_and_bodies),
		cmocka_unit_test(any_token_is_a_method),
		cmocka_unit_test(only_crlf_ends_a_line),
		cmocka_unit_test(malformed_fields_are_rejected),
		cmocka_unit_test(only_http_1_is_read),
		cmocka_unit_test(a_request_has_exactly_one_host),
		cmocka_unit_test(ambiguous_framing_is_rejected),
		cmocka_unit_test(chunks_are_read_in_any_case_and_beside_an_upgrade),
		cmocka_unit_test(malformed_chunks_are_rejected),
		cmocka_unit_test(chunk_extensions_are_dropped),
		cmocka_unit_test(trailers_cannot_pass_for_the_head),
		cmocka_unit_test(heads_trailers_and_chunk_lines_are_limited),
		cmocka_unit_test(a_body_that_is_cut_short_never_ends),
		cmocka_unit_test(hop_by_hop_fields_are_written_anew),
		cmocka_unit_test(some_responses_have_no_body_whatever_they_say),
		cmocka_unit_test(a_response_without_framing_lasts_until_the_close),
		cmocka_unit_test(a_reason_phrase_holds_no_control_byte),
		cmocka_unit_test(an_http_1_0_client_gets_no_chunks),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
