/* Java's JKS trust store. A runtime reads it with no password, which a PKCS#12 store would need. */
#pragma once

#include "common/slice.h"

/* Writes every certificate in `pem` to an empty file that is open to read and write, with Java's usual
 * password, "changeit". On failure, errno says why. */
MUST_CHECK bool keystore_write(int fd, struct slice pem);
