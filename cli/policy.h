/* The subcommands of `postern policy`, and what they share. */
#pragma once

#include "policy/bundle.h"
#include "policy/trial.h"

int command_policy_check(int argc, char **argv);
int command_policy_batch(void);
int command_policy_set(int argc, char **argv);
int command_policy_status(int argc, char **argv);

void command_policy_report_warnings(const struct policy_bundle *bundle);
