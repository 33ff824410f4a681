/* An agent's own sandbox needs user namespaces, which Postern's refuses. Every command that the agent runs
 * then fails while its turn ends as usual, so the user is told beforehand. */
#pragma once

#include "cli/run_options.h"

/* Reports the flag to pass, if the command or a preset names such an agent and that flag is missing. */
void inner_sandbox_warn(const struct run_options *options);
