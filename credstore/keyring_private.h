/* What a keyring shows to the code that uses credentials in an exchange. */
#pragma once

#include "conf/schema.h"
#include "credstore/binding.h"
#include "credstore/placeholder.h"
#include "credstore/scrub.h"
#include "credstore/use.h"

#include <stdatomic.h>

/* Credentials that share their bindings and their source. It never changes. The lists hold slices. */
struct keyring_provider {
	const char *name;
	uint64_t bit; /* stands for it in a set of providers */
	bool is_brokered, is_granted, has_credentials;
	struct binding_list bindings, token_urls;
	const struct glob *programs; /* NULL for all */
	struct conf_list headers, query_params, form_fields, path_prefixes;
};

enum keyring_role {
	KEYRING_DECLARED,
	KEYRING_CAPTURED, /* a token endpoint sent it to the sandbox */
	KEYRING_RETIRED,  /* rotated out, and only scrubbed */
};

struct keyring_entry {
	enum keyring_role role;
	const struct keyring_provider *provider;
	const char *name;  /* for people */
	const char *field; /* as the profile or the token endpoint calls it */
	bool is_strangers; /* captured from a login, where the provider has credentials of its own */
	bool only_signs;   /* it never leaves the proxy */
	struct conf_list variables;
	struct placeholder placeholder;
	struct slice secret;  /* empty until it is known */
	struct slice failure; /* why it cannot be used */
};

/* The entries at one moment. A change makes a new one, so readers need no lock. */
struct keyring_values {
	atomic_size_t holders;
	struct arena arena;
	struct keyring_entry *entries;
	size_t count;
	struct scrubber *scrubber;
	/* For granted secrets alone, or NULL. It runs first, so that no secret of the user's choosing can
	 * overlap one. And it runs only where one is bound: what it holds back would tell the user's own
	 * server how they begin. */
	struct scrubber *guard;
};

const struct keyring_provider *keyring_providers(const struct keyring *keyring, size_t *count);

uint64_t keyring_withdrawn(const struct keyring *keyring);

/* *stale is the set of providers whose values have outlived their lifetime. */
struct keyring_values *keyring_hold(struct keyring *keyring, uint64_t *stale);
void keyring_release(struct keyring *keyring, struct keyring_values *values);

/* Asks the broker for these providers' values, once however many ask. `waiter`, which may be NULL, is woken
 * when they have all come. False if the broker is gone. */
bool keyring_refresh(struct keyring *keyring, uint64_t providers, struct credential_use *waiter);
void keyring_cancel(struct keyring *keyring, struct credential_use *waiter);

/* Keeps a token from the reply to this use, and copies its placeholder into the use's arena. `field` is a
 * constant. The successor of a declared refresh token takes over its placeholder. */
MUST_CHECK bool keyring_capture(const struct credential_use *use, const char *field, struct slice token,
				struct slice *placeholder);

/* keyring_values.c */

/* Copies `entries` and their bytes. The caller holds the result once. NULL when out of memory. */
struct keyring_values *keyring_values_new(const struct keyring_entry *entries, size_t count);
void keyring_values_drop(struct keyring_values *values);

/* NULL if there is none. The first widens *marker to the whole placeholder. */
const struct keyring_entry *keyring_values_at(const struct keyring_values *values, struct slice text,
					      struct placeholder_marker *marker);
const struct keyring_entry *keyring_values_of_variable(const struct keyring_values *values,
						       struct slice variable);

/* The entries while they are being changed. They borrow their bytes. */
struct keyring_draft {
	struct keyring_entry *entries;
	size_t count;
	bool changed;
};

MUST_CHECK bool keyring_draft_open(struct keyring_draft *draft, const struct keyring_values *values);
void keyring_draft_close(struct keyring_draft *draft);

/* The provider's declared entry of that name, or NULL. */
struct keyring_entry *keyring_draft_find(const struct keyring_draft *draft,
					 const struct keyring_provider *provider, const char *field);

/* Once for each declared entry at most. The secret it had is still scrubbed. */
void keyring_draft_rotate(struct keyring_draft *draft, const struct keyring_entry *entry,
			  struct slice secret);

/* Once at most. Beyond a few of one role and name, the oldest goes. */
void keyring_draft_add(struct keyring_draft *draft, struct keyring_entry entry);
