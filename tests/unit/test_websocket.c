#include "inspect/websocket.h"
#include "tests/unit/inspect_support.h"

enum { MORE = 0x00, TEXT = 0x01, BINARY = 0x02, FIN = 0x80, CLOSE = 0x88, PING = 0x89, PONG = 0x8a };

#define UPGRADE "Upgrade: websocket\r\nConnection: Upgrade\r\n"
#define KEY "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
#define VERSION "Sec-WebSocket-Version: 13\r\n"
#define ACCEPT "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"

static struct buffer stream = { .limit = SIZE_MAX };
static enum websocket_direction direction;

static void add_bytes(uint8_t first, struct slice payload)
{
	static const uint8_t mask[] = { 1, 0x80, 0xff, 0x5a };
	bool is_masked = direction == WEBSOCKET_TO_SERVER;
	size_t extended = payload.len < 126 ? 0 : payload.len < 65536 ? 2 : 8;
	buffer_add_byte(&stream, first);
	buffer_add_byte(&stream, is_masked << 7 | (extended ? 126 + (extended == 8) : payload.len));
	while (extended--)
		buffer_add_byte(&stream, (uint64_t)payload.len >> (8 * extended));
	buffer_add(&stream, slice_of(mask, is_masked ? 4 : 0));
	for (size_t i = 0; i < payload.len; i++)
		buffer_add_byte(&stream, payload.at[i] ^ (is_masked ? mask[i % 4] : 0));
}

static void add(uint8_t first, const char *payload)
{
	add_bytes(first, slice_of_string(payload));
}

/* Each frame as "<FIRST_BYTE PAYLOAD>". */
static const char *describe(struct slice frames)
{
	struct buffer text = buffer_with_limit(SIZE_MAX);
	for (const uint8_t *at = frames.at; at < frames.at + frames.len;) {
		buffer_printf(&text, "<%02x ", *at++);
		bool is_masked = *at >> 7;
		assert_int_equal(is_masked, direction == WEBSOCKET_TO_SERVER);
		size_t len = *at++ & 0x7f, extended = len == 126 ? 2 : len == 127 ? 8 : 0;
		for (size_t i = 0; i < extended; i++)
			len = (i ? len << 8 : 0) | *at++;
		const uint8_t *mask = at;
		at += is_masked ? 4 : 0;
		for (size_t i = 0; i < len; i++)
			buffer_add_byte(&text, *at++ ^ (is_masked ? mask[i % 4] : 0));
		buffer_add_byte(&text, '>');
	}
	return string_of(contents_of(&text));
}

static bool judge(UNUSED void *context, struct websocket_message *message, struct error *why)
{
	if (slice_equal(message->payload, SLICE("replace")))
		message->payload = message->is_text ? SLICE("was text") : SLICE("was binary");
	return !slice_equal(message->payload, SLICE("refuse")) || error_invalid(why, "the judge said no");
}

/* Runs the frames added so far. `code` is 0 if the stream should not break. */
static void assert_passes(const char *expected, unsigned code)
{
	struct slice input = contents_of(&stream), output;
	EACH_PIECE_SIZE(size)
	{
		if (size * 20000 < input.len)
			continue;
		struct filter *filter = websocket_filter_new(direction, judge, NULL);
		assert_int_equal(feed_in_pieces(filter, input, size, &output), code == 0);
		assert_int_equal(websocket_filter_close_code(filter), code);
		assert_int_equal(websocket_filter_has_closed(filter), strstr(expected, "<88") != NULL);
		assert_string_equal(describe(output), expected);
		filter->free(filter);
	}
}

#define EACH_DIRECTION() for (direction = WEBSOCKET_TO_SERVER; direction <= WEBSOCKET_TO_CLIENT; direction++)

TEST(fragments_are_joined_and_control_frames_pass_between_them)
{
	EACH_DIRECTION()
	{
		add(TEXT, "caf\xc3");
		add(PING, "hi");
		add(MORE, "");
		add(PONG, "");
		add(FIN | MORE, "\xa9");
		add(FIN | BINARY, "\xff");
		add(FIN | TEXT, "");
		assert_passes("<89 hi><8a ><81 caf\xc3\xa9><82 \xff><81 >", 0);
	}
}

TEST(messages_of_each_length_form_pass)
{
	static const size_t lengths[] = { 125, 126, 65535, 65536, WEBSOCKET_MAX_MESSAGE };
	EACH_DIRECTION()
	{
		for (size_t i = 0; i < COUNT_OF(lengths); i++) {
			const char *payload = repeated("x", lengths[i]);
			add(FIN | TEXT, payload);
			assert_passes(FORMAT("<81 %s>", payload), 0);
		}
	}
}

