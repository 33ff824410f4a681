/* The proxy's side of credentials: one sandbox's secrets, their placeholders and where each may go.
 * Any thread may use a keyring. One with only fixed values takes no lock. */
#pragma once

#include "common/error.h"
#include "common/slice.h"

#include <jansson.h>

enum { KEYRING_KEY_SIZE = 32, KEYRING_MAX_PROVIDERS = 64 };

struct keyring;

/* The last `count` providers of an order are a shared proxy's own. Nothing else in the order, and no policy,
 * has a say in where they go. Their values are asked for on `socket`, which is borrowed. */
struct keyring_grants {
	size_t count;
	int socket;
};

/* `order` is from wallet_export; a sandbox without one has no keyring. The same order and key always give
 * the same placeholders. Takes `broker_socket`, which may be -1, even on failure. */
struct keyring *keyring_new(const json_t *order, const uint8_t key[KEYRING_KEY_SIZE], int broker_socket,
			    struct keyring_grants grants, struct error *err);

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

/* An answer (channel.h) for a granted provider, whichever sandbox asked for it. */
void keyring_take_granted(struct keyring *keyring, json_t *answer);

/* A withdrawn provider is refused, and still scrubbed. Either way its values must be fetched anew. */
void keyring_review_grant(struct keyring *keyring, const char *name, bool is_withdrawn);

/* Whether a policy's `credential_binding` may name this provider. `keyring` may be NULL. */
bool keyring_may_bind(const struct keyring *keyring, struct slice name);
