#include "inspect/target.h"
#include "tests/unit/inspect_support.h"

static struct target target;

static bool parse(const char *text)
{
	return target_parse(exactly(slice_of_string(text)), &arena, &target, &err);
}

TEST(a_path_has_one_canonical_form_and_goes_on_in_that_structure)
{
	static const char *const cases[][3] = {
		{ "//a/./%62;v=1", "/a/b", "/a/b" },
		{ "/a/b/..", "/a/", "/a/" },
		{ "/a/..%3b/b", "/b", "/b" },
		{ "/a/%2e%2E//b?x=/../", "/b", "/b?x=/../" },
		{ "/a%252Fb/%252e%252e", "/a%252Fb/%252e%252e", "/a%252Fb/%252e%252e" },
		{ "/caf%c3%a9/a%2fb\\", "/caf%C3%A9/a%2Fb%5C", "/caf%C3%A9/a%2Fb%5C" },
		{ "/a%2b+%7e?", "/a++~", "/a%2B+~?" },
		{ "/.well-known/...", "/.well-known/...", "/.well-known/..." },
		{ "https://a.test?q", "/", "/?q" },
		{ "/;", "/", "/" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_accepted(parse(cases[i][0]), cases[i][0]);
		assert_slice(target.path, cases[i][1]);
		assert_slice(target.normalised, cases[i][2]);
	}
}

TEST(what_servers_could_read_differently_is_refused)
{
	static const char *const cases[][2] = {
		{ "/..", "climbs" },     { "/a%2F..%2Fb", "beside" },
		{ "/.%2fb", "beside" },  { "/a%00", "control" },
		{ "/a;%7f", "control" }, { "/a%2", "hexadecimal" },
		{ "*", "begin" },        { "", "begin" },
		{ "/a#b", "#" },         { "/\xc3\xa9", "ASCII" },
		{ "/?a=%ff", "UTF-8" },  { "/?a=%", "escape" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_refused(parse(cases[i][0]), cases[i][0], cases[i][1]);
	assert_true(parse(repeated("/", TARGET_MAX_PATH)));
	assert_refused(parse(repeated("/", TARGET_MAX_PATH + 1)), "a long path", "longer");
}

TEST(a_canonical_target_takes_no_memory)
{
	struct arena none = arena_with_limit(0);
	assert_true(target_parse(SLICE("/a/b.c/?d=e+f"), &none, &target, &err));
	assert_slice(target.query, "d=e+f");
}

TEST(parameters_are_split_before_they_are_decoded)
{
	struct slice query = SLICE("&a=b%26+=c&&d"), name, value;
	assert_true(target_next_parameter(&query, &name, &value) &&
		    target_decode(value, true, &arena, &value));
	assert_slice(value, "b& =c");
	assert_true(target_next_parameter(&query, &name, &value) && !value.len);
	assert_slice(name, "d");
	assert_false(target_next_parameter(&query, &name, &value));
}

TEST(an_authority_names_one_host_and_port)
{
	static const char *const others[] = { "b.test",      "a.test:80", "a.test:0",
					      "a.test:443x", "u@a.test",  "a.test:443@b.test",
					      "a.test..",    "[a.test]",  "" };
	assert_true(target_authority_names(SLICE("A.test.:443"), SLICE("a.test"), 443));
	assert_true(target_authority_names(SLICE("[2001:DB8:0::1]"), SLICE("2001:db8::1"), 443));
	for (size_t i = 0; i < COUNT_OF(others); i++)
		assert_false(target_authority_names(slice_of_string(others[i]), SLICE("a.test"), 443));
}

TEST(the_path_for_the_log_has_no_query_or_password)
{
	assert_slice(target_bare_path(SLICE("http://u:p@a.test/../a?key=1")), "/../a");
	assert_slice(target_bare_path(SLICE("/a#key")), "/a");
}

static const char *const pieces[] = { "/",    "/",   "/",      "a",     "B",   ".",  "..",  "%2e", "%2E",
				      "%2f",  "%2F", "%25",    "%252e", "%",   "2e", "2F",  ";",   "%3b",
				      ";p=1", ":",   "%3A",    "@",     "%40", "+",  "%2B", "%20", "%41",
				      "%7e",  "~",   "%c3%a9", "\\",    "%5c", "*",  "%2a", "{",   "|",
				      "\"",   "%23", "%3F",    "?",     "&",   "=" };

TEST(canonicalising_twice_changes_nothing)
{
	enum { TRIES = 100000, MOST_PIECES = 10 };
	unsigned short seed[3] = { 1, 2, 3 };
	size_t changed = 0;
	for (int i = 0; i < TRIES; i++) {
		AUTO(arena_free) struct arena scratch = arena_with_limit(MIB);
		char text[128] = "/", *end = text + 1;
		for (long count = nrand48(seed) % MOST_PIECES; count >= 0; count--)
			end = stpcpy(end, pieces[(size_t)nrand48(seed) % COUNT_OF(pieces)]);
		struct target first, of_path, of_whole;
		if (!target_parse(slice_of_string(text), &scratch, &first, &err))
			continue;
		changed += !slice_equal(first.normalised, first.sent);
		if (!target_parse(first.path, &scratch, &of_path, &err) ||
		    !slice_equal(of_path.path, first.path) ||
		    !target_parse(first.normalised, &scratch, &of_whole, &err) ||
		    !slice_equal(of_whole.path, first.path) ||
		    !slice_equal(of_whole.normalised, first.normalised))
			fail_msg("%s changes again", text);
	}
	assert_true(changed > TRIES / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_has_one_canonical_form_and_goes_on_in_that_structure),
		cmocka_unit_test(what_servers_could_read_differently_is_refused),
		cmocka_unit_test(canonicalising_twice_changes_nothing),
		cmocka_unit_test(a_canonical_target_takes_no_memory),
		cmocka_unit_test(parameters_are_split_before_they_are_decoded),
		cmocka_unit_test(an_authority_names_one_host_and_port),
		cmocka_unit_test(the_path_for_the_log_has_no_query_or_password),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
