/* What the control loop does about a sandbox's findings (proxy/sentry.h). */
#pragma once

#include "proxy/lease.h"

/* For lease->alarm. Freezes the sandbox if that is called for, and tells people. */
void quarantine_on_alarm(struct task *task);
