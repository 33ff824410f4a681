/* What the control loop does about a sandbox's findings (proxy/sentry.h). */
#pragma once

#include "proxy/lease.h"

/* For lease->alarm. Freezes the sandbox if that is called for, and tells the launcher:
 * {id, sandbox, code, score, reason, quarantined, advice if it is now frozen}. */
void quarantine_on_alarm(struct task *task);
