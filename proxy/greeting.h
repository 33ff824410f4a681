/* The start of a connection that is not relayed unread: TLS is terminated, HTTP is served, and anything else
 * is refused. A denied connection is greeted too, so that its client can be told why. */
#pragma once

#include "proxy/connection.h"

/* Takes the link. */
void greeting_start(struct connection *connection, struct link *link);
