/* What a supervisor hands over, read on the tenant's home worker and shared out among the workers. */
#pragma once

#include "proxy/tenant.h"

enum intake_result { INTAKE_ENDED, INTAKE_EMPTY, INTAKE_RECEIVED };

/* Takes one packet, if one is waiting. */
enum intake_result intake_receive(struct tenant *tenant);
