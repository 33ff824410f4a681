/* The parts of `postern secret` that have a file of their own. */
#pragma once

/* argv[0] is "add"; the result is the exit status. */
int secret_add(int argc, char **argv);
