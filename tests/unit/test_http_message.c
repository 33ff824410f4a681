#include "tests/unit/inspect_support.h"

TEST(fields_are_found_counted_and_removed_without_case)
{
	struct http_message *request =
		request_of("GET /", FORMAT("a: 1\r\n%sA: 2\r\n", repeated("Ab: 0\r\n", 100)));
	struct http_fields *fields = &request->fields;
	assert_slice(http_fields_get(fields, SLICE("A")), "1");
	assert_int_equal(http_fields_count(fields, SLICE("a")), 2);
	http_fields_remove(fields, SLICE("a"));
	assert_null(http_fields_find(fields, SLICE("a")));
	assert_int_equal(fields->count, 100);
}

TEST(lists_are_matched_by_whole_items)
{
	assert_true(http_list_has(SLICE("a,, B ;q=1 ,c"), SLICE("b")));
	assert_false(http_list_has(SLICE("ab, a;b, b c"), SLICE("b")));
	assert_true(http_fields_list(&request_of("GET /", "L: a\r\nl: b, c\r\n")->fields, SLICE("l"),
				     SLICE("c")));
	assert_slice(http_media_type(response_of(200, "Content-Type: a/b ; x=y\r\n")), "a/b");
}

TEST(tokens_have_only_the_bytes_that_the_standard_lists)
{
	const char *listed = "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
	for (unsigned code = 0; code < 256; code++) {
		uint8_t byte = code;
		assert_int_equal(http_is_token(slice_of(&byte, 1)),
				 slice_has_byte(slice_of_string(listed), byte));
	}
	assert_false(http_is_token(SLICE_EMPTY));
}

TEST(settling_moves_hop_by_hop_fields_into_members)
{
	struct http_message *request =
		request_of("POST /", "Upgrade: a\r\nUpgrade: b\r\nConnection: Upgrade, close\r\n"
				     "Expect: 100-Continue\r\nContent-Length: 7\r\n");
	assert_int_equal(request->fields.count, 0);
	assert_slice(request->authority, "a.test");
	assert_slice(request->upgrade, "a, b");
	assert_true(http_message_upgrades(request) && request->closes && request->expects_continue);
	assert_true(request->body == HTTP_BODY_SIZED && request->length == 7);
}

TEST(only_status_101_agrees_to_an_upgrade)
{
	assert_true(http_message_upgrades(response_of(101, "Upgrade: a\r\nConnection: upgrade\r\n")));
	assert_false(http_message_upgrades(response_of(200, "Upgrade: a\r\nConnection: upgrade\r\n")));
}

static bool settles(const char *authority, const char *name, const char *value)
{
	struct http_message message = { .authority = slice_of_string(authority) };
	assert_true(http_fields_add(&message.fields, &arena, slice_of_string(name), slice_of_string(value)));
	return http_message_settle(&message, &arena, &err);
}

TEST(host_must_agree_with_the_authority)
{
	assert_true(settles("a.test", "host", "A.test"));
	assert_refused(settles("a.test", "host", "b.test"), "", "differ");
}

TEST(connection_options_are_limited)
{
	assert_refused(settles("", "connection", repeated("x,", 33)), "", "over 32");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fields_are_found_counted_and_removed_without_case),
		cmocka_unit_test(lists_are_matched_by_whole_items),
		cmocka_unit_test(tokens_have_only_the_bytes_that_the_standard_lists),
		cmocka_unit_test(settling_moves_hop_by_hop_fields_into_members),
		cmocka_unit_test(only_status_101_agrees_to_an_upgrade),
		cmocka_unit_test(host_must_agree_with_the_authority),
		cmocka_unit_test(connection_options_are_limited),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
