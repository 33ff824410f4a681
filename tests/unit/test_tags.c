#include "sandbox-setup/tags.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_tag_is_taken_once_and_the_last_caller_wins(UNUSED void **state)
{
	struct image first = { .references = 1 }, second = { .references = 1 };
	struct tags tags;
	uint32_t pid;
	tags_init(&tags);
	tags_put(&tags, 7, &first, 1);
	tags_put(&tags, 7, &second, 2);
	assert_int_equal(first.references, 1);
	assert_ptr_equal(tags_take(&tags, 7, &pid), &second);
	assert_int_equal(pid, 2);
	assert_null(tags_take(&tags, 7, &pid));
	tags_free(&tags);
}

static void a_flood_of_tags_pushes_out_the_oldest(UNUSED void **state)
{
	struct image image = { .references = 1 };
	struct tags tags;
	uint32_t pid;
	tags_init(&tags);
	for (uint64_t cookie = 0; cookie <= TAGS_MAX_COUNT; cookie++)
		tags_put(&tags, cookie, &image, 1);
	assert_int_equal(image.references, 1 + TAGS_MAX_COUNT);
	assert_null(tags_take(&tags, 0, &pid));
	tags_free(&tags);
	assert_int_equal(image.references, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_tag_is_taken_once_and_the_last_caller_wins),
		cmocka_unit_test(a_flood_of_tags_pushes_out_the_oldest),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
