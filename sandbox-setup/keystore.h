/* Java's JKS trust store. A runtime reads it with no password, which a PKCS#12 store would need. */
#pragma once

#include "common/slice.h"

/* Start with an empty file, open to read and write. On failure, errno says why. */
struct keystore {
	int fd;
	uint32_t count;
};

/* Adds every certificate in `pem`. */
MUST_CHECK bool keystore_add(struct keystore *keystore, struct slice pem);

/* Completes the file, with Java's usual password, "changeit". */
MUST_CHECK bool keystore_seal(const struct keystore *keystore);
