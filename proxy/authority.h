/* A sandbox's own certificate authority, and the leaves that it signs. Shared by all threads. */
#pragma once

#include "common/error.h"
#include "common/slice.h"

#include <openssl/ssl.h>

enum { AUTHORITY_SEED_SIZE = 32 };

struct authority;

/* One seed always gives the same key and name, so clients that loaded the certificate once keep trusting a
 * proxy that has restarted. It never expires. */
struct authority *authority_new(const uint8_t seed[AUTHORITY_SEED_SIZE], struct error *err);
void authority_free(struct authority *authority);

struct slice authority_pem(const struct authority *authority);

/* Makes `ssl` present a current leaf for a host name or an IP address. */
MUST_CHECK bool authority_certify(struct authority *authority, struct slice host, SSL *ssl);
