/* Policies as they travel between processes (policy_bundle_export, policy_import), and what tells one from
 * another. */
#pragma once

#include "policy/policy.h"

enum { POLICY_HASH_SIZE = 2 * SHA256_SIZE + 1 };

/* The first step of policy_import, for a policy that is not finished. */
MUST_CHECK bool policy_import_sources(struct policy *policy, const json_t *exported, struct error *err);

/* A new export: the sources of `replacement`, and those of `exported` that are not policy files. NULL if
 * either is malformed, or memory runs out. */
json_t *policy_export_replace_files(const json_t *exported, const json_t *replacement);

/* A new export: the sources of `base`, these `links`, and the approvals of `current`. The last two may be
 * NULL. */
json_t *policy_export_rebase(const json_t *base, json_t *links, const json_t *current);

/* A new export, in which the rules that a reviewer has approved under `name` are the policy `text`; with an
 * empty one, none. NULL on failure. */
json_t *policy_export_set_approval(const json_t *exported, const char *name, struct slice text);
bool policy_export_has_approval(const json_t *exported, const char *name);

/* The SHA-256 of its sources' texts, so that of the file when there is only one. Returns `text`. */
const char *policy_hash(const struct policy *policy, char text[POLICY_HASH_SIZE]);

/* The next provider that a `credential_binding` names, or an empty slice. *cursor starts at zero. */
struct slice policy_next_bound_provider(const struct policy *policy, size_t *cursor);

/* An endpoint without allow rules counts as one. */
size_t policy_rule_count(const struct policy *policy);
