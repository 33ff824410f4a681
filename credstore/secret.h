/* A secret as it arrives from a variable, a file, a command or a person. */
#pragma once

#include "common/error.h"
#include "common/slice.h"

#define SECRET_MAX_SIZE (16 * KIB)

/* Drops a byte order mark and the white space around *secret, then checks that it is text of a sane size.
 * `origin` names it in the message. */
MUST_CHECK bool secret_settle(struct slice *secret, const char *origin, struct error *err);

/* Whether a shell would take it for one. */
bool secret_is_variable_name(struct slice name);

/* Zeroes a variable's value in this process's memory, and removes it. */
void secret_wipe_variable(const char *name);
