/* Makes the workload's programs trust the sandbox's certificate authority, beside the usual ones. */
#pragma once

#include "common/packet.h"
#include "sandbox-setup/plan.h"

#define TRUST_AUTHORITY VIEW_OWN "/ca.pem"
#define TRUST_BUNDLE VIEW_OWN "/ca-bundle.pem"
#define TRUST_KEYSTORE VIEW_OWN "/cacerts"
#define TRUST_AUTHORITY_VARIABLE "NODE_EXTRA_CA_CERTS"

/* Where systems keep their stores, and the variables that name a bundle. */
extern const struct trust_names {
	const char *const *items;
	size_t count;
} trust_system_bundles, trust_system_keystores, trust_bundle_variables;

/* Adds the variables, and the stores as empty files, so that mounting need not wait for the authority. */
void trust_plan(struct plan *plan);

/* For init: opens the empty stores. `own` is from mounts_apply. */
MUST_CHECK bool trust_open_stores(const struct plan *plan, int own, struct packet_fds *stores,
				  struct error *err);

/* For the launcher, while init goes on: writes the host's authorities and the sandbox's to them. */
MUST_CHECK bool trust_fill_stores(const struct packet_fds *stores, struct slice authority_pem,
				  struct error *err);

/* The same with the authorities in `roots`, which was opened at `path`; with no `path`, with none. */
MUST_CHECK bool trust_fill_stores_from(const struct packet_fds *stores, int roots, const char *path,
				       struct slice authority_pem, struct error *err);

/* The module through which NSS, and so Chromium, reads the bundle. NULL if it is not installed. */
const char *trust_nss_module(void);
