/* Process 1 of a sandbox. It builds the sandbox from inside, gives up its privileges, starts the command,
 * and then only reaps and passes signals on. When it exits, the kernel kills whatever is left. */
#pragma once

#include "sandbox-setup/job.h"
#include "sandbox-setup/plan.h"

/* Runs in a child with new user, mount and pid namespaces. */
_Noreturn void init_main(struct plan *plan, const struct job *job, int channel);
