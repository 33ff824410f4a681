/* Serves a sandbox's DNS over UDP and TCP, and tells the proxy of refusals at a bounded rate. */
#pragma once

#include "dnspin/names.h"
#include "sandbox-setup/outbox.h"

struct nameserver;

/* Borrows `names` and `outbox`. NULL when out of memory. */
struct nameserver *nameserver_new(struct event_base *loop, struct names *names, struct outbox *outbox);
void nameserver_free(struct nameserver *server);

/* Takes a non-blocking socket, even when it fails. A UDP socket must report each datagram's destination. */
MUST_CHECK bool nameserver_serve_datagrams(struct nameserver *server, int socket);
void nameserver_serve_stream(struct nameserver *server, int connection);

/* Tells the proxy how many refusals it has not been told of, if there are any and the outbox has room. */
void nameserver_report_omissions(struct nameserver *server);
