/* Sees that a network namespace has no interface but `lo`, now or later. */
#pragma once

#include "common/error.h"

/* Call it inside. Returns a socket that is readable when an interface changes, or -1, as when there is one
 * already. */
int interfaces_watch(struct error *err);

/* Reads what is waiting. False if there is, or may be, a way out. */
MUST_CHECK bool interfaces_lead_nowhere(int socket, struct error *err);
