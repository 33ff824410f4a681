/* Review on the launcher's side. The proxy can write no file and call nobody, so it tells its launcher, whose
 * clerk keeps the suggestions and decisions, sends the notices and writes what was learned. */
#pragma once

#include "review/notice.h"
#include "review/settings.h"
#include "review/store.h"

/* What the command line says; each may be NULL or zero. */
struct clerk_wishes {
	const char *settings, *boundary;
	const char *policy; /* the file that approvals change */
	const char *learned;
	bool asks;
	enum proposal_mode proposals;
};

struct clerk {
	struct arena arena;
	struct review_settings settings;
	json_t *terms; /* for the sandbox's order */

	struct review_store store;
	json_t *announced; /* the suggestions that have had their notice */
	uint64_t minute_ms;
	json_t *notices_this_minute; /* by sandbox */
	bool is_for_all, has_failed, has_hinted;

	const char *learned_path;
	json_t *learned; /* an array of entries */
	bool has_dropped;
};

/* Opens no database. Close it even after a failure; a zeroed clerk can be closed too. */
MUST_CHECK bool clerk_open(struct clerk *clerk, const struct clerk_wishes *wishes, struct error *err);
/* The clerk of a shared proxy, which hears of all its sandboxes. Set its `settings.notices`. */
struct clerk clerk_for_all(void);
void clerk_close(struct clerk *clerk);

/* For a sandbox's order: `news` is from desk_take_news. Failures are told on standard error. */
void clerk_hear(void *clerk, const json_t *news);

/* The same for one of the sentinel's findings. */
void clerk_hear_finding(void *clerk, json_t *finding);

/* The standing approvals (proxy/standing.h), or NULL if no decision has been made since the call that set
 * *mark. A mark of -1 always gets them. */
json_t *clerk_new_approvals(struct clerk *clerk, json_int_t *mark);

/* Once the proxy has said its last. */
MUST_CHECK bool clerk_finish(struct clerk *clerk, struct error *err);

/* For --learn: creates an empty policy, unless the file is there. */
MUST_CHECK bool learn_prepare(const char *path, struct error *err);

/* Adds the entries to that file, merged by program and host, and tells how many rules that made. */
MUST_CHECK bool learn_write(const char *path, const json_t *entries, struct error *err);
