#include "review/clerk.h"

#include "common/clock.h"
#include "policy/bundle.h"
#include "sandbox-setup/streams.h"

#include <limits.h>
#include <sys/wait.h>

enum { NOTICES_A_MINUTE = 30, MOST_REMEMBERED = 10000 };

/* NULL for what has no lasting name, such as a pipe. */
static json_t *real_path(const char *path)
{
	char real[PATH_MAX];
	return path && realpath(path, real) ? json_string(real) : NULL;
}

static bool add_boundary(json_t *terms, const char *path, struct error *err)
{
	AUTO(policy_bundle_freep) struct policy_bundle *bundle = policy_bundle_new();
	if (!bundle)
		return error_memory(err);
	if (!policy_bundle_add_file(bundle, path, err) || !policy_bundle_finish(bundle, true, err))
		return error_prefix(err, "cannot load the boundary");
	json_object_set_new(terms, "boundary_file", real_path(path));
	return json_object_set_new(terms, "boundary", policy_bundle_export(bundle)) == 0 || error_memory(err);
}

bool clerk_open(struct clerk *clerk, const struct clerk_wishes *wishes, struct error *err)
{
	const struct review_settings *settings = &clerk->settings;
	*clerk = (struct clerk){ .arena = arena_with_limit(64 * MIB),
				 .announced = json_object(),
				 .learned = json_array() };
	if (wishes->asks && wishes->learned)
		return error_invalid(err, "--ask and --learn exclude each other");
	if (!review_settings_load(&clerk->settings, wishes->settings, &clerk->arena, err))
		return false;
	if (wishes->boundary)
		clerk->settings.boundary = slice_of_string(wishes->boundary);
	json_auto_t *learned = real_path(wishes->learned);
	if (wishes->learned &&
	    !(clerk->learned_path =
		      learned ? arena_string(&clerk->arena, slice_of_string(json_string_value(learned)))
			      : NULL))
		return error_invalid(err, "--learn needs a file to write, which %s is not", wishes->learned);
	clerk->terms = json_pack("{si si si sI sI sI sI so*}", "leniency",
				 wishes->learned ? POLICY_LEARNS
				 : wishes->asks  ? POLICY_ASKS
						 : POLICY_STRICT,
				 "proposals", wishes->proposals ? wishes->proposals : settings->proposals,
				 "on_timeout", settings->holds.on_timeout, "hold_seconds",
				 (json_int_t)settings->hold_seconds, "most_holds",
				 (json_int_t)settings->holds.max_pending, "auto_after",
				 (json_int_t)settings->holds.auto_approve.after, "auto_seconds",
				 (json_int_t)settings->auto_seconds, "file", real_path(wishes->policy));
	if (!clerk->terms || !clerk->announced || !clerk->learned)
		return error_memory(err);
	return !settings->boundary.len ||
	       add_boundary(clerk->terms, (const char *)settings->boundary.at, err);
}

struct clerk clerk_for_all(void)
{
	return (struct clerk){ .announced = json_object(), .is_for_all = true };
}

void clerk_close(struct clerk *clerk)
{
	json_decref(clerk->notices_this_minute);
	review_store_close(&clerk->store);
	json_decref(clerk->terms);
	json_decref(clerk->announced);
	json_decref(clerk->learned);
	arena_free(&clerk->arena);
}

static bool may_notify(struct clerk *clerk, const char *sandbox)
{
	uint64_t now_ms = clock_coarse_ms();
	if (!clerk->notices_this_minute || now_ms - clerk->minute_ms >= 60000) {
		clerk->minute_ms = now_ms;
		json_decref(clerk->notices_this_minute);
		clerk->notices_this_minute = json_object();
	}
	json_int_t count = json_number_at(clerk->notices_this_minute, sandbox) + 1;
	if (count == NOTICES_A_MINUTE + 1)
		report("no more notices about %s are sent this minute; see `postern review list`", sandbox);
	return json_object_set_new(clerk->notices_this_minute, sandbox, json_integer(count)) == 0 &&
	       count <= NOTICES_A_MINUTE;
}

/* The launcher stands in for the workload, so it must not wait for a server. A grandchild needs no reaping.
 */
static void clerk_notify(struct clerk *clerk, const struct notice *notice)
{
	/* Findings are few, and a workload must not be able to use up their share. */
	if (!notice_is_wanted(clerk->settings.notices, notice->event) ||
	    (strcmp(notice->event, "finding") != 0 && !may_notify(clerk, notice->sandbox)))
		return;
	pid_t child = fork();
	if (child) {
		if (child > 0)
			TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
		return;
	}
	struct error err;
	setsid();
	streams_release();
	streams_close_others(NULL, 0);
	if (fork() == 0 && !notice_send(clerk->settings.notices, notice, &err))
		report("%s", err.cause);
	_exit(EXIT_SUCCESS);
}

