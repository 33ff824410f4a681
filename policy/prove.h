/* Whether a policy lets anything through that a boundary does not. Nothing here does I/O, and any thread may
 * ask. What goes through under `enforcement: audit` counts as let through. */
#pragma once

#include "policy/trial.h"

/* A step is about a tenth of a microsecond. A proof that needs more steps or memory is undecided. */
#define PROOF_DEFAULT_STEPS UINT64_C(50000000)
#define PROOF_MAX_MEMORY (256 * MIB)

struct proof_options {
	bool network_only;   /* leave out filesystem_policy, landlock and process */
	uint64_t max_steps;  /* 0 is PROOF_DEFAULT_STEPS */
	size_t max_excesses; /* go on until this many are found, each from another rule or setting; 0 is 1 */
};

enum proof_result { PROOF_UNDECIDED, PROOF_WITHIN, PROOF_EXCEEDS };

enum excess_kind {
	EXCESS_TRAFFIC, /* the policy lets `trial` through, and the boundary denies it */
	EXCESS_SETTING, /* both let `trial` through, but the policy's `setting` lets more leave with it */
	EXCESS_SANDBOX, /* `setting` gives more of the machine; there is no trial */
};

/* A counterexample. Its texts may hold bytes that need escaping. */
struct excess {
	struct excess *next;
	enum excess_kind kind;
	const char *words;   /* what the policy allows, such as "/usr/bin/gh may send PUT /x to a.test:443" */
	const char *setting; /* the key at fault; NULL for EXCESS_TRAFFIC */
	const char *also;    /* further methods or tools that exceed for the same cause; may be NULL */
	struct trial trial;
	struct policy_decision granted, refused; /* the policy's and the boundary's answers to the trial */
	const struct policy_endpoint
		*endpoint; /* the policy's, where it exceeds as a whole or by a setting */
};

struct proof {
	enum proof_result result;
	/* One line for people, never NULL: the first excess and the boundary's answer, or why it is
	 * undecided. */
	const char *summary;
	struct excess *excesses; /* at least one if it exceeds, and otherwise none */
	const char *doubt;       /* why something was left unexamined; NULL if nothing was */
	uint64_t steps;
	struct arena arena;
};

/* Only PROOF_WITHIN may be taken as leave. *proof borrows from both policies; always free it. */
void policy_prove(const struct policy *policy, const struct policy *boundary, struct proof_options options,
		  struct proof *proof);

/* Takes a zeroed proof too. */
void proof_free(struct proof *proof);
