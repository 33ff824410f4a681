#include "proxy/authority.h"
#include "proxy/link_tls.h"
#include "proxy/tls.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <openssl/err.h>

/* A link that has accepted a client, whose bytes the test carries by hand. */
struct pair {
	struct loop loop;
	struct link_group group;
	struct link link;
	struct authority *authority;
	struct tls *tls;
	struct tls_greeter greeter;
	SSL *client;
	uint8_t sent[4096];
};

static bool is_out_of_memory;

static void *allocate(size_t size, UNUSED const char *file, UNUSED int line)
{
	return is_out_of_memory ? NULL : malloc(size);
}

static bool on_hello(struct tls_greeter *greeter, SSL *ssl, struct slice name)
{
	return authority_certify(CONTAINER_OF(greeter, struct pair, greeter)->authority, name, ssl);
}

static void carry_to_link(struct pair *pair)
{
	int len = BIO_read(SSL_get_wbio(pair->client), pair->sent, sizeof pair->sent);
	assert_true(len > 0);
	pair->link.incoming = slice_of(pair->sent, (size_t)len);
}

static int connect_pair(void **state)
{
	struct error err;
	struct pair *pair = *state = calloc(1, sizeof *pair);
	assert_true(loop_init(&pair->loop, &err));
	pair->authority = authority_new((uint8_t[AUTHORITY_SEED_SIZE]){ 1 }, &err);
	pair->tls = tls_new(authority_pem(pair->authority), &err);
	pair->greeter = (struct tls_greeter){ .hello = on_hello, .any_protocol = true };
	pair->group.loop = &pair->loop;
	pair->link = (struct link){ .group = &pair->group,
				    .ssl = tls_accept(pair->tls, &pair->greeter),
				    .wire = buffer_with_limit(MIB),
				    .handshaking = true };
	assert_true(link_tls_attach(&pair->link));
	pair->client = tls_connect(pair->tls, "api.test", SLICE("\x04imap\x04pop3"));
	SSL_set_bio(pair->client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	while (pair->link.handshaking) {
		SSL_do_handshake(pair->client);
		carry_to_link(pair);
		assert_true(link_tls_shake(&pair->link, &err));
		struct slice answer = buffer_slice(&pair->link.wire);
		BIO_write(SSL_get_rbio(pair->client), answer.at, (int)answer.len);
		buffer_clear(&pair->link.wire);
	}
	return 0;
}

static int free_pair(void **state)
{
	struct pair *pair = *state;
	SSL_free(pair->client);
	SSL_free(pair->link.ssl);
	buffer_free(&pair->link.wire);
	tls_free(pair->tls);
	authority_free(pair->authority);
	loop_free(&pair->loop);
	free(pair);
	return 0;
}

static bool decrypt(struct pair *pair)
{
	struct slice plain;
	struct error err;
	return link_tls_decrypt(&pair->link, &plain, &err);
}

static void without_http_the_clients_first_protocol_is_chosen(void **state)
{
	struct pair *pair = *state;
	assert_true(slice_equal(tls_protocol(pair->client), SLICE("imap")));
}

static void another_connections_error_does_not_spoil_a_clean_end(void **state)
{
	struct pair *pair = *state;
	SSL_shutdown(pair->client);
	carry_to_link(pair);
	ERR_raise(ERR_LIB_EVP, ERR_R_MALLOC_FAILURE);
	assert_true(decrypt(pair));
	assert_true(pair->link.input_ended);
}

static void a_shortage_after_a_record_without_data_fails_and_does_not_spin(void **state)
{
	struct pair *pair = *state;
	SSL_key_update(pair->client, SSL_KEY_UPDATE_NOT_REQUESTED);
	SSL_do_handshake(pair->client);
	carry_to_link(pair);
	assert_true(decrypt(pair));
	assert_int_equal(SSL_write(pair->client, "more", 4), 4);
	carry_to_link(pair);
	is_out_of_memory = true;
	bool is_decrypted = decrypt(pair);
	is_out_of_memory = false;
	assert_false(is_decrypted);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(without_http_the_clients_first_protocol_is_chosen,
						connect_pair, free_pair),
		cmocka_unit_test_setup_teardown(another_connections_error_does_not_spoil_a_clean_end,
						connect_pair, free_pair),
		cmocka_unit_test_setup_teardown(
			a_shortage_after_a_record_without_data_fails_and_does_not_spin, connect_pair,
			free_pair),
	};
	alarm(60);
	CRYPTO_set_mem_functions(allocate, NULL, NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
