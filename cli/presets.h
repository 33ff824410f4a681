/* `--preset`: the files in conf/presets. Each is a few settings, a line "---", and then a policy. */
#pragma once

#include "cli/run_options.h"

/* Adds to options->presets. */
MUST_CHECK bool presets_choose(struct run_options *options, const char *name, struct error *err);

/* Adds the rules, variables and files of options->presets. The user's own variables win. */
MUST_CHECK bool presets_apply(struct run_options *options, struct error *err);

bool presets_include(const struct run_options *options, const char *name);

void presets_print_help(void);
