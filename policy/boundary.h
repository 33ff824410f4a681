/* A policy that no change to another may exceed. */
#pragma once

#include "policy/prove.h"

/* Whether the network rules of `policy` are proved to be within `boundary`, which may be NULL. */
MUST_CHECK static inline bool boundary_check(const struct policy *policy, const struct policy *boundary,
					     struct error *err)
{
	if (!boundary)
		return true;
	AUTO(proof_free) struct proof proof = { 0 };
	policy_prove(policy, boundary, (struct proof_options){ .network_only = true }, &proof);
	return proof.result == PROOF_WITHIN ||
	       error_invalid(err, "the policy %s the boundary: %s",
			     proof.result == PROOF_EXCEEDS ? "would exceed" : "cannot be proved within",
			     proof.summary);
}
