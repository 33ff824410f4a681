#include "credstore/encoding.h"
#include "credstore/scrub.h"
#include "tests/unit/inspect_support.h"

#define SCRUBBER(...) scrubber_of((const char *[]){ __VA_ARGS__, NULL })

static const struct scrubber *scrubber_of(const char **secrets)
{
	struct scrubber *scrubber = scrubber_new(&arena);
	for (; *secrets; secrets++)
		assert_true(scrubber_add(scrubber, slice_of_string(*secrets), SLICE("<stand-in>")));
	assert_true(scrubber_finish(scrubber));
	return scrubber;
}

static void assert_stream(const struct scrubber *scrubber, const char *input, const char *expected)
{
	EACH_PIECE_SIZE(size)
	{
		struct filter *filter = scrubber_filter_new(scrubber, NULL, SCRUB_HOLD_ANY_START, &arena);
		struct slice output;
		assert_true(feed_in_pieces(filter, exactly(slice_of_string(input)), size, &output));
		assert_slice(output, expected);
		filter->free(filter);
	}
}

TEST(secret_is_found_at_every_offset_and_in_every_split)
{
	const char *secrets[] = { "sixsix", "0123456789", FORMAT("k%sy", repeated("long", 30)) };
	for (size_t i = 0; i < COUNT_OF(secrets); i++) {
		const struct scrubber *scrubber = SCRUBBER(secrets[i]);
		const char *mask = i == 1 ? "<stand-in>" : repeated("*", strlen(secrets[i]));
		for (size_t offset = 0; offset < 130; offset++) {
			const char *dots = repeated(".", offset);
			assert_stream(scrubber,
				      FORMAT("%s%s%s%s%s", dots, secrets[i], secrets[i], dots, secrets[i]),
				      FORMAT("%s%s%s%s%s", dots, mask, mask, dots, mask));
		}
	}
}

TEST(longer_secret_wins_over_its_own_beginning)
{
	assert_stream(SCRUBBER("abcdefg", "abcdefghijklm"), "abcdefghijklm abcdefghi",
		      "************* *******hi");
}

TEST(false_start_hides_no_secret)
{
	assert_stream(SCRUBBER("aabaabaac"), "aabaabaabaacaabaab", "aab*********aabaab");
	assert_stream(SCRUBBER("g123456g"), "gg123456gg123456g", "g****************");
}

TEST(only_a_real_beginning_of_a_secret_is_held_back)
{
	struct filter *filter =
		scrubber_filter_new(SCRUBBER("0123456789"), NULL, SCRUB_HOLD_ANY_START, &arena);
	struct buffer out = buffer_with_limit(MIB);
	assert_true(feed(filter, SLICE("a 012 b 0123"), false, &out));
	assert_slice(buffer_slice(&out), "a 012 b ");
	assert_true(feed(filter, SLICE("x 0123456789"), false, &out));
	assert_slice(contents_of(&out), "a 012 b 0123x <stand-in>");
	filter->free(filter);
}

TEST(short_start_can_pass_at_once_and_the_rest_is_still_overwritten)
{
	struct filter *filter =
		scrubber_filter_new(SCRUBBER("0123456789"), NULL, SCRUB_PASS_SHORT_START, &arena);
	struct buffer out = buffer_with_limit(MIB);
	struct slice rest;
	assert_true(feed(filter, SLICE("a 01"), false, &out));
	assert_slice(contents_of(&out), "a 01");
	assert_true(feed_in_pieces(filter, SLICE("x 0123456789 01234 0"), 1, &rest));
	assert_slice(rest, "x 012and-in> 01234 0");
	filter->free(filter);
}

TEST(secret_too_short_to_tell_from_chance_is_left)
{
	assert_stream(SCRUBBER("real"), "a real word", "a real word");
}

TEST(escaped_spellings_are_found)
{
	static const char *const spellings[] = {
		"ab/c+d e=",       "ab%2Fc%2Bd%20e%3D",         "ab%2fc%2bd%20e%3d", "ab/c%2Bd%20e%3D",
		"ab%2Fc%2Bd+e%3D", "ab%252Fc%252Bd%2520e%253D", "ab\\/c+d e=",
	};
	const struct scrubber *scrubber = SCRUBBER(spellings[0], "base64/a+b==");
	for (size_t i = 0; i < COUNT_OF(spellings); i++) {
		struct slice text = slice_of_string(FORMAT("?k=%s&", spellings[i]));
		assert_true(scrubber_replace(scrubber, &text, &arena));
		assert_slice(text, "?k=<stand-in>&");
	}
	assert_stream(scrubber, "base64/a+b\\u003d\\u003d", repeated("*", 22));
	assert_stream(scrubber, "base64/a\\u002Bb==", repeated("*", 17));
}

TEST(secret_inside_base64_is_replaced_by_valid_base64)
{
	const struct scrubber *scrubber = SCRUBBER("0123456789");
	for (size_t shift = 0; shift < 6; shift++) {
		struct buffer encoded = buffer_with_limit(MIB), decoded = buffer_with_limit(MIB);
		encoding_add_base64(&encoded, slice_of_string(FORMAT("%s:0123456789", repeated("u", shift))));
		struct slice text = contents_of(&encoded);
		assert_true(scrubber_replace(scrubber, &text, &arena));
		assert_true(encoding_add_unbase64(&decoded, text));
		assert_holds(string_of(contents_of(&decoded)), "stand-in");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(secret_is_found_at_every_offset_and_in_every_split),
		cmocka_unit_test(longer_secret_wins_over_its_own_beginning),
		cmocka_unit_test(false_start_hides_no_secret),
		cmocka_unit_test(only_a_real_beginning_of_a_secret_is_held_back),
		cmocka_unit_test(short_start_can_pass_at_once_and_the_rest_is_still_overwritten),
		cmocka_unit_test(secret_too_short_to_tell_from_chance_is_left),
		cmocka_unit_test(escaped_spellings_are_found),
		cmocka_unit_test(secret_inside_base64_is_replaced_by_valid_base64),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
