/* The proxy's side of credentials: one sandbox's secrets, their placeholders and where each may go.
 * Any thread may use a keyring. One with only fixed values takes no lock. */
#pragma once

#include "common/error.h"
#include "common/slice.h"

#include <jansson.h>

enum { KEYRING_KEY_SIZE = 32, KEYRING_MAX_PROVIDERS = 64 };

struct keyring;

/* `order` is from wallet_export; a sandbox without one has no keyring. The same order and key always give
 * the same placeholders. Takes `broker_socket`, which may be -1, even on failure. */
struct keyring *keyring_new(const json_t *order, const uint8_t key[KEYRING_KEY_SIZE], int broker_socket,
			    struct error *err);

/* A constant one without credentials, with which placeholders and signing are still refused. */
struct keyring *keyring_empty(void);

/* After every credential_use of it has ended. */
void keyring_free(struct keyring *keyring);
DEFINE_CLEANUP(struct keyring *, keyring_free)

/* The sandbox's variables, as a new object of strings. NULL when out of memory. */
json_t *keyring_environment(struct keyring *keyring);

/* Whether a credential is bound to this destination, for some path and program. */
bool keyring_is_bound(const struct keyring *keyring, struct slice host, uint16_t port);

/* Call it, always on one thread, when the broker's socket is readable. It does not block.
 * False when the broker is gone: stop watching the socket. */
bool keyring_read_broker(struct keyring *keyring);
