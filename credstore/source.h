/* Where a field of a stored entry gets its value. A source is an object with one of "value", "env", "file",
 * "command" and "vault", and perhaps "ttl", in seconds. A Vault source is MOUNT/PATH[#FIELD], and has
 * "vault_address" and perhaps "vault_namespace" and "vault_role". */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <jansson.h>

/* Sets *secret to the settled value, which points into *memory. It may block for 30 seconds. */
MUST_CHECK bool source_read(const json_t *source, struct buffer *memory, struct slice *secret,
			    struct error *err);

/* How long a value may be used before the source is read again. */
int64_t source_lifetime_ms(const json_t *source);

/* Which of the five it is, or NULL. */
const char *source_kind(const json_t *source);

/* vault.c */
MUST_CHECK bool source_read_vault(const json_t *source, struct buffer *out, struct error *err);
