#include "audit/chain.h"

#include "common/text.h"

#include <openssl/evp.h>

#define OPENING SLICE(",\"chain\":\"")
#define CLOSING SLICE("\"}")

struct chain_digest {
	EVP_MD_CTX *context;
	bool is_sound;
};

struct chain_hash chain_start(void)
{
	struct chain_hash zeros;
	memset(zeros.text, '0', sizeof zeros.text);
	return zeros;
}

struct chain_digest *chain_digest_new(void)
{
	struct chain_digest *digest = malloc(sizeof *digest);
	if (digest) {
		digest->context = EVP_MD_CTX_new();
		digest->is_sound = digest->context && EVP_DigestInit_ex2(digest->context, EVP_sha256(), NULL);
	}
	return digest;
}

void chain_digest_free(struct chain_digest *digest)
{
	if (digest)
		EVP_MD_CTX_free(digest->context);
	free(digest);
}

void chain_digest_add(struct chain_digest *digest, struct slice bytes)
{
	digest->is_sound = digest->is_sound && EVP_DigestUpdate(digest->context, bytes.at, bytes.len);
}

bool chain_digest_finish(struct chain_digest *digest, struct chain_hash *hash)
{
	uint8_t sum[EVP_MAX_MD_SIZE];
	digest->is_sound = digest->is_sound && EVP_DigestFinal_ex(digest->context, sum, NULL) &&
			   EVP_DigestInit_ex2(digest->context, NULL, NULL);
	if (!digest->is_sound)
		return false;
	AUTO(buffer_free) struct buffer text = buffer_with_limit(KIB);
	text_add_hex(&text, slice_of(sum, CHAIN_HASH_LEN / 2));
	if (!text.failed)
		memcpy(hash->text, buffer_slice(&text).at, sizeof hash->text);
	return !text.failed;
}

bool chain_seal(struct buffer *batch, struct slice unsealed, struct chain_hash *head)
{
	AUTO(chain_digest_freep) struct chain_digest *digest = chain_digest_new();
	if (!digest || !slice_ends_with(buffer_slice(batch), SLICE("}\n")))
		return false;
	buffer_truncate(batch, buffer_len(batch) - 2);
	buffer_add(batch, OPENING);
	buffer_add(batch, chain_hash_slice(head));
	buffer_add_byte(batch, ':');
	chain_digest_add(digest, unsealed);
	chain_digest_add(digest, buffer_slice(batch));
	return chain_digest_finish(digest, head) && buffer_add(batch, chain_hash_slice(head)) &&
	       buffer_add(batch, CLOSING) && buffer_add_byte(batch, '\n');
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
