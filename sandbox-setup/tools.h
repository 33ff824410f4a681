/* Shows the tools on the caller's PATH, wherever they are installed, without the credentials that their
 * managers keep beside them. */
#pragma once

#include "sandbox-setup/plan.h"

void tools_plan(struct plan *plan);

/* Where the host's file for a command really is, in the view's memory; NULL if there is none. */
const char *tools_find(struct view *view, const char *command);
