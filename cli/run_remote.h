/* `postern run --remote`: its options, and what they exclude. */
#pragma once

#include "cli/run_options.h"

bool run_remote_take_target(struct run_options *options, const char *target, struct error *err);
bool run_remote_take_certificate(struct run_options *options, const char *path, struct error *err);
bool run_remote_take_key(struct run_options *options, const char *path, struct error *err);
bool run_remote_take_authorities(struct run_options *options, const char *path, struct error *err);
bool run_remote_take_name(struct run_options *options, const char *name, struct error *err);

/* Whether an option that was given goes with the others. */
MUST_CHECK bool run_remote_admits(const struct run_options *options, const char *option, struct error *err);

/* Adds the proxy's policy to the bundle. */
struct proxy_client *run_remote_reach(struct run_options *options, struct error *err);

/* Call it once the policy is settled. Does nothing without `--remote`. */
MUST_CHECK bool run_remote_check_view(const struct run_options *options, struct error *err);
