/* What one rulebook says of one call. Whatever borrows from it holds a reference, so it outlasts a
 * reload. It stays on one worker. */
#pragma once

#include "audit/record.h"
#include "policy/ceiling.h"
#include "proxy/rulebook.h"

struct call;

struct ruling {
	unsigned references;
	struct rulebook *rulebook;
	struct access access;
	struct audit_subject subject;
	struct arena arena;
	max_align_t first_space[512 / sizeof(max_align_t)];
};

/* By the rulebook that the call's worker has now. A `veto`, which may be NULL, takes the place of an
 * allowance. It borrows from both. NULL when out of memory. */
struct ruling *ruling_new(const struct call *call, const struct policy_decision *veto);
struct ruling *ruling_hold(struct ruling *ruling);
void ruling_release(struct ruling *ruling);
