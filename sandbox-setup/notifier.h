/* Serves a sandbox's seccomp notifications, to learn which image calls connect on each socket.
 *
 * It makes no decision, and trusts nothing in the caller's memory: whatever slips past it makes a connection
 * with no tag, which is denied. Calls other than supervisor_calls are refused, and shown to the sentinel. */
#pragma once

#include "common/error.h"
#include "sandbox-setup/supervisor.h"
#include "sandbox-setup/tags.h"

#include <event2/event.h>

struct notifier;

/* Takes config->notifier and config->root. Fills *tags with images that have been judged, as have their
 * ancestors. With no `tags` it only lets the calls through. */
struct notifier *notifier_new(struct event_base *loop, struct supervisor_config *config, struct tags *tags,
			      struct sentinel *sentinel, struct error *err);

/* Takes the listener of another copy of the filter, even when it fails. */
MUST_CHECK bool notifier_add(struct notifier *notifier, int fd);

void notifier_free(struct notifier *notifier);
DEFINE_CLEANUP(struct notifier *, notifier_free)
