/* A launcher's forwarders (forwarder.h): the newest, and those that are finishing on replicas that drain. */
#pragma once

#include "proxy/forwarder.h"

struct dialer;

/* Borrows the options. NULL when out of memory. */
struct dialer *dialer_new(const struct remote_options *options);

/* Starts one more, and returns its control socket, or -1. Each begins with the next target, and waits longer
 * than the last before it dials. */
int dialer_dial(struct dialer *dialer, struct error *err);
/* The newest carries the sandbox now. Accepts NULL. */
void dialer_succeed(struct dialer *dialer);

/* Takes the newest one's socket, so that its streams can finish. */
void dialer_retire(struct dialer *dialer, int socket);
/* Whether one that was retired still has its channel. */
bool dialer_has_old_channel(const struct dialer *dialer);

/* Close the newest one's socket first. Waits for them all, which takes a few seconds at most. */
void dialer_free(struct dialer *dialer);
