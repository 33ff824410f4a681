/* The bones of a view: the system, devices, private directories, the workspace and what was granted. */
#pragma once

#include "sandbox-setup/plan.h"

/* Also settles the plan's `workdir`, `home` and `caller_home`. */
MUST_CHECK bool layout_plan(struct plan *plan, const struct sandbox_request *request, struct error *err);
