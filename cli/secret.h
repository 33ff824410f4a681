/* The parts of `postern secret` that have a file of their own. */
#pragma once

#include "common/arena.h"

/* argv[0] is "add"; the result is the exit status. */
int secret_add(int argc, char **argv);

/* The variable of a credential without a profile: its name in capitals. NULL when out of memory. */
const char *secret_default_variable(const char *name, struct arena *arena);
