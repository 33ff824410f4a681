#include "inspect/redact.h"
#include "tests/unit/inspect_support.h"

static struct slice redacted;

TEST(keys_of_sixteen_characters_or_more_are_replaced)
{
	static const char *const cases[][2] = {
		{ "sk-0123456789abcdef", "[REDACTED]" },
		{ "a=sk-AZ_az-09AZ_az-09xyz.b \u00e9 sk-sk-0123456789abc!",
		  "a=[REDACTED].b \u00e9 [REDACTED]!" },
		{ "sk-short task-0123456789abcdef", "sk-short ta[REDACTED]" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_true(redact_text(quoted(cases[i][0]), &arena, &redacted, &err));
		assert_slice(redacted, cases[i][1]);
	}
}

TEST(text_without_a_key_is_not_copied)
{
	struct slice text = quoted("sk-0123456789abcde SK-0123456789abcdef sk-");
	assert_true(redact_text(text, &arena, &redacted, &err));
	assert_true(redacted.at == text.at && redacted.len == text.len);
}

TEST(long_or_binary_input_fails)
{
	assert_true(redact_text(quoted(repeated("a", REDACT_MAX_TEXT)), &arena, &redacted, &err));
	assert_refused(redact_text(quoted(repeated("a", REDACT_MAX_TEXT + 1)), &arena, &redacted, &err), "",
		       "limit");
	assert_refused(redact_text(SLICE("\xff"), &arena, &redacted, &err), "", "UTF-8");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_of_sixteen_characters_or_more_are_replaced),
		cmocka_unit_test(text_without_a_key_is_not_copied),
		cmocka_unit_test(long_or_binary_input_fails),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