TEST(the_judge_replaces_or_refuses_whole_messages)
{
	EACH_DIRECTION()
	{
		add(FIN | TEXT, "replace");
		add(FIN | BINARY, "replace");
		add(TEXT, "ref");
		add(FIN | MORE, "use");
		add(PING, "late");
		add(FIN | TEXT, "late");
		assert_passes("<81 was text><82 was binary>", WEBSOCKET_POLICY_VIOLATION);
		assert_string_equal(err.cause, "the judge said no");
	}
}

TEST(nothing_of_an_unfinished_message_passes)
{
	direction = WEBSOCKET_TO_SERVER;
	add(TEXT, "never finished");
	assert_passes("", 0);
}

TEST(a_message_past_the_limit_fails_at_its_header)
{
	direction = WEBSOCKET_TO_SERVER;
	add(TEXT, repeated("x", WEBSOCKET_MAX_MESSAGE));
	add(FIN | MORE, "x");
	assert_passes("", WEBSOCKET_TOO_BIG);
	buffer_add(&stream, SLICE("\x82\xff\x00\x00\x01\x00\x00\x00\x00\x00maskx"));
	assert_passes("", WEBSOCKET_TOO_BIG);
}

TEST(protocol_errors_close_with_1002)
{
	static const uint8_t firsts[] = { FIN | 0x40 | TEXT, FIN | 0x10 | TEXT, FIN | 3,
					  FIN | 0xb,         PING & ~FIN,       FIN | MORE };
	EACH_DIRECTION()
	{
		for (size_t i = 0; i < COUNT_OF(firsts); i++) {
			add(firsts[i], "x");
			assert_passes("", WEBSOCKET_PROTOCOL_ERROR);
		}
		add(TEXT, "a");
		add(FIN | TEXT, "b");
		assert_passes("", WEBSOCKET_PROTOCOL_ERROR);
		add(PING, repeated("x", 126));
		assert_passes("", WEBSOCKET_PROTOCOL_ERROR);
		buffer_add(&stream,
			   direction == WEBSOCKET_TO_SERVER ? SLICE("\x81\x01x") : SLICE("\x81\x81maskx"));
		assert_passes("", WEBSOCKET_PROTOCOL_ERROR);
	}
}

TEST(text_that_is_not_utf8_closes_with_1007)
{
	static const char *const texts[] = { "\xff", "cut \xc3", "\xed\xa0\x80" };
	EACH_DIRECTION()
	{
		for (size_t i = 0; i < COUNT_OF(texts); i++) {
			add(FIN | TEXT, texts[i]);
			assert_passes("", WEBSOCKET_INVALID_TEXT);
			add(CLOSE, FORMAT("\x03\xe8%s", texts[i]));
			assert_passes("", WEBSOCKET_INVALID_TEXT);
		}
	}
}

TEST(a_close_passes_and_ends_the_stream)
{
	static const char *const payloads[] = { "", "\x03\xe8\u20ac\u20ac\u20ac\u20ac", "\x03\xf5later",
						"\x11\x33" };
	EACH_DIRECTION()
	{
		for (size_t i = 0; i < COUNT_OF(payloads); i++) {
			add(TEXT, "unfinished");
			add(CLOSE, payloads[i]);
			add(FIN | MORE, "late");
			assert_passes(FORMAT("<88 %s>", payloads[i]), 0);
		}
	}
}

TEST(a_close_with_a_bad_code_or_length_is_a_protocol_error)
{
	const char *payloads[] = { "\x03", "\x03\xe7", "\x03\xed", "\x13\x88", repeated("\x0c", 200) };
	EACH_DIRECTION()
	{
		for (size_t i = 0; i < COUNT_OF(payloads); i++) {
			add(CLOSE, payloads[i]);
			assert_passes("", WEBSOCKET_PROTOCOL_ERROR);
		}
	}
}

TEST(our_own_close_is_printable_and_cut_between_characters)
{
	EACH_DIRECTION()
	{
		websocket_write_close(&stream, direction, WEBSOCKET_POLICY_VIOLATION, SLICE("no\x1b\xff"));
		assert_string_equal(describe(contents_of(&stream)), "<88 \x03\xf0no\\x1b\\xff>");
		websocket_write_close(&stream, direction, WEBSOCKET_POLICY_VIOLATION,
				      quoted(repeated("\u00e9", 100)));
		assert_string_equal(describe(contents_of(&stream)),
				    FORMAT("<88 \x03\xf0%s>", repeated("\u00e9", 61)));
	}
}

