/* Enough of the shell's quoting to show and compare commands. Nothing is expanded, and nothing is judged by
 * it. `arguments` are as the kernel lays them out: strings that each end in NUL. */
#pragma once

#include "common/buffer.h"

/* Without white space at either end. */
struct slice shell_trim(struct slice text);

/* What a shell was given with -c. Empty for any other command line. */
struct slice shell_script(struct slice arguments);

/* Moves the next word of *script to *word, which is cleared first, with its quoting undone. Operators only
 * end words. False when none is left. */
bool shell_take_word(struct slice *script, struct buffer *word);

/* Adds the arguments as one line, quoted where they need it. */
void shell_add_line(struct buffer *out, struct slice arguments);

/* The last part of a path. */
struct slice shell_program_name(struct slice path);
