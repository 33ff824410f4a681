#include "dnspin/names.h"

#include <stdio.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct names *new_names(const char *ipv4_range)
{
	struct error err;
	struct names *names = names_new(ipv4_range, NULL, &err);
	assert_non_null(names);
	return names;
}

static void assert_dialled(struct names *names, const char *address, const char *host)
{
	struct ip ip;
	assert_true(ip_parse(slice_of_string(address), &ip));
	assert_true(slice_equal(names_dialled(names, &ip), slice_of_string(host)));
}

static bool assign(struct names *names, const char *host)
{
	struct name_addresses addresses;
	return names_assign(names, slice_of_string(host), &addresses);
}

static void a_name_keeps_its_addresses_in_both_families(UNUSED void **state)
{
	AUTO(names_freep) struct names *names = new_names(NULL);
	struct name_addresses first, again;
	assert_true(names_assign(names, SLICE("a.test"), &first));
	assert_true(assign(names, "b.test"));
	assert_true(names_assign(names, SLICE("a.test"), &again));
	assert_memory_equal(&first, &again, sizeof first);
	assert_true(ip_is_v4(&first.v4) && !ip_is_v4(&first.v6));
	assert_true(slice_equal(names_dialled(names, &first.v4), SLICE("a.test")));
	assert_true(slice_equal(names_dialled(names, &first.v6), SLICE("a.test")));
}

static void an_address_dialled_as_a_literal_never_gets_a_name(UNUSED void **state)
{
	AUTO(names_freep) struct names *names = new_names("11.0.0.0/24");
	assert_dialled(names, "11.0.0.1", "");
	assert_true(assign(names, "a.test"));
	assert_dialled(names, "11.0.0.1", "");
	assert_dialled(names, "11.0.0.2", "a.test");
}

static void addresses_outside_the_ranges_are_literals(UNUSED void **state)
{
	AUTO(names_freep) struct names *names = new_names("11.0.0.77/24");
	assert_true(assign(names, "a.test"));
	assert_dialled(names, "11.0.0.1", "a.test");
	assert_dialled(names, "11.0.1.1", "");
	assert_dialled(names, "10.255.255.255", "");
	assert_dialled(names, "2f70:6f73:7465:726e:1::1", "");
	assert_dialled(names, "2001:db8::1", "");
}

static void a_full_range_refuses_new_names_and_keeps_the_old(UNUSED void **state)
{
	AUTO(names_freep) struct names *names = new_names("11.0.0.0/30");
	assert_true(assign(names, "a.test") && assign(names, "b.test"));
	assert_false(assign(names, "c.test"));
	assert_true(assign(names, "a.test"));
	assert_dialled(names, "11.0.0.2", "b.test");
}

static void the_default_ranges_hold_the_stated_number_of_longest_names(UNUSED void **state)
{
	AUTO(names_freep) struct names *names = new_names(NULL);
	for (int i = 0; i <= NAMES_MAX_COUNT; i++) {
		char host[NAMES_MAX_LENGTH + 1];
		snprintf(host, sizeof host, "%063d.%063d.%063d.x%060d", 0, 0, 0, i);
		assert_int_equal(assign(names, host), i < NAMES_MAX_COUNT);
	}
}

static void unusable_ranges_are_refused(UNUSED void **state)
{
	const char *ipv4[] = { "",
			       "x",
			       "11.0.0.1",
			       "11.0.0.0/31",
			       "10.0.0.0/7",
			       "127.0.0.0/16",
			       "224.0.0.0/8",
			       "2001:db8::/64" };
	const char *ipv6[] = { "11.0.0.0/8", "::/64", "fe80::/64", "ff00::/8", "2001:db8::/127" };
	struct error err;
	for (size_t i = 0; i < COUNT_OF(ipv4); i++)
		assert_null(names_new(ipv4[i], NULL, &err));
	for (size_t i = 0; i < COUNT_OF(ipv6); i++)
		assert_null(names_new(NULL, ipv6[i], &err));
}

static void a_host_name_cannot_be_taken_for_an_address(UNUSED void **state)
{
	const char *valid[] = { "a", "a-b.c_d.test", "1.2.3.test", "0xg", "1e100.net", "cafe" };
	const char *invalid[] = { "",    ".",   "a.",      ".a",         "a..b",   "A",  "a b",
				  "a/b", "*.a", "1.2.3.4", "2130706433", "a.0x7f", "::1" };
	for (size_t i = 0; i < COUNT_OF(valid); i++)
		assert_true(names_is_host(slice_of_string(valid[i])));
	for (size_t i = 0; i < COUNT_OF(invalid); i++)
		assert_false(names_is_host(slice_of_string(invalid[i])));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_keeps_its_addresses_in_both_families),
		cmocka_unit_test(an_address_dialled_as_a_literal_never_gets_a_name),
		cmocka_unit_test(addresses_outside_the_ranges_are_literals),
		cmocka_unit_test(a_full_range_refuses_new_names_and_keeps_the_old),
		cmocka_unit_test(the_default_ranges_hold_the_stated_number_of_longest_names),
		cmocka_unit_test(unusable_ranges_are_refused),
		cmocka_unit_test(a_host_name_cannot_be_taken_for_an_address),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
