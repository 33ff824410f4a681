/* Making a sandbox's namespaces, and saying what to do when the kernel refuses. */
#pragma once

#include "common/error.h"

/* Like fork, into new user, mount and pid namespaces. */
pid_t namespaces_fork(struct error *err);

/* The child's next step: new network, IPC and host name namespaces. It is slow, and needs no id map. */
MUST_CHECK bool namespaces_unshare(struct error *err);

/* Moves a process that has one thread into a network namespace. On failure errno says why. */
MUST_CHECK bool namespaces_join_network(int network);

/* Writes "cannot DEED", errno and the likely fix to *err. Returns false. */
bool namespaces_refused(const char *deed, struct error *err);
