/* Sends handoffs to the proxy, in order and without waiting for it. Once the proxy is lost, whatever is sent
 * is dropped, which closes its connection. */
#pragma once

#include "sandbox-setup/handoff.h"

#include <event2/event.h>

enum { OUTBOX_CAPACITY = 64, OUTBOX_RESERVE = 64 };

struct outbox;

/* Takes `socket`, even when it fails. `on_room` is called whenever a full outbox stops being full. */
struct outbox *outbox_new(struct event_base *loop, int socket, void (*on_room)(void *), void *context);
void outbox_free(struct outbox *outbox);

bool outbox_is_full(const struct outbox *outbox);

/* Beyond full, there is room for the sentinel's events, which a flood of connections must not crowd out. */
bool outbox_has_reserve(const struct outbox *outbox);

/* Takes `connection`, which may be -1. There must be room. */
void outbox_send(struct outbox *outbox, const struct handoff *handoff, int connection);

/* Blocks until everything is sent, or the proxy has taken nothing for a few seconds. It is then empty. */
void outbox_flush(struct outbox *outbox);
