/* The broker's work for one stored entry: reading its sources, and renewing its tokens.
 * A supply is used by one thread, which it may block. */
#pragma once

#include "credstore/store.h"

struct supply;

/* It lasts as long as the process, and borrows the store and the name. NULL on failure. */
struct supply *supply_new(struct store *store, const char *name, const json_t *entry, struct error *err);

/* An entry without its sources and tokens. NULL when out of memory. */
json_t *supply_settings_of(const json_t *entry);

/* The "fields" of an answer (channel.h), and how long they hold. NULL when out of memory. */
json_t *supply_fields(struct supply *supply, bool may_mint, int64_t *lifetime_ms);

/* Keeps the successor of a single-use token, if the store can be written. */
void supply_save(struct supply *supply, const char *field, json_t *value);

/* Waits until no new refresh token is unsaved, and lets no supply get another. */
void supply_halt_grants(void);
