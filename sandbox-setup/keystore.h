/* Java's JKS trust store. A runtime reads it with no password, which a PKCS#12 store would need. */
#pragma once

#include "common/buffer.h"

/* Start with a limit in `entries`, and free them. */
struct keystore {
	struct buffer entries;
	uint32_t count;
};

/* Adds every certificate in `pem`. */
void keystore_add(struct keystore *keystore, struct slice pem);

/* Writes the store to the empty *out, with Java's usual password, "changeit". */
void keystore_write(const struct keystore *keystore, struct buffer *out);
