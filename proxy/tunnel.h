/* A connection that may be relayed unread. Unless it is `protocol: tcp`, the client's first bytes are
 * screened first, however late they come: what must be read goes to the greeting, and `tls: skip` has its
 * name checked. A silent client gets its server after a moment, since some servers speak first. */
#pragma once

#include "proxy/connection.h"

/* Takes the link. */
void tunnel_start(struct connection *connection, struct link *link);
