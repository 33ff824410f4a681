/* All that decides a sandbox's traffic at one moment. Neither structure ever changes: a reload makes a new
 * one, and the old one lasts until the last thread lets go of it. */
#pragma once

#include "policy/policy.h"
#include "proxy/gateway.h"
#include "proxy/limits.h"
#include "proxy/sentry.h"
#include "proxy/tls.h"

/* The proxy's own, for all its sandboxes. */
struct settings {
	_Atomic unsigned references;
	uint32_t generation;
	struct tls *tls;
	struct policy *ceiling, *boundary; /* may be NULL */
	struct limits limits;
	struct gateways gateways;
	struct sentry_terms sentry;
};

/* A confined proxy opens no file, so it is given their contents, all optional:
 * {"roots": PEM, "ceiling" and "boundary": exported policies, "limits": {each member of struct limits},
 * "gateways": as for gateways_import, "sentinel": as for sentry_terms_import}. */
struct settings *settings_import(const json_t *document, struct error *err);
void settings_release(struct settings *settings);

struct rulebook {
	_Atomic unsigned references;
	uint32_t revision; /* from 1 */
	struct policy *policy;
	struct settings *settings;
};

/* `policy` is from policy_bundle_export. */
struct rulebook *rulebook_new(const json_t *policy, struct settings *settings, uint32_t revision,
			      struct error *err);
struct rulebook *rulebook_hold(struct rulebook *rulebook);
void rulebook_release(struct rulebook *rulebook);
