/* Java's JKS trust store. A runtime reads it with no password, which a PKCS#12 store would need. */
#pragma once

#include "common/buffer.h"

/* Writes every certificate in `pem` to the empty *out, with Java's usual password, "changeit". */
void keystore_from_pem(struct slice pem, struct buffer *out);
