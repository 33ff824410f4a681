#include "policy/glob.h"
#include "tests/unit/inspect_support.h"

static const struct glob *compiled(const char *pattern, enum glob_syntax syntax)
{
	struct slice text = exactly(slice_of_string(pattern));
	const struct glob *glob = glob_compile_any(&text, 1, syntax, &arena);
	assert_non_null(glob);
	return glob;
}

/* The values are separated by spaces. */
static void assert_each(const char *pattern, enum glob_syntax syntax, const char *values,
			enum glob_result expected)
{
	for (struct slice rest = slice_of_string(values), value; rest.len;) {
		slice_cut(&rest, ' ', &value);
		if (glob_match(compiled(pattern, syntax), exactly(value)) != expected)
			fail_msg("`%s` is wrong about `%.*s`", pattern, SLICE_ARGS(value));
	}
}

TEST(each_syntax_matches_what_it_says)
{
	static const struct {
		enum glob_syntax syntax;
		const char *pattern, *hits, *misses;
	} cases[] = {
		{ GLOB_PATH, "/a/*", "/a/ /a/b /a/b.c", "/a /a/b/ /A/b" },
		{ GLOB_PATH, "/a/**", "/a/ /a/b/c", "/a /ab" },
		{ GLOB_PATH, "/a/**/b", "/a/b /a/x/b /a/b/x/b", "/a/xb /ab /a/b/" },
		{ GLOB_PATH, "**/b", "b /b /a/b", "ab /ab" },
		{ GLOB_PATH, "/a**", "/a /ab", "/a/b" },
		{ GLOB_PATH, "/?[a-c][!x]", "/zab /za/", "//ab /zdb /zax" },
		{ GLOB_PATH, "/[]-]\\*", "/]* /-*", "/]a" },
		{ GLOB_PATH, "/{a,b{c,d*},}/x,y", "/a/x,y /bc/x,y /bdd/x,y //x,y", "/b/x,y /a/x" },
		{ GLOB_PATH, "/{a/**,b}", "/a/x/y /b", "/b/x" },
		{ GLOB_NAME, "*", " a a/b", "1.2" },
		{ GLOB_HOST, "**.A.test", "x.a.test x.y.a.test", "a.test xa.test" },
		{ GLOB_HOST, "a?.test", "a?.test", "ab.test" },
		{ GLOB_BINARY, "/bin/[", "/bin/[", "/bin/a" },
		{ GLOB_METHOD, "*", "a.b/c", "" },
		{ GLOB_TEXT, "a*b**", "axb/c.d", "a/b" },
		{ GLOB_WIDE_TEXT, "rm*", "rm/a.b", "arm" },
		{ GLOB_ROUTE, "", "/ /a/b", "" },
		{ GLOB_ROUTE, "/v*/**", "/v* /v*/a/b", "/v1/a /v*a" },
		{ GLOB_ROUTE, "/a/*/{b}?[", "/a/x/y/{b}/[", "/a/x/b/[" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_each(cases[i].pattern, cases[i].syntax, cases[i].hits, GLOB_HIT);
		assert_each(cases[i].pattern, cases[i].syntax, cases[i].misses, GLOB_MISS);
	}
}

TEST(a_faulty_pattern_or_a_nul_fails)
{
	static const char *const malformed[] = { "[a", "{a", "a}", "a\\", "[z-a]", "[]", "[!" };
	for (size_t i = 0; i < COUNT_OF(malformed); i++) {
		assert_int_equal(glob_check(slice_of_string(malformed[i]), GLOB_PATH), GLOB_MALFORMED);
		assert_each(malformed[i], GLOB_PATH, "a", GLOB_FAILED);
	}
	assert_int_equal(glob_check(slice_of_string(repeated("{a,b}", 10)), GLOB_PATH), GLOB_SOUND);
	assert_int_equal(glob_check(slice_of_string(repeated("{a,b}", 800)), GLOB_PATH), GLOB_TOO_LARGE);
	assert_int_equal(glob_match(compiled("**", GLOB_PATH), SLICE("a\0b")), GLOB_FAILED);
}

TEST(many_stars_need_no_backtracking_and_too_many_live_states_fail)
{
	assert_each(FORMAT("%sb", repeated("*a", 40)), GLOB_PATH, repeated("a", 4096), GLOB_MISS);
	assert_each(repeated("*a", GLOB_MAX_ACTIVE), GLOB_PATH, repeated("a", 4096), GLOB_HIT);
	assert_each(FORMAT("*%s", repeated("a", GLOB_MAX_ACTIVE)), GLOB_PATH, repeated("a", 4096),
		    GLOB_FAILED);
}

enum { PATTERNS = 60, LONGEST_VALUE = 6 };

struct overlaps {
	const struct glob *glob;
	uint64_t *meets;
};

static bool note_overlap(void *context, const struct glob_state *a, const struct glob_state *b)
{
	struct overlaps *found = context;
	for (uint32_t i = 0; i < a->id_count; i++)
		for (uint32_t j = 0; j < b->id_count; j++)
			found->meets[found->glob->ids[a->first_id + i]] |=
				UINT64_C(1) << found->glob->ids[b->first_id + j];
	return true;
}

/* Numbers stand for all strings over an alphabet, the shortest first. */
static struct slice spelled(unsigned number, const char *alphabet)
{
	const char *text = "";
	for (; number; number = (number - 1) / strlen(alphabet))
		text = FORMAT("%c%s", alphabet[(number - 1) % strlen(alphabet)], text);
	return slice_of_string(text);
}

TEST(a_set_agrees_with_its_members_on_matches_and_on_overlaps)
{
	struct slice patterns[PATTERNS];
	const struct glob *alone[PATTERNS];
	uint64_t met[PATTERNS] = { 0 }, reported[PATTERNS] = { 0 };
	for (unsigned i = 0; i < PATTERNS; i++) {
		patterns[i] = spelled(i * 37 % 156, "ab.*?");
		alone[i] = compiled(string_of(patterns[i]), GLOB_NAME);
	}
	const struct glob *set = glob_compile_any(patterns, PATTERNS, GLOB_NAME, &arena);
	struct slice value;
	for (unsigned number = 0; (value = spelled(number, "ab.")).len <= LONGEST_VALUE; number++) {
		struct glob_hits hits;
		uint64_t found = 0;
		assert_true(glob_search(set, value, &hits));
		for (uint32_t id; glob_next(&hits, &id);)
			found |= UINT64_C(1) << id;
		for (unsigned i = 0; i < PATTERNS; i++) {
			assert_int_equal(found >> i & 1, glob_match(alone[i], value) == GLOB_HIT);
			met[i] |= found >> i & 1 ? found : 0;
		}
	}
	assert_true(glob_overlaps(set, set, note_overlap, &(struct overlaps){ set, reported }));
	assert_memory_equal(met, reported, sizeof met);
}

/* The plain reading, for patterns of bytes, `*` and `%`, which stands for `**`. */
static bool backtracks_to_a_match(struct slice pattern, struct slice value)
{
	if (!pattern.len)
		return !value.len;
	uint8_t token = pattern.at[0];
	bool loops = token == '*' || token == '%';
	if (loops && backtracks_to_a_match(slice_after(pattern, 1), value))
		return true;
	return value.len && (token == '*' ? value.at[0] != '/' : loops || token == value.at[0]) &&
	       backtracks_to_a_match(slice_after(pattern, !loops), slice_after(value, 1));
}

TEST(a_later_star_takes_over_only_what_it_can_match)
{
	enum { VALUES = 364 };
	struct slice values[VALUES], pattern;
	for (unsigned i = 0; i < VALUES; i++)
		values[i] = spelled(i, "ab/");
	for (unsigned number = 0; (pattern = spelled(number, "ab/*%")).len <= 5; number++) {
		const char *text = "";
		/* A whole segment of `**` may also be absent. */
		bool is_ambiguous =
			slice_starts_with(pattern, SLICE("%/")) || slice_find(pattern, SLICE("/%/"), NULL);
		for (size_t i = 0; i < pattern.len; i++) {
			is_ambiguous |= i && strchr("*%", pattern.at[i]) && strchr("*%", pattern.at[i - 1]);
			text = pattern.at[i] == '%' ? FORMAT("%s**", text)
						    : FORMAT("%s%c", text, pattern.at[i]);
		}
		const struct glob *glob = compiled(text, GLOB_TEXT);
		for (unsigned i = 0; !is_ambiguous && i < VALUES; i++)
			if ((glob_match(glob, values[i]) == GLOB_HIT) !=
			    backtracks_to_a_match(pattern, values[i]))
				fail_msg("`%s` is wrong about `%.*s`", text, SLICE_ARGS(values[i]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_syntax_matches_what_it_says),
		cmocka_unit_test(a_faulty_pattern_or_a_nul_fails),
		cmocka_unit_test(many_stars_need_no_backtracking_and_too_many_live_states_fail),
		cmocka_unit_test(a_set_agrees_with_its_members_on_matches_and_on_overlaps),
		cmocka_unit_test(a_later_star_takes_over_only_what_it_can_match),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
