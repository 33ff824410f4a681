/* Makes the workload's programs trust the sandbox's certificate authority, beside the usual ones. */
#pragma once

#include "sandbox-setup/keystore.h"
#include "sandbox-setup/plan.h"

/* Adds the variables, and the stores as empty files, so that mounting need not wait for the authority. */
void trust_plan(struct plan *plan);

struct trust {
	const struct plan *plan;
	int roots, bundle;
	struct keystore keystore;
};

/* Opens the host's authorities, so call it before its files are out of reach. */
MUST_CHECK bool trust_open(struct trust *trust, const struct plan *plan, struct error *err);

/* These fill the stores: first with what is known, then with the sandbox's authority, which also closes
 * *trust. `own` is from mounts_apply. */
MUST_CHECK bool trust_write_roots(struct trust *trust, int own, struct error *err);
MUST_CHECK bool trust_finish(struct trust *trust, int own, struct slice authority_pem, struct error *err);

/* The module through which NSS, and so Chromium, reads the bundle. NULL if it is not installed. */
const char *trust_nss_module(void);
