/* Trades long-lived material for short-lived tokens: OAuth 2 grants, and AWS's AssumeRole. */
#pragma once

#include "credstore/profile.h"

enum grant_result {
	GRANT_FAILED,
	GRANT_REVOKED, /* the same material will never work again */
	GRANT_DONE,
};

/* `material` is an object of strings. When done, *tokens is one too, for secret_json_free: "token", perhaps
 * "refresh_token", and the other outputs by their names; and *lifetime is in seconds. It blocks. */
MUST_CHECK enum grant_result grant_run(const struct profile_refresh *refresh, const json_t *material,
				       json_t **tokens, int64_t *lifetime, struct error *err);
