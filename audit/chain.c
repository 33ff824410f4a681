/* The EVP functions allocate, and a record must reach the log even when memory has run out. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "audit/chain.h"

#include "common/text.h"

#define OPENING SLICE(",\"chain\":\"")
#define CLOSING SLICE("\"}")

struct chain_hash chain_start(void)
{
	struct chain_hash zeros;
	memset(zeros.text, '0', sizeof zeros.text);
	return zeros;
}

void chain_digest_begin(struct chain_digest *digest)
{
	SHA256_Init(&digest->context);
}

void chain_digest_add(struct chain_digest *digest, struct slice bytes)
{
	SHA256_Update(&digest->context, bytes.at, bytes.len);
}

struct chain_hash chain_digest_finish(struct chain_digest *digest)
{
	uint8_t sum[SHA256_DIGEST_LENGTH];
	SHA256_Final(sum, &digest->context);
	chain_digest_begin(digest);
	struct chain_hash hash;
	struct buffer text = { .memory = (uint8_t *)hash.text, .capacity = sizeof hash.text };
	text_add_hex(&text, slice_of(sum, CHAIN_HASH_LEN / 2));
	return hash;
}

bool chain_seal(struct buffer *batch, struct slice unsealed, struct chain_hash *head)
{
	if (!slice_ends_with(buffer_slice(batch), SLICE("}\n")))
		return false;
	struct chain_digest digest;
	chain_digest_begin(&digest);
	buffer_truncate(batch, buffer_len(batch) - 2);
	buffer_add(batch, OPENING);
	buffer_add(batch, chain_hash_slice(head));
	buffer_add_byte(batch, ':');
	chain_digest_add(&digest, unsealed);
	chain_digest_add(&digest, buffer_slice(batch));
	*head = chain_digest_finish(&digest);
	return buffer_add(batch, chain_hash_slice(head)) && buffer_add(batch, CLOSING) &&
	       buffer_add_byte(batch, '\n');
}

static bool take_hash(struct slice *in, struct chain_hash *hash)
{
	struct slice text;
	if (!slice_take(in, sizeof hash->text, &text))
		return false;
	memcpy(hash->text, text.at, text.len);
	for (size_t i = 0; i < text.len; i++)
		if (ascii_hex_value(text.at[i]) < 0)
			return false;
	return true;
}

/* The workload cannot write one: inside a JSON string, the quotes would be escaped. */
bool chain_read_seal(struct slice line, struct chain_seal *seal)
{
	if (line.len <= CHAIN_SEAL_LEN)
		return false;
	struct slice rest = slice_after(line, line.len - CHAIN_SEAL_LEN - 1);
	seal->covered_len = line.len - CLOSING.len - CHAIN_HASH_LEN;
	return slice_skip(&rest, OPENING) && take_hash(&rest, &seal->previous) &&
	       slice_skip(&rest, SLICE(":")) && take_hash(&rest, &seal->hash) && slice_equal(rest, CLOSING);
}

bool chain_find_head(struct slice tail, struct chain_hash *head, struct slice *unsealed)
{
	for (struct slice before = tail; before.len;) {
		const uint8_t *line_end = memrchr(before.at, '\n', before.len);
		before.len = line_end ? (size_t)(line_end - before.at) : 0;
		struct chain_seal seal;
		if (chain_read_seal(before, &seal)) {
			*head = seal.hash;
			*unsealed = slice_after(tail, before.len + 1);
			return true;
		}
	}
	return false;
}
