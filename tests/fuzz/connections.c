/* What comes before any request: DNS questions, the supervisor's handoff and a client's first bytes. */
#include "tests/fuzz/fuzz.h"

#include "dnspin/answer.h"
#include "inspect/sniff.h"
#include "proxy/tls.h"
#include "sandbox-setup/handoff.h"
#include "sandbox-setup/pedigree.h"

#define QUESTION "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define BYTES_16 "0123456789abcdef"

FUZZ_TARGET(dns, SEED(QUESTION "\3Api\4test\0\0\1\0\1"), SEED(QUESTION "\1a\0\0\x1c\0\1"),
	    SEED(QUESTION "\0011\0010\003252\00228\7in-addr\4arpa\0\0\x0c\0\1"),
	    SEED(QUESTION "\11localhost\0\0\x10\0\1"))
{
	AUTO(names_freep) struct names *names = names_new(NULL, NULL, &fuzz_err);
	struct buffer *out = fuzz_buffer();
	struct answer_refusal refusal = { 0 };
	bool is_answered = answer_query(names, in, out, &refusal);
	REQUIRE(refusal.name_len <= sizeof refusal.name);
	if (is_answered)
		REQUIRE(buffer_len(out) <= ANSWER_MAX_SIZE &&
			slice_starts_with(buffer_slice(out), slice_first(in, 2)));
	return is_answered;
}

FUZZ_TARGET(handoff,
	    SEED("\1\0\6a.test" BYTES_16 "\1\xbb\2\0\0\0\7\0\1s\1\0\2/c\2\0\0\0\x20" BYTES_16 BYTES_16
		 "\0\x19" BYTES_16 "\0\0\2/c\0\2c\0"),
	    SEED("\2\0\1x\0\1y\0\1z"))
{
	struct handoff handoff;
	struct pedigree_step step;
	struct buffer *again = fuzz_buffer();
	if (!handoff_decode(in, &fuzz_arena, &handoff, &fuzz_err))
		return false;
	REQUIRE(handoff_encode(&handoff, again) && buffer_len(again) == in.len);
	while (pedigree_take_step(&handoff.pedigree, &step)) {
		fuzz_touch(step.path);
		fuzz_touch(step.arguments);
	}
	return true;
}

/* As the proxy does, it acts on the first decision. */
static bool read_kind(UNUSED const void *context, struct slice in, size_t piece_size, struct buffer *out)
{
	enum sniff_result kind = SNIFF_UNDECIDED;
	for (size_t len = 0; kind == SNIFF_UNDECIDED && len < in.len;) {
		len += size_min(piece_size, in.len - len);
		kind = sniff(fuzz_copy(slice_first(in, len)));
	}
	buffer_add_uint(out, kind);
	return kind != SNIFF_UNDECIDED;
}

FUZZ_TARGET(sniff, SEED("\r\nget  /a http/1.1\r\n"), SEED("PRI * HTTP/2.0\r\n\r\nSM"), SEED("\x16\3\1"),
	    SEED("\x80\x20\1\3"), SEED("SSH-2.0-x\r\n"), SEED("GET a://b\n"))
{
	return fuzz_split(read_kind, NULL, in, NULL);
}

struct peek {
	struct tls_greeter greeter;
	struct buffer *name;
	bool has_hello;
};

static bool on_hello(struct tls_greeter *greeter, UNUSED SSL *ssl, struct slice server_name)
{
	struct peek *peek = CONTAINER_OF(greeter, struct peek, greeter);
	peek->has_hello = true;
	buffer_add(peek->name, server_name);
	return false;
}

static bool read_server_name(UNUSED const void *context, struct slice in, size_t piece_size,
			     struct buffer *out)
{
	static struct tls *tls;
	if (!tls)
		tls = tls_new(SLICE_EMPTY, &fuzz_err);
	struct peek peek = { .greeter.hello = on_hello, .name = out };
	SSL *ssl = tls_accept(tls, &peek.greeter);
	while (in.len && tls_peek(ssl, slice_first(in, piece_size)))
		in = slice_after(in, piece_size);
	SSL_free(ssl);
	return peek.has_hello;
}

FUZZ_TARGET(client_hello, SEED("\x16\3\1\0\x3e\1\0\0\x3a\3\3" BYTES_16 BYTES_16 "\0\0\2\x13\1\1\0"
			       "\0\x0f\0\0\0\x0b\0\x09\0\0\6a.test"))
{
	return fuzz_split(read_server_name, NULL, in, NULL);
}
