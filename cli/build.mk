postern_SOURCES += cli/commands.h cli/main.c
postern_SOURCES += cli/policy.c cli/policy.h cli/policy_batch.c cli/policy_check.c cli/policy_trial.c
postern_SOURCES += cli/doctor.c
