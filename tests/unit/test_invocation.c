#include "sandbox-setup/invocation.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void only_set_variables_that_load_code_are_selected(UNUSED void **state)
{
	AUTO(buffer_free) struct buffer selected = buffer_with_limit(KIB);
	invocation_select_variables(SLICE("A=LD_PRELOAD=x\0LD_PRELOAD=\0LD_PRELOADS=x\0LD_AUDIT\0LD_PRELOAD="
					  "a=b\0\0GCONV_PATH=/c"),
				    &selected);
	assert_true(slice_equal(buffer_slice(&selected), SLICE("LD_PRELOAD=a=b\0GCONV_PATH=/c\0")));
}

static void preloads_and_unanchored_paths_inject_code_whatever_is_mounted(UNUSED void **state)
{
	const struct slice cases[] = { SLICE("LD_PRELOAD=/usr/lib/a.so\0"), SLICE("LD_LIBRARY_PATH=lib\0"),
				       SLICE("LD_LIBRARY_PATH=:\0"), SLICE("LD_LIBRARY_PATH=/$ORIGIN\0") };
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct slice name = invocation_find_injection(-1, cases[i]);
		assert_true(name.len && slice_starts_with(cases[i], name));
	}
	assert_int_equal(invocation_find_injection(-1, SLICE_EMPTY).len, 0);
}

static void a_script_is_found_but_code_and_other_arguments_are_not(UNUSED void **state)
{
	const struct {
		const char *executable;
		struct slice arguments;
		const char *script;
	} cases[] = {
		{ "/usr/bin/python3.11", SLICE("python3\0-u\0job.py\0x\0"), "job.py" },
		{ "/usr/bin/node", SLICE("node\0--no-warnings\0/bin/npm\0"), "/bin/npm" },
		{ "/usr/bin/node", SLICE("node\0--eval\0secret\0"), "" },
		{ "/usr/bin/bash", SLICE("bash\0-lc\0secret\0"), "" },
		{ "/usr/bin/bash", SLICE("bash\0-s\0secret\0"), "" },
		{ "/usr/bin/python3", SLICE("python3\0-\0secret\0"), "" },
		{ "/usr/bin/python3", SLICE("python3\0cut-sho"), "" },
		{ "/usr/bin/curl", SLICE("curl\0secret\0"), "" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_true(slice_equal(invocation_find_script(cases[i].executable, cases[i].arguments),
					slice_of_string(cases[i].script)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_set_variables_that_load_code_are_selected),
		cmocka_unit_test(preloads_and_unanchored_paths_inject_code_whatever_is_mounted),
		cmocka_unit_test(a_script_is_found_but_code_and_other_arguments_are_not),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
