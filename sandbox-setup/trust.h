/* Makes the workload's programs trust the sandbox's certificate authority, beside the usual ones. */
#pragma once

#include "common/buffer.h"
#include "sandbox-setup/plan.h"

/* Adds the variables, and the stores as empty files, so that mounting need not wait for the authority. */
void trust_plan(struct plan *plan);

/* The host's authorities. Read them before its files are out of reach. */
MUST_CHECK bool trust_read_roots(struct buffer *roots, struct error *err);

/* Adds the authority to *roots and fills the stores. `own` is from mounts_apply. */
MUST_CHECK bool trust_fill(const struct plan *plan, int own, struct buffer *roots, struct slice authority_pem,
			   struct error *err);

/* The module through which NSS, and so Chromium, reads the bundle. NULL if it is not installed. */
const char *trust_nss_module(void);
