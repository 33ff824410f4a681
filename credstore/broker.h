/* The broker: a process that does for the confined proxy what it may not do itself. It opens the store, reads
 * files, runs commands, and calls Vault and token endpoints. channel.h has its messages. */
#pragma once

#include "common/error.h"

#include <jansson.h>
#include <sys/types.h>

struct broker {
	pid_t pid; /* 0 when there is none */
	int socket;
};

/* Call it before any thread starts. The broker ends when its socket is closed. `entries`, unless NULL, take
 * the place of the store. */
MUST_CHECK bool broker_start(struct broker *broker, json_t *entries, struct error *err);

/* The settings of a stored entry, with the "files" and "variables" that its sources read, or JSON's null.
 * The broker then serves it. NULL on failure. */
json_t *broker_attach(const struct broker *broker, const char *name, struct error *err);

/* Which credentials an entry has, and how their placeholders look: {FIELD: ANSWER}. NULL on failure. */
json_t *broker_ask_for_shapes(const struct broker *broker, const char *name, struct error *err);

/* Call it before the proxy gets the socket: no other entry can be attached afterwards. */
MUST_CHECK bool broker_seal(const struct broker *broker, struct error *err);

/* Takes entry `index` off the PATH that commands get. Nothing can add one. */
MUST_CHECK bool broker_drop_from_path(const struct broker *broker, size_t index, struct error *err);

/* Lets it save a new refresh token first. Does nothing where there is no broker. */
void broker_stop(struct broker *broker);
