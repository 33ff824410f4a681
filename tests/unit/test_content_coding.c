#include "inspect/content_coding.h"
#include "tests/unit/inspect_support.h"

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP = MAX_WBITS + 16, WRAPPED = MAX_WBITS, BARE = -MAX_WBITS };

static struct slice compressed(const char *text, int format, int flush)
{
	z_stream stream = { .next_in = (const uint8_t *)text, .avail_in = strlen(text) };
	assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, format, 8, Z_DEFAULT_STRATEGY), Z_OK);
	stream.avail_out = deflateBound(&stream, stream.avail_in) + 16;
	uint8_t *bytes = stream.next_out = arena_alloc(&arena, stream.avail_out);
	assert_true(deflate(&stream, flush) >= Z_OK);
	struct slice result = exactly(slice_of(bytes, stream.total_out));
	deflateEnd(&stream);
	return result;
}

static struct slice joined(struct slice first, struct slice second)
{
	struct buffer both = buffer_with_limit(MIB);
	buffer_add(&both, first);
	buffer_add(&both, second);
	return contents_of(&both);
}

/* `expected` is the text, or the cause if it should fail. */
static void assert_decoding(enum content_coding coding, struct slice body, bool succeeds,
			    const char *expected)
{
	EACH_PIECE_SIZE(size)
	{
		struct filter *filter = content_coding_decoder_new(coding);
		struct slice output;
		bool is_sound = feed_in_pieces(filter, body, size, &output);
		filter->free(filter);
		if (succeeds) {
			assert_accepted(is_sound, expected);
			assert_slice(output, expected);
		} else {
			assert_refused(is_sound, "", expected);
		}
	}
}

TEST(gzip_and_both_forms_of_deflate_are_decoded)
{
	const char *text = repeated("0123456789abcdef", 3 * FILTER_STEP_SIZE / 16);
	assert_decoding(CONTENT_CODING_GZIP, compressed(text, GZIP, Z_FINISH), true, text);
	assert_decoding(CONTENT_CODING_DEFLATE, compressed(text, WRAPPED, Z_FINISH), true, text);
	assert_decoding(CONTENT_CODING_DEFLATE, compressed(text, BARE, Z_FINISH), true, text);
	assert_decoding(CONTENT_CODING_GZIP, SLICE_EMPTY, true, "");
}

TEST(every_gzip_member_is_decoded)
{
	struct slice body = joined(compressed("one ", GZIP, Z_FINISH), compressed("two", GZIP, Z_FINISH));
	assert_decoding(CONTENT_CODING_GZIP, body, true, "one two");
}

TEST(a_damaged_body_breaks_the_stream)
{
	struct slice body = compressed("text", GZIP, Z_FINISH);
	assert_decoding(CONTENT_CODING_GZIP, slice_first(body, body.len - 1), false, "cut short");
	assert_decoding(CONTENT_CODING_GZIP, SLICE("plain text"), false, "corrupt");
	assert_decoding(CONTENT_CODING_GZIP, joined(body, SLICE("tail")), false, "corrupt");
	assert_decoding(CONTENT_CODING_DEFLATE, joined(compressed("text", WRAPPED, Z_FINISH), SLICE("tail")),
			false, "other bytes follow");
}

TEST(a_bomb_comes_out_one_bounded_step_at_a_time)
{
	struct slice body = compressed(repeated("0000000000000000", MIB), GZIP, Z_FINISH);
	struct filter *filter = content_coding_decoder_new(CONTENT_CODING_GZIP);
	AUTO(buffer_free) struct buffer out = buffer_with_limit(FILTER_STEP_SIZE);
	size_t total = 0;
	do {
		buffer_clear(&out);
		assert_true(filter->step(filter, &body, true, &out, &err));
		total += buffer_len(&out);
	} while (buffer_len(&out));
	assert_int_equal(total, 16 * MIB);
	filter->free(filter);
}

TEST(what_the_server_flushed_comes_out_at_once)
{
	struct filter *filter = content_coding_decoder_new(CONTENT_CODING_GZIP);
	struct buffer out = buffer_with_limit(MIB);
	assert_true(feed(filter, compressed("data: 1\n\n", GZIP, Z_SYNC_FLUSH), false, &out));
	assert_slice(contents_of(&out), "data: 1\n\n");
	filter->free(filter);
}

TEST(only_a_single_known_coding_is_recognised)
{
	static const struct {
		const char *fields;
		enum content_coding coding;
	} cases[] = {
		{ "", CONTENT_CODING_IDENTITY },
		{ "Content-Encoding: Identity\r\n", CONTENT_CODING_IDENTITY },
		{ "Content-Encoding: identity, X-GZIP\r\n", CONTENT_CODING_GZIP },
		{ "Content-Encoding: deflate\r\n", CONTENT_CODING_DEFLATE },
		{ "Content-Encoding: br\r\n", CONTENT_CODING_OTHER },
		{ "Content-Encoding: gzip\r\ncontent-encoding: gzip\r\n", CONTENT_CODING_OTHER },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_int_equal(content_coding_of(response_of(200, cases[i].fields)), cases[i].coding);
}

TEST(a_request_is_narrowed_to_what_can_be_decoded)
{
	static const char *const cases[][2] = { { "br, gzip;q=0.5, zstd", "gzip" },
						{ "zstd, *", "identity" } };
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct http_message *request =
			request_of("GET /", FORMAT("Accept-Encoding: %s\r\n", cases[i][0]));
		content_coding_narrow(request);
		assert_slice(http_fields_get(&request->fields, SLICE("accept-encoding")), cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(gzip_and_both_forms_of_deflate_are_decoded),
		cmocka_unit_test(every_gzip_member_is_decoded),
		cmocka_unit_test(a_damaged_body_breaks_the_stream),
		cmocka_unit_test(a_bomb_comes_out_one_bounded_step_at_a_time),
		cmocka_unit_test(what_the_server_flushed_comes_out_at_once),
		cmocka_unit_test(only_a_single_known_coding_is_recognised),
		cmocka_unit_test(a_request_is_narrowed_to_what_can_be_decoded),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
