/* HTTP/2 streams as legs of exchanges. */
#pragma once

#include "proxy/link.h"

struct connection;
struct upstream;

/* Takes the link, and serves the requests that come on it. */
void http2_serve(struct connection *connection, struct link *link);

/* Takes the link, unless memory runs out. */
struct upstream *http2_upstream_new(struct link *link);
