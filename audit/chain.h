/* The hash chain over a log's batches. The last record of a batch ends in a seal:
 *
 *   ,"chain":"PREVIOUS:HASH"}
 *
 * PREVIOUS is the HASH of the batch before, or zeros. HASH is the first half of the SHA-256 of every byte
 * from the end of that batch up to and including the colon. */
#pragma once

#include "common/buffer.h"

#include <openssl/sha.h>

enum { CHAIN_HASH_LEN = 32 };

/* In hexadecimal. */
struct chain_hash {
	char text[CHAIN_HASH_LEN];
};

struct chain_seal {
	struct chain_hash previous, hash;
	size_t covered_len; /* how much of its line is hashed */
};

/* What a seal adds to a batch. */
#define CHAIN_SEAL_LEN (sizeof ",\"chain\":\":\"" - 1 + 2 * (size_t)CHAIN_HASH_LEN)

static inline struct slice chain_hash_slice(const struct chain_hash *hash)
{
	return slice_of(hash->text, sizeof hash->text);
}

static inline bool chain_hash_equal(const struct chain_hash *a, const struct chain_hash *b)
{
	return slice_equal(chain_hash_slice(a), chain_hash_slice(b));
}

/* The PREVIOUS of a log's first batch. */
struct chain_hash chain_start(void);

/* Hashes one batch after another. */
struct chain_digest {
	SHA256_CTX context;
};

void chain_digest_begin(struct chain_digest *digest);
void chain_digest_add(struct chain_digest *digest, struct slice bytes);
/* It is then ready for the next batch. */
struct chain_hash chain_digest_finish(struct chain_digest *digest);

/* Seals the last line of `batch`, which the file will hold after `unsealed`, and advances *head. */
MUST_CHECK bool chain_seal(struct buffer *batch, struct slice unsealed, struct chain_hash *head);

/* `line` is without its line end. */
bool chain_read_seal(struct slice line, struct chain_seal *seal);

/* Finds the last seal in the end of a log, and what follows its line. */
bool chain_find_head(struct slice tail, struct chain_hash *head, struct slice *unsealed);

/* Whether a log that ends at `size` after an unsealed line can be a killed writer's. The kernel breaks off a
 * write only between pages. */
static inline bool chain_may_be_cut_at(uint64_t size)
{
	return size % 4096 == 0;
}
