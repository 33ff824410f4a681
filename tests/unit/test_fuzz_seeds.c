/* One test for each fuzz target: its claims hold for its seeds, and for each seed cut short. */
#include "tests/fuzz/fuzz.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { MOST_TARGETS = 64, CUTS = 40 };

static void replay(void **state)
{
	const struct fuzz_target *target = *state;
	if (!fuzz_run(target, target->seeds[0]))
		fail_msg("the first seed is refused: %s", fuzz_err.cause);
	for (const struct slice *seed = target->seeds; seed < target->seeds + target->seed_count; seed++)
		for (size_t cut = 0; cut <= seed->len; cut += 1 + seed->len / CUTS)
			fuzz_run(target, slice_first(*seed, seed->len - cut));
}

int main(void)
{
	struct CMUnitTest tests[MOST_TARGETS] = { 0 };
	size_t count = 0;
	for (const struct fuzz_target *target = fuzz_targets; target; target = target->next) {
		REQUIRE(count < MOST_TARGETS);
		tests[count++] = (struct CMUnitTest){ target->name, replay, .initial_state = (void *)target };
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
