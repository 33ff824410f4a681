#include "review/settings.h"

#include "common/file.h"
#include "common/units.h"
#include "review/notice.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>

#define RECORD(record, keys) (&(const struct conf_type)CONF_RECORD_OF(record, keys))

static const struct conf_key repeat_keys[] = {
	{ CONF_KEY(struct review_repeats, after), CONF_RANGE(1, 1000),
	  "Approvals by people of the very same request", .required = true },
	{ CONF_KEY(struct review_repeats, within), &conf_string, "How long an approval counts",
	  .required = true },
	{ 0 },
};

static const struct conf_key hold_keys[] = {
	{ CONF_KEY(struct review_holds, timeout), &conf_string,
	  .help = "How long a request waits; 2m by default" },
	{ CONF_KEY(struct review_holds, on_timeout), CONF_ONE_OF("deny", "allow", "escalate"),
	  .help = "What then becomes of it" },
	{ CONF_KEY(struct review_holds, max_pending), CONF_RANGE(1, 1024),
	  .help = "How many may wait; 16 by default" },
	{ CONF_KEY(struct review_holds, auto_approve), RECORD(struct review_repeats, repeat_keys),
	  .help = "When to stop asking" },
	{ 0 },
};

static const struct conf_key keys[] = {
	{ CONF_KEY(struct review_settings, boundary), &conf_string,
	  .help = "A policy that no change may exceed" },
	{ CONF_KEY(struct review_settings, proposals), CONF_ONE_OF("off", "manual", "auto"),
	  .help = "Whether the agent may propose rules" },
	{ CONF_KEY(struct review_settings, holds), RECORD(struct review_holds, hold_keys),
	  .help = "Requests that wait for a reviewer" },
	{ CONF_KEY(struct review_settings, notices), CONF_LIST_OF(&notice_target_type),
	  .help = "Whom to tell" },
	{ 0 },
};

static bool read_duration(const struct conf_node *mapping, const char *key, struct slice text,
			  uint64_t *seconds, struct error *err)
{
	return !text.len || (units_parse_duration(text, seconds) && *seconds && *seconds <= INT32_MAX) ||
	       conf_error(err, conf_at(mapping, key), "`%s` must be a length of time, such as 90s or 1h",
			  key);
}

static bool make_absolute(struct slice *path, const char *folder, struct arena *arena, struct error *err)
{
	if (!path->len || path->at[0] == '/')
		return true;
	*path = slice_of_string(arena_printf(arena, "%s/%.*s", folder, SLICE_ARGS(*path)));
	return path->len || error_memory(err);
}

bool review_settings_settle_notices(struct conf_list notices, const char *folder, struct arena *arena,
				    struct error *err)
{
	CONF_EACH (struct notice_target, target, notices)
		if (!make_absolute(&target->secret_file, folder, arena, err) ||
		    !notice_check_target(target, err))
			return false;
	return true;
}

bool review_settings_load(struct review_settings *settings, const char *path, struct arena *arena,
			  struct error *err)
{
	AUTO(freep) char *usual = path ? NULL : file_state_path("review.yaml", err);
	*settings = (struct review_settings){ 0 };
	if (!path && (!usual || (access(usual, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR))))
		return true;
	const struct conf_node *document = conf_parse_file(path ? path : usual, arena, err);
	if (!document || (!conf_is_empty(document) &&
			  !conf_read(document, RECORD(struct review_settings, keys), settings, arena, err)))
		return false;
	char real[PATH_MAX];
	const char *folder = realpath(path ? path : usual, real) ? dirname(real) : ".";
	const struct review_holds *holds = &settings->holds;
	return review_settings_settle_notices(settings->notices, folder, arena, err) &&
	       make_absolute(&settings->boundary, folder, arena, err) &&
	       read_duration(holds->node, "timeout", holds->timeout, &settings->hold_seconds, err) &&
	       read_duration(holds->auto_approve.node, "within", holds->auto_approve.within,
			     &settings->auto_seconds, err);
}
