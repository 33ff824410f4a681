/* Keeps the tokens in a token endpoint's reply (RFC 6749 section 5.1), and gives the sandbox placeholders. */
#pragma once

#include "credstore/use.h"

/* Holds the whole reply, or what `source` makes of it. Takes `source`, which may be NULL. The filter lives in
 * the use's arena. NULL when out of memory. */
struct filter *capture_filter_new(struct credential_use *use, struct filter *source);
