#include "dnspin/answer.h"

#include "common/wire.h"

#include <arpa/nameser.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\0"

struct exchange {
	bool answered;
	uint8_t reply[ANSWER_MAX_SIZE];
	size_t len;
	struct answer_refusal refusal;
};

static struct exchange send_message(struct slice message)
{
	struct error err;
	AUTO(names_freep) struct names *names = names_new(NULL, NULL, &err);
	AUTO(buffer_free) struct buffer out = buffer_with_limit(ANSWER_MAX_SIZE);
	struct exchange exchange = { 0 };
	exchange.answered = answer_query(names, message, &out, &exchange.refusal);
	exchange.len = buffer_len(&out);
	memcpy(exchange.reply, buffer_slice(&out).at, exchange.len);
	return exchange;
}

static struct exchange ask(const char *name, uint32_t type)
{
	AUTO(buffer_free) struct buffer query = buffer_with_limit(KIB);
	buffer_add(&query, SLICE(HEADER));
	for (struct slice rest = slice_of_string(name), label; rest.len;) {
		slice_cut(&rest, '.', &label);
		wire_add_number(&query, label.len, 1);
		buffer_add(&query, label);
	}
	buffer_add_byte(&query, 0);
	wire_add_number(&query, type, 2);
	wire_add_number(&query, ns_c_in, 2);
	return send_message(buffer_slice(&query));
}

static void assert_outcome(struct exchange exchange, int rcode, int records, const char *code)
{
	assert_true(exchange.answered);
	assert_int_equal(exchange.reply[3] & 0xf, rcode);
	assert_int_equal(exchange.reply[7], records);
	assert_string_equal(exchange.refusal.code ? exchange.refusal.code : "", code);
}

static void an_address_query_is_echoed_in_its_own_case_and_answered(UNUSED void **state)
{
	struct exchange exchange = ask("Api.TEST", ns_t_a);
	assert_true(slice_equal(slice_of(exchange.reply, exchange.len),
				SLICE("\x12\x34\x81\x80\0\1\0\1\0\0\0\0\3Api\4TEST\0\0\1\0\1"
				      "\xc0\x0c\0\1\0\1\0\0\x0e\x10\0\4\x1c\xfc\0\1")));
	assert_outcome(ask("api.test", ns_t_aaaa), ns_r_noerror, 1, "");
}

static void names_under_localhost_are_loopback(UNUSED void **state)
{
	struct exchange exchange = ask("app.localhost", ns_t_a);
	assert_memory_equal(exchange.reply + exchange.len - 4, "\x7f\0\0\1", 4);
}

static void side_queries_get_an_empty_answer_and_no_record(UNUSED void **state)
{
	assert_outcome(ask("api.test", 65), ns_r_noerror, 0, "");
	assert_outcome(ask("_dns.resolver.arpa", 64), ns_r_noerror, 0, "");
	assert_outcome(ask("_http._tcp.deb.test", ns_t_srv), ns_r_noerror, 0, "");
	assert_outcome(ask("1.2.0.192.in-addr.arpa", ns_t_ptr), ns_r_nxdomain, 0, "");
}

static void other_types_get_an_empty_answer_and_a_record(UNUSED void **state)
{
	struct exchange exchange = ask("Data.test", ns_t_txt);
	assert_outcome(exchange, ns_r_noerror, 0, "dns_query_type");
	assert_true(
		slice_equal(slice_of(exchange.refusal.name, exchange.refusal.name_len), SLICE("data.test")));
	assert_non_null(strstr(exchange.refusal.reason, "TXT"));
	assert_non_null(strstr(ask("a.test", 65535).refusal.reason, "TYPE65535"));
}

static void invalid_names_do_not_exist(UNUSED void **state)
{
	const char *names[] = { "", "a b.test", "a\n.test", "10.0.0.1", "\xc3\xa9.test" };
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_outcome(ask(names[i], ns_t_a), ns_r_nxdomain, 0, "dns_invalid_name");
	assert_outcome(send_message(SLICE(HEADER "\10api.test\0\0\1\0\1")), ns_r_nxdomain, 0,
		       "dns_invalid_name");
}

static void the_longest_name_is_answered_and_a_longer_one_is_malformed(UNUSED void **state)
{
	char name[NAMES_MAX_LENGTH + 2] = "";
	for (size_t i = 0; i < NAMES_MAX_LENGTH; i++)
		name[i] = i % 64 == 63 ? '.' : 'x';
	assert_outcome(ask(name, ns_t_aaaa), ns_r_noerror, 1, "");
	name[NAMES_MAX_LENGTH] = 'x';
	assert_outcome(ask(name, ns_t_aaaa), ns_r_formerr, 0, "dns_malformed");
}

static void cut_or_compressed_questions_are_malformed(UNUSED void **state)
{
	struct slice whole = SLICE(HEADER "\1x\0\0\1\0\1");
	for (size_t len = NS_HFIXEDSZ; len < whole.len; len++)
		assert_outcome(send_message(slice_first(whole, len)), ns_r_formerr, 0, "dns_malformed");
	assert_outcome(send_message(SLICE(HEADER "\xc0\x0c\0\1\0\1")), ns_r_formerr, 0, "dns_malformed");
}

static void responses_and_scraps_get_no_answer(UNUSED void **state)
{
	assert_false(send_message(SLICE("\x12\x34\x81\0\0\1\0\0\0\0\0\0\1x\0\0\1\0\1")).answered);
	assert_false(send_message(slice_first(SLICE(HEADER), NS_HFIXEDSZ - 1)).answered);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_address_query_is_echoed_in_its_own_case_and_answered),
		cmocka_unit_test(names_under_localhost_are_loopback),
		cmocka_unit_test(side_queries_get_an_empty_answer_and_no_record),
		cmocka_unit_test(other_types_get_an_empty_answer_and_a_record),
		cmocka_unit_test(invalid_names_do_not_exist),
		cmocka_unit_test(the_longest_name_is_answered_and_a_longer_one_is_malformed),
		cmocka_unit_test(cut_or_compressed_questions_are_malformed),
		cmocka_unit_test(responses_and_scraps_get_no_answer),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
