/* review.yaml: how a user's sandboxes hold requests, take proposals and send notices. */
#pragma once

#include "conf/schema.h"
#include "proxy/docket.h"

struct review_repeats {
	const struct conf_node *node;
	int64_t after;
	struct slice within;
};

struct review_holds {
	const struct conf_node *node;
	struct slice timeout;
	enum timeout_action on_timeout;
	int64_t max_pending;
	struct review_repeats auto_approve;
};

struct review_settings {
	const struct conf_node *node;
	struct slice boundary;
	enum proposal_mode proposals;
	struct review_holds holds;
	struct conf_list notices; /* for notice_send */

	uint64_t hold_seconds, auto_seconds;
};

/* Checks them, and makes their paths start at `folder`. */
MUST_CHECK bool review_settings_settle_notices(struct conf_list notices, const char *folder,
					       struct arena *arena, struct error *err);

/* With a NULL `path`, $POSTERN_HOME/review.yaml if it is there. Paths in the result are absolute, and it
 * borrows from the arena. */
MUST_CHECK bool review_settings_load(struct review_settings *settings, const char *path, struct arena *arena,
				     struct error *err);
