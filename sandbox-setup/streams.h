/* Standard input, output and error: the only descriptors that a workload inherits. */
#pragma once

#include "sandbox-setup/landlock.h"

/* Call it before anything is opened: puts /dev/null in the place of a stream that is closed. */
void streams_fill(void);

/* Refuses a stream that would lead out of the sandbox. */
MUST_CHECK bool streams_check(int landlock_abi, struct error *err);

/* Lets /dev/stdout and its like be opened again, for no more than they are open for now. */
MUST_CHECK bool streams_allow(const struct landlock *landlock, struct error *err);

/* Makes the caller's pipes openable by a workload that is really another user. */
void streams_give_pipes(uid_t owner);

/* Lets go of input and output, so that their other ends see it when the workload closes them. */
void streams_release(void);

/* Closes every descriptor above the streams but those in `keep`, which may hold -1. */
void streams_close_others(const int *keep, size_t count);
