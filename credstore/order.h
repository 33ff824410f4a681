/* Builds the providers of an order: what the launcher tells keyring_new.
 *
 * An order is {"providers": [PROVIDER...], "environment": {NAME: TEXT}}. A provider has `name`, `brokered`,
 * the bindings and lists of struct keyring_provider, and `credentials`. Each of those has `field`,
 * `variables`, the `prefix` and `length` of its placeholder and, unless it is brokered, its `value`. */
#pragma once

#include "credstore/placeholder.h"
#include "credstore/profile.h"

/* NULL when out of memory. */
json_t *order_new(void);

/* NULL if there is none. These results are borrowed from the order. */
json_t *order_find_provider(const json_t *order, const char *name);

json_t *order_add_provider(json_t *order, const char *name, struct error *err);

/* Adds a copy of another order's providers and variables. */
MUST_CHECK bool order_merge(json_t *order, const json_t *other, struct error *err);

/* Binds the provider to the profile's endpoints, and takes its token endpoints and its plain variables. */
MUST_CHECK bool order_bind_to_profile(json_t *order, json_t *provider, const struct profile *profile,
				      struct error *err);

/* Takes the credential's variables and places. A variable may have only one credential. */
json_t *order_add_credential(const json_t *order, json_t *provider,
			     const struct profile_credential *credential, struct placeholder_shape shape,
			     struct error *err);
