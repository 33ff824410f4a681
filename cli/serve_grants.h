/* The porter's side of granted credentials (proxy/grants.h): a broker for each, and the relay between those
 * and the proxy. */
#pragma once

#include "cli/serve_config.h"
#include "credstore/wallet.h"

struct serve_lender {
	const char *name;
	const json_t *provider; /* of its order */
	struct wallet *wallet;  /* NULL once its broker is lost */
};

struct serve_grants {
	json_t *credentials;
	struct serve_lender *lenders;
	size_t count;
};

/* Adds to the settings' "credentials" the "entries" of those that come from files, and the stored ones that
 * only workloads name. */
MUST_CHECK bool serve_grants_declare(struct serve_config *config, json_t *credentials, struct error *err);

/* Completes the settings' "credentials" from the store. Free the result even after a failure. */
MUST_CHECK bool serve_grants_open(struct serve_grants *grants, json_t *credentials, struct error *err);
void serve_grants_free(struct serve_grants *grants);

/* Passes on a request from `requests`, or an answer from a lender's broker to the proxy's control socket. */
void serve_grants_ask(const struct serve_grants *grants, int requests, int proxy);
void serve_grants_answer(struct serve_lender *lender, int proxy);

/* wallet_gather, but the store's passphrase stays for the next wallet. */
MUST_CHECK bool serve_grants_gather(struct wallet *wallet, struct policy_bundle *bundle, struct error *err);
