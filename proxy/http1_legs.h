/* HTTP/1.1 connections as legs of exchanges. */
#pragma once

#include "proxy/link.h"

struct connection;
struct upstream;

/* Takes the link, and serves the requests that come on it. */
void http1_serve(struct connection *connection, struct link *link);

/* Takes the link, unless memory runs out. */
struct upstream *http1_upstream_new(struct link *link);
