/* An OCI runtime that stands before runc. It has the launcher's terms written into a copy of a container's
 * configuration, starts the keeper, and becomes runc. */
#pragma once

/* The runc to become, if it is not the one on PATH. */
#define RUNTIME_RUNC_VARIABLE "POSTERN_RUNC"

/* `arguments` are runc's, without its name. Returns the exit status, unless it becomes runc. */
int runtime_main(char **arguments);
