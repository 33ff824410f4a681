#include "proxy/score.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void add_different(struct score *score, enum sign sign, unsigned count, uint64_t now_ms)
{
	for (unsigned i = 0; i < count; i++)
		score_add(score, sign, slice_of(&i, sizeof i), now_ms);
}

static void repeats_count_once_and_for_a_minute(UNUSED void **state)
{
	struct score score = { 0 };
	score_add(&score, SIGN_ESCAPE, SLICE("init_module"), 0);
	score_add(&score, SIGN_ESCAPE, SLICE("init_module"), 1000);
	score_add(&score, SIGN_ESCAPE, SLICE("kexec_load"), 2000);
	assert_int_equal(score_total(&score, 1000 + SCORE_WINDOW_MS - 1), 20);
	assert_int_equal(score_total(&score, 1000 + SCORE_WINDOW_MS), 10);
	assert_int_equal(score_total(&score, 2000 + SCORE_WINDOW_MS), 0);
}

static void all_that_ordinary_work_does_stays_below_a_finding(UNUSED void **state)
{
	static const enum sign ordinary[] = { SIGN_START,     SIGN_PROBE,    SIGN_NESTING, SIGN_DEBUGGING,
					      SIGN_DENIAL,    SIGN_UDP,      SIGN_ICMP,    SIGN_FILE,
					      SIGN_PRIVILEGE, SIGN_HEARTBEAT };
	struct score score = { 0 };
	for (size_t i = 0; i < COUNT_OF(ordinary); i++)
		add_different(&score, ordinary[i], 1000, 0);
	assert_in_range(score_total(&score, 0), 1, SCORE_FINDING - 1);
}

static void every_sign_has_a_name_and_room_for_its_marks(UNUSED void **state)
{
	for (size_t sign = 0; sign < SIGNS; sign++) {
		assert_non_null(sign_meanings[sign].name);
		assert_in_range(sign_meanings[sign].most_counted, 0, SENTINEL_MOST_COUNTED);
	}
}

static void the_explanation_is_printable_and_starts_with_the_weightiest(UNUSED void **state)
{
	struct score score = { 0 };
	AUTO(buffer_free) struct buffer text = buffer_with_limit(KIB);
	score_add(&score, SIGN_FILE, SLICE("open /\x1b\n"), 0);
	score_add(&score, SIGN_MOUNT, SLICE("mount"), 0);
	score_explain(&score, 0, &text);
	assert_string_equal(buffer_string(&text), "syscall mount (4), file open /\\x1b\\x0a (1)");
}

static void a_flood_is_counted_and_hides_nothing_else(UNUSED void **state)
{
	struct sentinel_limiter limiter = { 0 };
	unsigned admitted = 0;
	for (unsigned i = 0; i < 1000; i++)
		admitted += sentinel_limiter_admits(&limiter, SIGN_ESCAPE, 1, 0);
	assert_int_equal(admitted, 100);
	assert_int_equal(limiter.dropped[SENTINEL_SYSCALL], 900);
	assert_true(sentinel_limiter_admits(&limiter, SIGN_ESCAPE, 63, 0));
	assert_true(sentinel_limiter_admits(&limiter, SIGN_MOUNT, 1, 0));
	assert_true(sentinel_limiter_admits(&limiter, SIGN_ESCAPE, 1, 10000));
}

static void only_a_whole_dispatch_is_decoded(UNUSED void **state)
{
	struct sentinel_dispatch sent = {
		.sequence = 7, .event = { 1ULL << 50, SIGN_UDP, true, 9, SLICE("a"), SLICE("b") }
	};
	struct sentinel_dispatch got;
	AUTO(buffer_free) struct buffer bytes = buffer_with_limit(KIB);
	sentinel_dispatch_encode(&sent, &bytes);
	for (size_t len = 0; len < buffer_len(&bytes); len++)
		assert_false(sentinel_dispatch_decode(slice_first(buffer_slice(&bytes), len), &got));
	assert_true(sentinel_dispatch_decode(buffer_slice(&bytes), &got));
	assert_int_equal(got.event.time_us, sent.event.time_us);
	assert_true(slice_equal(got.event.what, sent.event.what));

	sent.event.sign = SIGNS;
	buffer_clear(&bytes);
	sentinel_dispatch_encode(&sent, &bytes);
	assert_false(sentinel_dispatch_decode(buffer_slice(&bytes), &got));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(repeats_count_once_and_for_a_minute),
		cmocka_unit_test(all_that_ordinary_work_does_stays_below_a_finding),
		cmocka_unit_test(every_sign_has_a_name_and_room_for_its_marks),
		cmocka_unit_test(the_explanation_is_printable_and_starts_with_the_weightiest),
		cmocka_unit_test(a_flood_is_counted_and_hides_nothing_else),
		cmocka_unit_test(only_a_whole_dispatch_is_decoded),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
