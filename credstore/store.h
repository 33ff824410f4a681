/* The credential store: one encrypted file under $POSTERN_HOME, replaced whole on every change, so that
 * readers need no lock and a crash leaves the old file or the new one.
 *
 * It holds {NAME: ENTRY}. An entry has "fields": {FIELD: SOURCE} (source.h), and perhaps "profile",
 * "profile_text", "variable", "hosts", "programs", and what the broker keeps: "rotated" and "minted". */
#pragma once

#include "common/error.h"

#include <jansson.h>

#define STORE_PASSPHRASE_VARIABLE "POSTERN_PASSPHRASE"

struct store;

bool store_exists(void);

/* Up to 100 letters, digits, `_` and `-`. */
bool store_is_name(const char *name);

/* Finds the key, asking at the terminal for a passphrase if there is no other way. A store that does not
 * exist is empty. It will have a passphrase if `wants_passphrase` or the variable is set, else the systemd
 * credential postern-store-key if there is one, else a key file. Any thread may use the result. */
struct store *store_open(bool wants_passphrase, struct error *err);
/* One that has only these entries, and no file. NULL when out of memory. */
struct store *store_in_memory(json_t *entries);
void store_free(struct store *store);
DEFINE_CLEANUP(struct store *, store_free)

/* The entries as they are now, for secret_json_free. NULL on failure. */
json_t *store_read(struct store *store, struct error *err);

/* Has `change` edit the entries, and saves them unless it fails. Writers take turns. */
typedef bool store_editor(json_t *entries, void *context, struct error *err);
MUST_CHECK bool store_edit(struct store *store, store_editor *change, void *context, struct error *err);

/* Waits for a lock that all threads and processes of this user share. Closing the result, which is -1 on
 * failure, gives it up. */
int store_lock(const char *purpose, const char *name, struct error *err);