TEST(the_tracker_finds_the_next_border_from_any_place)
{
	static const size_t lengths[] = { 0, 5, 0, 300, 66000, 1 };
	EACH_DIRECTION()
	{
		size_t borders[COUNT_OF(lengths) + 1] = { 0 }, next = 0;
		for (size_t i = 0; i < COUNT_OF(lengths); i++) {
			add(i + 1 < COUNT_OF(lengths) ? BINARY : CLOSE, repeated("\x88", lengths[i]));
			borders[i + 1] = buffer_len(&stream);
		}
		struct slice frames = contents_of(&stream);
		for (size_t place = 0; place <= frames.len; place++) {
			struct websocket_tracker tracker = { 0 };
			next += place > borders[next];
			websocket_tracker_follow(&tracker, slice_first(frames, place));
			assert_int_equal(websocket_tracker_at_border(&tracker), place == borders[next]);
			assert_int_equal(websocket_tracker_finish_frame(&tracker, slice_after(frames, place)),
					 borders[next] - place);
			assert_true(websocket_tracker_at_border(&tracker));
			assert_int_equal(tracker.has_closed, next == COUNT_OF(lengths));
		}
	}
}

TEST(only_a_valid_upgrade_passes)
{
	static const char *const invalid[] = {
		KEY VERSION,
		"Upgrade: websocket\r\n" KEY VERSION,
		UPGRADE VERSION,
		UPGRADE KEY KEY VERSION,
		UPGRADE "Sec-WebSocket-Key: c2hvcnQ=\r\n" VERSION,
		UPGRADE "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25j*Q==\r\n" VERSION,
		UPGRADE KEY "Sec-WebSocket-Version: 8\r\n",
		UPGRADE KEY VERSION VERSION,
		UPGRADE KEY VERSION "Content-Length: 1\r\n",
	};
	for (size_t i = 0; i < COUNT_OF(invalid); i++)
		assert_refused(websocket_check_request(request_of("GET /", invalid[i]), &err), invalid[i],
			       "WebSocket");
	assert_false(websocket_check_request(request_of("POST /", UPGRADE KEY VERSION), &err));
	assert_true(websocket_check_request(request_of("GET /", UPGRADE KEY VERSION), &err));
}

TEST(extensions_are_neither_offered_nor_accepted)
{
	const char *deflate = "Sec-WebSocket-Extensions: permessage-deflate\r\n";
	struct http_message *request =
		request_of("GET /", FORMAT("Upgrade: h2c\r\n" UPGRADE KEY VERSION "%s", deflate));
	websocket_narrow_request(request);
	assert_slice(request->upgrade, "websocket");
	assert_null(http_fields_find(&request->fields, SLICE("sec-websocket-extensions")));

	assert_true(websocket_check_response(request, response_of(101, UPGRADE ACCEPT), &err));
	const char *cases[][2] = {
		{ FORMAT(UPGRADE ACCEPT "%s", deflate), "extension" },
		{ UPGRADE "Sec-WebSocket-Accept: AAAAAAAAAAAAAAAAAAAAAAAAAAA=\r\n", "does not answer" },
		{ "Upgrade: h2c\r\nConnection: upgrade\r\n" ACCEPT, "something other" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_refused(websocket_check_response(request, response_of(101, cases[i][0]), &err), "",
			       cases[i][1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fragments_are_joined_and_control_frames_pass_between_them),
		cmocka_unit_test(messages_of_each_length_form_pass),
		cmocka_unit_test(the_judge_replaces_or_refuses_whole_messages),
		cmocka_unit_test(nothing_of_an_unfinished_message_passes),
		cmocka_unit_test(a_message_past_the_limit_fails_at_its_header),
		cmocka_unit_test(protocol_errors_close_with_1002),
		cmocka_unit_test(text_that_is_not_utf8_closes_with_1007),
		cmocka_unit_test(a_close_passes_and_ends_the_stream),
		cmocka_unit_test(a_close_with_a_bad_code_or_length_is_a_protocol_error),
		cmocka_unit_test(our_own_close_is_printable_and_cut_between_characters),
		cmocka_unit_test(the_tracker_finds_the_next_border_from_any_place),
		cmocka_unit_test(only_a_valid_upgrade_passes),
		cmocka_unit_test(extensions_are_neither_offered_nor_accepted),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
