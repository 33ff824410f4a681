#include "inspect/sniff.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* No prefix may pass for another protocol, or a client could choose one by pausing. */
static void assert_sniffs_as(struct slice bytes, enum sniff_result expected)
{
	assert_int_equal(sniff(bytes), expected);
	for (size_t len = 0; len < bytes.len; len++) {
		enum sniff_result early = sniff(slice_first(bytes, len));
		assert_true(early == SNIFF_UNDECIDED || early == expected);
	}
}

static void whatever_a_lenient_server_takes_for_http_is_http(UNUSED void **state)
{
	static const char *const requests[] = {
		"GET / HTTP/1.1\r\n",
		"\r\n\r\nGET / HTTP/1.1\r\n",
		" \tget\t/\thttp/1.1\n",
		"QUERY * HTTP/1.0\r\n",
		"POST /a b HTTP/1.1\r\n",
		"GET / HTTP/1.1\rHost: a\r",
		"GET /\r\n",
		"GET http://other/\n",
		"PRI * HTTP/1.1\r\n",
	};
	for (size_t i = 0; i < COUNT_OF(requests); i++)
		assert_sniffs_as(slice_of_string(requests[i]), SNIFF_HTTP1);
}

static void the_preface_is_http2(UNUSED void **state)
{
	assert_sniffs_as(SLICE("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), SNIFF_HTTP2);
}

static void a_hello_is_tls_in_any_wrapping(UNUSED void **state)
{
	assert_sniffs_as(SLICE("\x16\x03\x01\x02\x00\x01"), SNIFF_TLS);
	assert_sniffs_as(SLICE("\x15\x03\x03\x00\x02\x01\x5a"), SNIFF_TLS);
	assert_sniffs_as(SLICE("\x80\x2e\x01\x03\x01"), SNIFF_TLS);
}

static void other_protocols_are_left_alone(UNUSED void **state)
{
	assert_sniffs_as(SLICE("SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n"), SNIFF_OTHER);
	assert_sniffs_as(SLICE("*1\r\n$4\r\nPING\r\n"), SNIFF_OTHER);
	assert_sniffs_as(SLICE("GET counter\r\n"), SNIFF_OTHER);
	assert_sniffs_as(SLICE("\0\0\0\x08\x04\xd2\x16\x2f"), SNIFF_OTHER);
}

static void padding_does_not_outlast_the_screening(UNUSED void **state)
{
	static uint8_t padding[SNIFF_MAX_BYTES];
	memset(padding, '\n', sizeof padding);
	assert_int_equal(sniff(slice_of(padding, sizeof padding - 1)), SNIFF_UNDECIDED);
	assert_int_equal(sniff(slice_of(padding, sizeof padding)), SNIFF_HTTP1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whatever_a_lenient_server_takes_for_http_is_http),
		cmocka_unit_test(the_preface_is_http2),
		cmocka_unit_test(a_hello_is_tls_in_any_wrapping),
		cmocka_unit_test(other_protocols_are_left_alone),
		cmocka_unit_test(padding_does_not_outlast_the_screening),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
