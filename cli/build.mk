postern_SOURCES += cli/commands.h cli/main.c
postern_SOURCES += cli/policy.c cli/policy.h cli/policy_batch.c cli/policy_check.c cli/policy_trial.c
postern_SOURCES += cli/doctor.c
postern_SOURCES += cli/run.c cli/run_options.c cli/run_options.h
postern_SOURCES += cli/secret.c cli/secret.h cli/secret_add.c
postern_SOURCES += cli/log.c cli/log_options.c cli/log_options.h cli/log_verify.c cli/log_why.c
