/* What a supervisor hands over, read on the tenant's home worker and shared out among the workers. */
#pragma once

#include "proxy/tenant.h"

enum intake_result { INTAKE_ENDED, INTAKE_EMPTY, INTAKE_RECEIVED };

/* Takes one packet, if one is waiting. */
enum intake_result intake_receive(struct tenant *tenant);

/* For packets that came by another way. The first takes the stream, which may be NULL. */
void intake_take_connection(struct tenancy *tenancy, struct slice packet, struct stream *stream);
void intake_take_news(struct tenancy *tenancy, struct slice packet);
