#include "inspect/json_view.h"
#include "tests/unit/inspect_support.h"

#include <jansson.h>

static struct json_view root;

static bool parses(const char *text)
{
	return json_view_parse_strict(quoted(text), &root, &err);
}

TEST(valid_texts_parse)
{
	static const char *const texts[] = {
		"0",
		"-0.5E+10",
		"1e999",
		"123456789012345678901234567890",
		" [ ] ",
		"\t{\r\n}",
		"null",
		"[true,false,null,{'a':[]}]",
		"'caf\u00e9 \\u00e9 \\/ \\' \\\\'",
		"'\\ud83d'",
		"'\x7f'",
		"{'':1}",
	};
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		assert_accepted(parses(texts[i]), texts[i]);
}

TEST(invalid_texts_are_refused_with_their_place)
{
	static const char *const texts[] = {
		" ",          "01",    "1.",       ".5",       "+1",
		"1e",         "-",     "NaN",      "tru",      "[1,]",
		"[,1]",       "[1 2]", "{'a':1,}", "{a:1}",    "{'a' 1}",
		"{'a':}",     "{",     "[",        "'a",       "'\\x'",
		"'\\u12'",    "'\\",   "'\n'",     "'\xc3'",   "'\xed\xa0\x80'",
		"'\xc0\xaf'", "{}{}",  "{} x",     "\ufeff{}", "[1}",
		"/**/1",
	};
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		assert_refused(parses(texts[i]), texts[i], "malformed JSON at byte");
	assert_refused(parses("[1, 2, x]"), "", "at byte 8");
	assert_refused(parses(""), "", "nothing");
	assert_false(json_view_parse(SLICE("{}\0"), &root, &err));
}

TEST(every_byte_at_every_place_is_judged_as_jansson_judges_it)
{
	char text[] = "{\"key\":[\"a long enough string\\n\",-1.5,true,{\"b\":null}]}";
	for (size_t place = 0; place < sizeof text - 1; place++) {
		char original = text[place];
		for (int byte = 1; byte < 256; byte++) {
			text[place] = (char)byte;
			json_t *reference = json_loads(text, JSON_DECODE_ANY, NULL);
			if (json_view_parse(slice_of_string(text), &root, &err) != (reference != NULL))
				fail_msg("they disagree on %s", text);
			json_decref(reference);
		}
		text[place] = original;
	}
}

TEST(keys_that_a_server_could_confuse_are_refused)
{
	static const char *const texts[] = {
		"{'a':1,'a':2}",           "{'a':1,'b':{'c':1},'A':2}",    "{'a':1,'\\u0061':2}",
		"[{'x':{'ab':1,'aB':2}}]", "{'params':1,'param\u017f':2}", "{'k':1,'\\u212a':2}",
		"{'id':1,'\u0131d':2}",    "{'a':1,'a\\u0000b':2}",
	};
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		assert_refused(parses(texts[i]), texts[i], "repeated");
		assert_true(json_view_parse(quoted(texts[i]), &root, &err));
	}
	assert_true(parses("{'a':{'a':1,'b':2},'b':[{'a':1},{'a':2}],'ab':3}"));
}

TEST(a_repeat_is_found_among_many_keys)
{
	struct buffer keys = buffer_with_limit(SIZE_MAX);
	for (int i = 0; i < 100000; i++)
		buffer_printf(&keys, "'k%d':0,", i);
	const char *many = string_of(contents_of(&keys));
	assert_true(parses(FORMAT("{%s'last':0}", many)));
	assert_refused(parses(FORMAT("{%s'K777':0}", many)), many, "repeated");
}

TEST(nesting_is_limited)
{
	assert_true(parses(FORMAT("%s%s", repeated("[", 128), repeated("]", 128))));
	assert_refused(parses(repeated("[{'a':", 100000)), "", "nested over 128");
}

TEST(members_are_picked_past_any_value)
{
	static const struct slice names[] = { SLICE_INIT("n"), SLICE_INIT("list"), SLICE_INIT("none") };
	struct json_view values[3];
	assert_true(parses(
		"{'s':'\\'n\\':}\\\\', 'o':{'n':']'}, '\\u006cist' : [ 1 , 'a,b',[2],{} ,null ] ,'n':7}"));
	assert_true(json_view_pick(root, names, 3, values, &err));
	assert_slice(values[0].raw, "7");
	assert_int_equal(json_view_kind(values[2]), JSON_VIEW_ABSENT);

	const char *items = "";
	for (struct json_view item = { 0 }; json_view_next(values[1], &item);)
		items = FORMAT("%s<%s>", items, string_of(item.raw));
	assert_string_equal(items, "<1><\"a,b\"><[2]><{}><null>");
}

TEST(a_wanted_name_in_another_case_is_refused)
{
	struct json_view value;
	assert_true(parses("{'Repo':'x'}"));
	assert_refused(json_view_member(root, SLICE("repo"), &value, &err), "",
		       "could be taken for \"repo\"");
}

TEST(strings_are_decoded)
{
	struct slice text, expected = SLICE("a\"\\/\b\f\n\r\t\u00e9\u20ac\U0001f600\ufffdx\ufffd\0z");
	assert_true(
		parses("'a\\'\\\\\\/\\b\\f\\n\\r\\t\\u00E9\\u20ac\\ud83d\\ude00\\ud83dx\\ude00\\u0000z'"));
	assert_true(json_view_text(root, &arena, &text));
	assert_true(slice_equal(text, expected));
	assert_true(json_view_equals(root, expected));
	assert_false(json_view_equals(root, slice_first(expected, expected.len - 1)));

	assert_true(parses(" 1.50 ") && json_view_text(root, &arena, &text));
	assert_slice(text, "1.50");
	assert_false(json_view_equals(root, text));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(valid_texts_parse),
		cmocka_unit_test(invalid_texts_are_refused_with_their_place),
		cmocka_unit_test(every_byte_at_every_place_is_judged_as_jansson_judges_it),
		cmocka_unit_test(keys_that_a_server_could_confuse_are_refused),
		cmocka_unit_test(a_repeat_is_found_among_many_keys),
		cmocka_unit_test(nesting_is_limited),
		cmocka_unit_test(members_are_picked_past_any_value),
		cmocka_unit_test(a_wanted_name_in_another_case_is_refused),
		cmocka_unit_test(strings_are_decoded),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
