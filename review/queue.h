/* Everything that there is to review at one moment, from the running proxies and the database. */
#pragma once

#include "proxy/proxies.h"
#include "review/review.h"
#include "review/store.h"

struct review {
	const char *daemon;
	struct review_store store;
};

struct queue {
	struct proxies proxies; /* each sandbox gains its policy's "file" */
	json_t *items;          /* by id */
	json_t *decisions;
};

/* Free it even after a failure. With a `subject`, that item has the "obstacle" that a running sandbox's
 * boundary puts in its way, if there is one. */
MUST_CHECK bool queue_load(struct queue *queue, struct review *review, const char *subject,
			   struct error *err);
void queue_free(struct queue *queue);

/* Borrowed. */
json_t *queue_find(const struct queue *queue, const char *id, struct error *err);

/* Adds "user", the name of its "uid". */
void queue_name_user(json_t *decision);
