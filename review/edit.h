/* Changes to a policy's text that leave every other byte as it is. */
#pragma once

#include "conf/json.h"

/* Appends a policy file's text, with a final line break if it lacks one. */
MUST_CHECK bool edit_read(const char *path, struct buffer *text, struct error *err);

/* Writes `after` if the file still holds `before`. */
MUST_CHECK bool edit_write(const char *path, struct slice before, struct slice after, struct error *err);

struct edit_addition {
	const char *path; /* for messages */
	json_t *named;  /* from draft_named; or several such entries in one object, if none is for GraphQL */
	bool is_listed; /* an endpoint already admits the program, perhaps through an ancestor */
};

/* Changes *text, which must stay a valid policy. The entry takes on the settings that it must share with
 * endpoints for the same host. */
MUST_CHECK bool edit_add(struct buffer *text, struct edit_addition addition, struct error *err);

/* Whether the text is a valid policy, and within the one in the file `boundary`, unless that is empty. */
MUST_CHECK bool edit_check(const char *path, struct slice text, const char *boundary, struct error *err);

/* The lines that differ: {"old", "new", "diff": printable and unified}. */
json_t *edit_compare(const char *path, struct slice before, struct slice after);

/* Takes back such a change, wherever its lines now are. */
MUST_CHECK bool edit_revert(const char *path, struct slice text, const json_t *change,
			    struct buffer *reverted, struct error *err);
