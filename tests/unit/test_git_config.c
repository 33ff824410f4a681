#include "common/file.h"
#include "sandbox-setup/git_config.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

#include <cmocka.h>

static void describe(void *out, const struct git_setting *setting)
{
	buffer_printf(out, "%.*s.%.*s=%.*s;", SLICE_ARGS(setting->section), SLICE_ARGS(setting->name),
		      SLICE_ARGS(setting->value));
}

static void assert_reads_as(const char *text, const char *expected)
{
	AUTO(fd_closep) int file = memfd_create("config", 0);
	assert_true(file_write_all(file, slice_of_string(text)));
	char path[32];
	snprintf(path, sizeof path, "/proc/self/fd/%d", file);
	AUTO(buffer_free) struct buffer settings = buffer_with_limit(KIB);
	assert_true(git_config_read(path, describe, &settings));
	assert_string_equal(buffer_string(&settings), expected);
}

static void reads_a_file_however_it_is_saved(UNUSED void **state)
{
	assert_reads_as("[a]\n\tb = c d\n", "a.b=c d;");
	assert_reads_as("\xef\xbb\xbf# note\r\n[a]\r\n  b=\"c d\" ; note\r\n", "a.b=c d;");
	assert_reads_as("[a \"x\"]\nb\n[a.y]\nc = 1 # note", "a.b=;a.c=1;");
}

static void no_setting_hides_behind_a_section_header(UNUSED void **state)
{
	assert_reads_as("[user][core] pager = x", "core.pager=x;");
	assert_reads_as("[filter \"]#\\\"\"] clean = x", "filter.clean=x;");
	assert_reads_as("[user]\n\r[core]\rpager = x", "core.pager=x;");
}

static void only_a_missing_or_regular_file_counts_as_read(UNUSED void **state)
{
	assert_true(git_config_read("/no/such/file", describe, NULL));
	assert_false(git_config_read("/dev/zero", describe, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_a_file_however_it_is_saved),
		cmocka_unit_test(no_setting_hides_behind_a_section_header),
		cmocka_unit_test(only_a_missing_or_regular_file_counts_as_read),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
