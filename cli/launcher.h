/* The steps that every launcher takes, whatever encloses its workload. */
#pragma once

#include "cli/run_options.h"

/* Call it before the credentials are gathered, as those that the proxy grants come with rules. */
struct proxy_client *launcher_reach_daemon(struct run_options *options, struct error *err);

/* Call it once the credentials are gathered. */
MUST_CHECK bool launcher_settle_policy(struct run_options *options, struct error *err);

/* The commands of credentials and of notices run outside, at times that the workload can choose. So this
 * takes off PATH the directories whose content the workload can steer. */
MUST_CHECK bool launcher_narrow_path(const struct run_options *options,
				     bool (*can_steer)(void *workload, const char *path), void *workload,
				     struct error *err);

MUST_CHECK bool launcher_open_on_proxy(struct run_options *options, struct proxy_client *proxy,
				       struct sandbox_grant *grant, struct error *err);

/* Call it once the supervisor has ended. Completes the log and what was learned. */
MUST_CHECK bool launcher_finish(struct run_options *options, struct proxy_client *proxy, int *status,
				struct error *err);
