/* What one rulebook says of one connection. Whatever borrows from it holds a reference, so it outlasts a
 * reload. It stays on one worker. */
#pragma once

#include "audit/record.h"
#include "policy/ceiling.h"
#include "proxy/rulebook.h"

struct connection;

struct ruling {
	unsigned references;
	struct rulebook *rulebook;
	struct access access;
	struct audit_subject subject;
	struct arena arena;
	max_align_t first_space[512 / sizeof(max_align_t)];
};

/* By the rulebook that the connection's worker has now. NULL when out of memory. */
struct ruling *ruling_new(const struct connection *connection);
struct ruling *ruling_hold(struct ruling *ruling);
void ruling_release(struct ruling *ruling);
