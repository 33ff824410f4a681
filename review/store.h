/* The caller's database, $POSTERN_HOME/review.db: suggestions as each run left them, and decisions.
 * It is opened at the first use, and only a write creates it. A zeroed store is ready. */
#pragma once

#include "common/error.h"

#include <jansson.h>

struct review_store {
	struct sqlite3 *database;
};

void review_store_close(struct review_store *store);

/* Each has "run" and "sandbox" besides. Only the most recent are kept. */
json_t *review_store_suggestions(struct review_store *store, struct error *err);

/* Newest first, with "undone" where a later one has undone it. */
json_t *review_store_decisions(struct review_store *store, struct error *err);

/* A number that changes with each decision; zero while there is none. */
MUST_CHECK bool review_store_mark(struct review_store *store, json_int_t *mark, struct error *err);

/* What a proxy has told a launcher (desk_take_news). */
MUST_CHECK bool review_store_news(struct review_store *store, const json_t *news, struct error *err);

/* Also gives its suggestion `status`, unless that is NULL. */
MUST_CHECK bool review_store_decision(struct review_store *store, json_t *decision, const char *status,
				      struct error *err);

/* Among those decisions, the latest about this suggestion that stands; or NULL. Borrowed. */
json_t *review_store_verdict(const json_t *decisions, const char *suggestion);