static void announce(struct clerk *clerk, const char *sandbox, const char *event, const json_t *item)
{
	bool is_hold = json_says(item, "kind", "hold");
	const char *id = json_text_at(item, "id"), *verb = is_hold ? "waits to send" : "was denied";
	json_auto_t *title = json_sprintf(
		"%s%s in %s %s %s to %s:%d", strcmp(event, "escalation") == 0 ? "Nobody has answered: " : "",
		json_text_at(item, "binary"), sandbox, strcmp(event, "proposal") == 0 ? "asks to send" : verb,
		json_text_at(item, "summary"), json_text_at(item, "host"), (int)json_number_at(item, "port"));
	json_auto_t *hint = json_sprintf("postern review show %s", id);
	/* Queries, bodies and arguments stay on this machine. */
	json_auto_t *details = json_copy((json_t *)item);
	json_object_del(details, "samples");
	json_object_del(details, "fingerprint");
	if (!title || !hint)
		return;
	/* Once only, as the terminal is the workload's. */
	if (is_hold && !clerk->has_hinted && !clerk->is_for_all)
		report("%s; decide in another terminal, with `%s`", json_string_value(title),
		       json_string_value(hint));
	clerk->has_hinted |= is_hold;
	clerk_notify(clerk, &(struct notice){ event, id, sandbox, json_string_value(title),
					      json_string_value(hint), details });
}

static bool is_muted(struct clerk *clerk, const char *id)
{
	struct error err;
	json_auto_t *decisions = review_store_decisions(&clerk->store, &err);
	return json_says(review_store_verdict(decisions, id), "action", "mute");
}

static void hear_of(struct clerk *clerk, const char *sandbox, const json_t *item)
{
	const char *id = json_text_at(item, "id");
	if (json_says(item, "kind", "learned")) {
		json_array_append(clerk->learned, json_object_get(item, "entry"));
	} else if (json_says(item, "kind", "suggestion") && !json_object_get(clerk->announced, id)) {
		if (json_object_size(clerk->announced) == MOST_REMEMBERED)
			json_object_clear(clerk->announced);
		json_object_set_new(clerk->announced, id, json_true());
		if (notice_is_wanted(clerk->settings.notices, "suggestion") && !is_muted(clerk, id))
			announce(clerk, sandbox, "suggestion", item);
	}
}

void clerk_hear(void *context, const json_t *news)
{
	struct clerk *clerk = context;
	const char *sandbox = json_text_at(json_object_get(news, "sandbox"), "name");
	struct error err;
	if (!review_store_news(&clerk->store, news, &err) && !clerk->has_failed) {
		clerk->has_failed = true;
		report("suggestions and decisions are not being kept: %s", err.cause);
	}
	clerk->has_dropped |= json_number_at(news, "dropped") > 0;
	JSON_EACH (item, json_object_get(news, "suggestions"))
		hear_of(clerk, sandbox, item);
	JSON_EACH (event, json_object_get(news, "events"))
		if (!json_says(event, "event", "decision"))
			announce(clerk, sandbox, json_text_at(event, "event"),
				 json_object_get(event, "item"));
}

void clerk_hear_finding(void *clerk, json_t *finding)
{
	const char *id = json_text_at(finding, "id"), *sandbox = json_text_at(finding, "sandbox");
	json_auto_t *title = json_sprintf(
		"%s %s: %s", sandbox, json_object_get(finding, "advice") ? "is quarantined" : "looks hostile",
		json_text_at(finding, "reason"));
	json_auto_t *hint = json_sprintf("postern why %s", id);
	if (title && hint)
		clerk_notify(clerk, &(struct notice){ "finding", id, sandbox, json_string_value(title),
						      json_string_value(hint), finding });
}

static bool is_standing(const json_t *decision)
{
	json_int_t expires = json_number_at(decision, "expires");
	return json_object_get(decision, "entry") && (!expires || expires > time(NULL));
}

json_t *clerk_new_approvals(struct clerk *clerk, json_int_t *mark)
{
	static const char *const kept[] = { "id",        "suggestion", "entry", "expires",
					    "sandboxes", "workload",   "undone" };
	struct error err;
	json_int_t now;
	bool is_marked = review_store_mark(&clerk->store, &now, &err);
	if (is_marked && now == *mark)
		return NULL;
	json_auto_t *decisions = is_marked ? review_store_decisions(&clerk->store, &err) : NULL;
	if (!decisions) {
		if (!clerk->has_failed)
			report("approvals cannot be read: %s", err.cause);
		clerk->has_failed = true;
		return NULL;
	}
	/* Whole or not at all: what is lost could be an undo or an expiry. The next look tries again. */
	json_auto_t *approvals = json_array();
	for (size_t i = json_array_size(decisions); i--;) {
		const json_t *decision = json_array_get(decisions, i);
		if (!is_standing(decision))
			continue;
		json_t *approval = json_object();
		if (json_array_append_new(approvals, approval) != 0)
			return NULL;
		for (size_t j = 0; j < COUNT_OF(kept); j++) {
			json_t *value = json_object_get(decision, kept[j]);
			if (value && json_object_set(approval, kept[j], value) != 0)
				return NULL;
		}
	}
	*mark = approvals ? now : *mark;
	return MOVE(approvals);
}

bool clerk_finish(struct clerk *clerk, struct error *err)
{
	if (json_object_size(clerk->announced) && !clerk->has_failed)
		report("`postern review list` shows the rules that would allow it");
	if (!clerk->learned_path)
		return true;
	return learn_write(clerk->learned_path, clerk->learned, err) &&
	       (!clerk->has_dropped ||
		error_limit(err, "the job made more different requests than can be learned, so %s lacks some",
			    clerk->learned_path));
}
