/* Tells people that something needs them: by a signed webhook, Slack, Teams, PagerDuty or a command. */
#pragma once

#include "conf/schema.h"

struct notice {
	const char *event; /* "hold", "escalation", "suggestion", "proposal" or "finding" */
	const char *id;    /* of what it is about */
	const char *sandbox;
	const char *title; /* one line; it may quote the workload */
	const char *hint;  /* a command that deals with it; may be NULL */
	json_t *details;   /* for webhooks and commands; may be NULL */
};

enum notice_format { NOTICE_WEBHOOK = 1, NOTICE_SLACK, NOTICE_TEAMS, NOTICE_PAGERDUTY, NOTICE_COMMAND };

/* One item of the `notices` list in a configuration. */
struct notice_target {
	const struct conf_node *node;
	enum notice_format type;
	struct slice url, secret_file, command;
	struct conf_list events; /* of int: choices */
};

extern const struct conf_type notice_target_type;

/* Whether it has what its type needs. */
MUST_CHECK bool notice_check_target(const struct notice_target *target, struct error *err);

/* The file that holds its secret; or NULL. A chat's URL is its secret, so for a chat that is `settings`. */
static inline const char *notice_secret_file(const struct notice_target *target, const char *settings)
{
	return target->secret_file.len ? (const char *)target->secret_file.at
	       : target->url.len       ? settings
				       : NULL;
}

bool notice_is_wanted(struct conf_list targets, const char *event);

/* Sends it to each of `targets` that wants this event, which can take half a minute each. One that fails does
 * not spare the others. Not for a confined process. */
MUST_CHECK bool notice_send(struct conf_list targets, const struct notice *notice, struct error *err);
