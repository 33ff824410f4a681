/* What a program's arguments and environment say about the code that it runs. Both are given as the kernel
 * lays them out: strings that each end in NUL. */
#pragma once

#include "common/buffer.h"

/* Appends the variables that can make a program load code, in the same form. */
void invocation_select_variables(struct slice environment, struct buffer *selected);

/* The name of the first selected variable that lets the workload's own code in, or the empty slice.
 * It follows paths under `root`, the sandbox's root directory, so it may block. */
struct slice invocation_find_injection(int root, struct slice selected);

/* The file that a well-known interpreter was started on, or the empty slice. */
struct slice invocation_find_script(const char *executable, struct slice arguments);
