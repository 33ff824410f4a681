/* The files in /etc that must differ inside: name resolution, and the workload's user and group. */
#pragma once

#include "sandbox-setup/plan.h"

MUST_CHECK bool etc_files_plan(struct plan *plan, struct error *err);
