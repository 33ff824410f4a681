#include "proxy/link_tls.h"

#include "proxy/tls.h"

#include <openssl/err.h>

static int bio_read(BIO *bio, char *bytes, size_t size, size_t *len)
{
	struct link *link = BIO_get_data(bio);
	*len = size_min(size, link->incoming.len);
	if (!*len) {
		BIO_set_retry_read(bio);
		return 0;
	}
	BIO_clear_retry_flags(bio);
	memcpy(bytes, link->incoming.at, *len);
	link->incoming = slice_after(link->incoming, *len);
	return 1;
}

static int bio_write(BIO *bio, const char *bytes, size_t size, size_t *len)
{
	struct link *link = BIO_get_data(bio);
	struct loop *loop = link->group->loop;
	BIO_clear_retry_flags(bio);
	loop_defer(loop, &link->flush);
	*len = size;
	return buffer_add(loop_borrow(loop, &link->wire), slice_of(bytes, size));
}

static long bio_control(UNUSED BIO *bio, int command, UNUSED long number, UNUSED void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *bio_method;

static void make_bio_method(void)
{
	bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "link");
	if (bio_method) {
		BIO_meth_set_read_ex(bio_method, bio_read);
		BIO_meth_set_write_ex(bio_method, bio_write);
		BIO_meth_set_ctrl(bio_method, bio_control);
	}
}

bool link_tls_attach(struct link *link)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_bio_method);
	BIO *bio = bio_method ? BIO_new(bio_method) : NULL;
	if (!bio)
		return false;
	BIO_set_data(bio, link);
	BIO_set_init(bio, 1);
	SSL_set_bio(link->ssl, bio, bio);
	return true;
}

/* SSL_get_error blames a connection for whatever another has left in the thread's queue. */
static void forget_errors(void)
{
	if (ERR_peek_error())
		ERR_clear_error();
}

bool link_tls_shake(struct link *link, struct error *err)
{
	forget_errors();
	int result = SSL_do_handshake(link->ssl);
	link->handshaking = result != 1;
	return result == 1 || SSL_get_error(link->ssl, result) == SSL_ERROR_WANT_READ ||
	       tls_failure(link->ssl, err);
}

bool link_tls_decrypt(struct link *link, struct slice *plain, struct error *err)
{
	uint8_t *space = link->group->loop->plain;
	*plain = slice_of(space, 0);
	forget_errors();
	while (link->incoming.len) {
		size_t len;
		if (SSL_read_ex(link->ssl, space + plain->len, LOOP_PLAIN_SIZE - plain->len, &len)) {
			plain->len += len;
			continue;
		}
		int result = SSL_get_error(link->ssl, 0);
		/* With bytes left, the wish to read is an old one, and this call has failed. */
		if (result == SSL_ERROR_WANT_READ && !link->incoming.len)
			return true;
		link->input_ended = result == SSL_ERROR_ZERO_RETURN;
		return link->input_ended || tls_failure(link->ssl, err);
	}
	return true;
}

bool link_tls_check_end(const struct link *link, struct error *err)
{
	/* "RB": a record's header has been read, and its body has not. */
	return (!SSL_has_pending(link->ssl) && strcmp(SSL_rstate_string(link->ssl), "RB") != 0) ||
	       error_invalid(err, "the connection ended inside a TLS record");
}

void link_tls_encrypt(struct link *link, struct slice plain)
{
	size_t len;
	if (plain.len && !link->wire.failed && !SSL_write_ex(link->ssl, plain.at, plain.len, &len)) {
		ERR_clear_error();
		link->wire.failed = true;
	}
}

void link_tls_end_output(struct link *link)
{
	if (!link->wire.failed && !(SSL_get_shutdown(link->ssl) & SSL_SENT_SHUTDOWN) &&
	    SSL_shutdown(link->ssl) < 0)
		ERR_clear_error();
}
