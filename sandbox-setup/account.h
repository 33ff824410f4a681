/* Who the workload is, inside the sandbox and to the host. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

#include <sys/types.h>

struct account {
	uid_t uid; /* inside */
	gid_t gid;
	const char *user, *group;
	/* Root can map every id to itself, so the workload really is `uid`. Anybody else can only give
	 * their own id that label. */
	bool privileged;
	bool caller_is_root;
	const char *caller_home; /* from the password database; may be NULL */
};

/* `user` and `group` are NULL for the caller's, "sandbox", or a number. */
MUST_CHECK bool account_choose(struct account *account, const char *user, const char *group,
			       struct arena *arena, struct error *err);

/* Whether the host takes the workload for root. */
bool account_is_host_root(const struct account *account);

/* Writes the id maps of a child's new user namespace. */
MUST_CHECK bool account_map(const struct account *account, pid_t child, struct error *err);

/* A user namespace for an idmapped mount, in which the account stands for `owner`. -1 with errno. */
int account_open_mapping(const struct account *account, uid_t owner, gid_t group);

/* Makes the files that the caller creates belong to the account. It keeps its capabilities. */
MUST_CHECK bool account_own_new_files(const struct account *account, struct error *err);

/* Gives up every capability and the means to gain one. */
MUST_CHECK bool account_drop_privileges(struct error *err);

/* Takes the account's ids, and drops privileges. */
MUST_CHECK bool account_assume(const struct account *account, struct error *err);
