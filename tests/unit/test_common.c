#include "common/arena.h"
#include "common/ip.h"
#include "common/recycle.h"
#include "common/table.h"
#include "common/text.h"

#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_buffer_past_its_limit_adds_nothing_and_stays_failed(UNUSED void **state)
{
	AUTO(buffer_free) struct buffer b = buffer_with_limit(8);
	assert_true(buffer_add(&b, SLICE("12345")));
	assert_false(buffer_add(&b, SLICE("6789")));
	assert_false(buffer_add_byte(&b, '6'));
	assert_true(slice_equal(buffer_slice(&b), SLICE("12345")));
	buffer_clear(&b);
	assert_true(buffer_add(&b, SLICE("12345678")));
}

static void a_buffer_used_as_a_queue_keeps_its_order_and_its_size(UNUSED void **state)
{
	AUTO(buffer_free) struct buffer b = buffer_with_limit(MIB);
	uint8_t next_in = 0, next_out = 0;
	for (size_t round = 0; round < 10000; round++) {
		while (buffer_len(&b) < 100 + round % 7)
			assert_true(buffer_add_byte(&b, next_in++));
		assert_int_equal(buffer_slice(&b).at[0], next_out);
		buffer_consume(&b, 1 + round % 50);
		next_out += 1 + round % 50;
	}
	assert_in_range(b.capacity, 100, 512);
}

static void an_arena_refuses_what_passes_its_limit(UNUSED void **state)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(KIB);
	assert_null(arena_array(&arena, SIZE_MAX / 2, 4));
	assert_null(arena_alloc(&arena, SIZE_MAX));
	assert_non_null(arena_alloc(&arena, KIB));
	assert_null(arena_alloc(&arena, 1));
}

static void a_table_finds_exactly_what_is_left_after_removals(UNUSED void **state)
{
	static uint32_t keys[5000];
	AUTO(table_free) struct table table = { 0 };
	for (uint32_t i = 0; i < COUNT_OF(keys); i++) {
		keys[i] = i;
		assert_true(table_put(&table, slice_of(&keys[i], sizeof *keys), &keys[i]));
	}
	for (uint32_t i = 0; i < COUNT_OF(keys); i += 3)
		table_remove(&table, slice_of(&i, sizeof i));
	for (uint32_t i = 0; i < COUNT_OF(keys); i++)
		assert_ptr_equal(table_get(&table, slice_of(&i, sizeof i)), i % 3 ? &keys[i] : NULL);
}

static void numbers_are_plain_digits_within_their_bound(UNUSED void **state)
{
	uint64_t value = 0;
	assert_true(slice_to_uint(SLICE("18446744073709551615"), UINT64_MAX, &value));
	assert_true(value == UINT64_MAX);
	assert_false(slice_to_uint(SLICE("18446744073709551616"), UINT64_MAX, &value));
	assert_false(slice_to_uint(SLICE("7"), 5, &value));
	assert_false(slice_to_uint(SLICE("+1"), 5, &value));
	assert_false(slice_to_uint(SLICE_EMPTY, 5, &value));
}

static void hostile_bytes_stay_text(UNUSED void **state)
{
	/* An escape, a line end, a quote, CSI, a direction override, a stray byte, and a harmless letter. */
	static const uint8_t hostile[] = { 0x1b, '\n', '"', 0xc2, 0x9b, 0xe2, 0x80, 0xae, 0xff, 0xc3, 0xa9 };
	AUTO(buffer_free) struct buffer out = buffer_with_limit(KIB);
	text_add_json(&out, slice_of(hostile, sizeof hostile));
	assert_string_equal(buffer_string(&out), "\"\\u001b\\u000a\\\"\\u009b\\u202e\\ufffd\xc3\xa9\"");
	buffer_clear(&out);
	text_add_printable(&out, slice_of(hostile, sizeof hostile));
	assert_string_equal(buffer_string(&out), "\\x1b\\x0a\"\\xc2\\x9b\\xe2\\x80\\xae\\xff\xc3\xa9");
}

static void both_spellings_of_an_ipv4_address_are_in_its_range(UNUSED void **state)
{
	struct ip_range range;
	struct ip plain, mapped, outside;
	assert_true(ip_range_parse(SLICE("172.16.0.0/12"), &range));
	assert_true(ip_parse(SLICE("172.31.255.255"), &plain));
	assert_true(ip_parse(SLICE("::ffff:172.16.0.1"), &mapped));
	assert_true(ip_parse(SLICE("172.32.0.0"), &outside));
	assert_true(ip_range_contains(&range, &plain));
	assert_true(ip_range_contains(&range, &mapped));
	assert_false(ip_range_contains(&range, &outside));
	assert_false(ip_range_parse(SLICE("10.0.0.0/33"), &range));
}

static void a_recycled_block_is_never_too_small(UNUSED void **state)
{
	recycle_begin();
	for (size_t size = 1; size < 20 * KIB; size++) {
		void *block = recycle_alloc(size);
		assert_true(malloc_usable_size(block) >= size);
		recycle_free(block);
		if (size % KIB == 0)
			recycle_empty();
	}
	recycle_end();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_buffer_past_its_limit_adds_nothing_and_stays_failed),
		cmocka_unit_test(a_buffer_used_as_a_queue_keeps_its_order_and_its_size),
		cmocka_unit_test(an_arena_refuses_what_passes_its_limit),
		cmocka_unit_test(a_table_finds_exactly_what_is_left_after_removals),
		cmocka_unit_test(numbers_are_plain_digits_within_their_bound),
		cmocka_unit_test(a_recycled_block_is_never_too_small),
		cmocka_unit_test(hostile_bytes_stay_text),
		cmocka_unit_test(both_spellings_of_an_ipv4_address_are_in_its_range),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
