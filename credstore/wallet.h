/* The launcher's side of credentials: what `--secret` and `--provider` attach to one sandbox.
 * Use it before any thread starts, and gather before forking anything else. */
#pragma once

#include "policy/bundle.h"

struct wallet;

/* NULL when out of memory. */
struct wallet *wallet_new(void);

/* The argument of `--secret`: NAME@HOST[:PORT][/PATH]. */
MUST_CHECK bool wallet_add_secret(struct wallet *wallet, const char *argument, struct error *err);

/* The argument of `--provider`: a stored credential, a profile's id or a profile's file. */
MUST_CHECK bool wallet_add_provider(struct wallet *wallet, const char *argument, struct error *err);

/* Entries as store.h describes them, or NULL for the store. Borrowed until wallet_gather returns. */
void wallet_replace_store(struct wallet *wallet, json_t *entries);

/* What a shared proxy grants to this user, as {NAME: the text of a profile, or ""}. Borrowed. A provider is
 * sought there if the user's own store lacks it. */
void wallet_consider_offers(struct wallet *wallet, const json_t *offers);

/* Call it once, before policy_bundle_finish. Finds every credential, starts the broker if one is needed and
 * adds the providers' endpoints to the bundle. Values leave the environment for memory that forked processes
 * do not inherit. */
MUST_CHECK bool wallet_gather(struct wallet *wallet, struct policy_bundle *bundle, struct error *err);

/* Checks the finished bundle's `credential_binding`s, even if nothing was added. */
MUST_CHECK bool wallet_check(const struct wallet *wallet, const struct policy_bundle *bundle,
			     struct error *err);

/* What keyring_new takes; *order is NULL when there are no credentials. It holds secrets: give it to
 * wallet_order_free before the next fork. */
MUST_CHECK bool wallet_export(const struct wallet *wallet, json_t **order, struct error *err);
void wallet_order_free(json_t *order);
DEFINE_CLEANUP(json_t *, wallet_order_free)

/* Whether `text` contains a value that was taken from the environment. */
bool wallet_is_exposed_by(const struct wallet *wallet, struct slice text);

/* The files that credentials are read from. Borrowed. */
struct policy_strings wallet_files(const struct wallet *wallet);

/* The offers that were taken, as {NAME: null}. Borrowed. */
json_t *wallet_granted(const struct wallet *wallet);

/* The profile whose endpoints were added for this provider, or "". */
const char *wallet_profile(const struct wallet *wallet, const char *name);

/* The socket on which the proxy reaches the broker, or -1. Borrowed; forked processes must close it. */
int wallet_broker_socket(const struct wallet *wallet);

/* Also ends and reaps the broker. */
void wallet_free(struct wallet *wallet);
DEFINE_CLEANUP(struct wallet *, wallet_free)

/* Takes entry `index` off the PATH of the broker, which must exist. Call it before the proxy gets the socket.
 */
MUST_CHECK bool wallet_drop_from_path(const struct wallet *wallet, size_t index, struct error *err);
