#include "credstore/channel.h"
#include "credstore/use.h"
#include "policy/policy.h"
#include "tests/unit/inspect_support.h"

#include <sys/socket.h>

static const char order_text[] =
	"{'environment': {}, 'providers': [{'name': 'p', 'brokered': true, 'bindings': [{'host': 'a.test', "
	"'port': 443}],"
	" 'credentials': [{'field': 'f', 'variables': ['T'], 'prefix': 'ghp_', 'length': 40}]}]}";

static int broker = -1;
static unsigned wakes;

/* Its first request to the broker is taken off the socket. */
static struct keyring *keyring_with_key(uint8_t first_byte)
{
	json_auto_t *order = json_loads(string_of(quoted(order_text)), 0, NULL);
	int ends[2];
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	fd_closep(&broker);
	broker = ends[0];
	wakes = 0;
	struct keyring *keyring = keyring_new(order, (uint8_t[KEYRING_KEY_SIZE]){ first_byte }, ends[1],
					      (struct keyring_grants){ 0 }, &err);
	json_auto_t *request = channel_receive(broker, MSG_DONTWAIT);
	assert_slice(json_member(request, "want"), "known");
	return keyring;
}

static const char *placeholder_of(struct keyring *keyring)
{
	json_auto_t *environment = keyring_environment(keyring);
	return string_of(json_member(environment, "T"));
}

static void count_wake(UNUSED struct credential_use *use)
{
	wakes++;
}

static struct credential_use *use_of(struct keyring *keyring)
{
	static const struct policy_credentials settings;
	struct credential_use *use = arena_alloc(&arena, sizeof *use);
	*use = (struct credential_use){ keyring,
					&arena,
					request_of("GET /",
						   FORMAT("X-Api-Key: %s\r\n", placeholder_of(keyring))),
					SLICE("a.test"),
					443,
					.path = SLICE("/"),
					.is_verified_tls = true,
					.settings = &settings,
					.wake = count_wake };
	return use;
}

static const char *key_of(const struct credential_use *use)
{
	return string_of(http_fields_get(&use->request->fields, SLICE("x-api-key")));
}

static void answer(struct keyring *keyring, const char *value, int lifetime_ms)
{
	json_t *request = channel_receive(broker, MSG_DONTWAIT);
	assert_slice(json_member(request, "want"), "fresh");
	assert_null(channel_receive(broker, MSG_DONTWAIT));
	json_object_update_new(request, json_pack("{si s{s{ss}}}", "lifetime_ms", lifetime_ms, "fields", "f",
						  "value", value));
	assert_true(channel_send(broker, request, 0));
	assert_true(keyring_read_broker(keyring));
}

TEST(placeholders_depend_on_the_key_alone)
{
	AUTO(keyring_freep) struct keyring *first = keyring_with_key(1);
	AUTO(keyring_freep) struct keyring *again = keyring_with_key(1);
	AUTO(keyring_freep) struct keyring *other = keyring_with_key(2);
	assert_string_equal(placeholder_of(first), placeholder_of(again));
	assert_string_not_equal(placeholder_of(first), placeholder_of(other));
}

TEST(waiters_share_one_question_and_one_that_left_is_not_woken)
{
	AUTO(keyring_freep) struct keyring *keyring = keyring_with_key(0);
	struct credential_use *stays = use_of(keyring), *leaves = use_of(keyring);
	assert_int_equal(credential_use_request(stays), CREDENTIAL_WAIT);
	assert_int_equal(credential_use_request(leaves), CREDENTIAL_WAIT);
	assert_string_equal(key_of(stays), placeholder_of(keyring));
	credential_use_end(leaves);
	answer(keyring, "the-secret", 0);
	assert_int_equal(wakes, 1);
	assert_int_equal(credential_use_request(stays), CREDENTIAL_READY);
	assert_string_equal(key_of(stays), "the-secret");
	credential_use_end(stays);
}

TEST(reply_is_scrubbed_of_the_secret_that_was_sent_however_often_it_rotates_meanwhile)
{
	AUTO(keyring_freep) struct keyring *keyring = keyring_with_key(0);
	struct credential_use *uses[40];
	for (size_t i = 0; i < COUNT_OF(uses); i++) {
		uses[i] = use_of(keyring);
		assert_int_equal(credential_use_request(uses[i]), CREDENTIAL_WAIT);
		answer(keyring, FORMAT("secret-%02zu", i), 0);
		assert_int_equal(credential_use_request(uses[i]), CREDENTIAL_READY);
	}
	for (size_t i = 0; i < COUNT_OF(uses); i++) {
		struct http_message *response = response_of(204, FORMAT("Seen: %s\r\n", key_of(uses[i])));
		struct filter *filter;
		assert_true(credential_use_response(uses[i], response, &filter, &err));
		assert_slice(http_fields_get(&response->fields, SLICE("seen")), placeholder_of(keyring));
		credential_use_end(uses[i]);
	}
}

TEST(waiter_is_refused_when_the_broker_goes)
{
	AUTO(keyring_freep) struct keyring *keyring = keyring_with_key(0);
	struct credential_use *use = use_of(keyring);
	assert_int_equal(credential_use_request(use), CREDENTIAL_WAIT);
	fd_closep(&broker);
	assert_false(keyring_read_broker(keyring));
	assert_int_equal(wakes, 1);
	assert_int_equal(credential_use_request(use), CREDENTIAL_REFUSE);
	assert_holds(use->refusal.reason, "T is unavailable");
	credential_use_end(use);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(placeholders_depend_on_the_key_alone),
		cmocka_unit_test(waiters_share_one_question_and_one_that_left_is_not_woken),
		cmocka_unit_test(
			reply_is_scrubbed_of_the_secret_that_was_sent_however_often_it_rotates_meanwhile),
		cmocka_unit_test(waiter_is_refused_when_the_broker_goes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
