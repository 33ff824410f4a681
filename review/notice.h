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

/* Reads one item of the `notices` list in a configuration. */
extern const struct conf_type notice_target_type;

/* Sends it to each of `targets` that wants this event, which can take half a minute each. One that fails does
 * not spare the others. Not for a confined process. */
MUST_CHECK bool notice_send(struct conf_list targets, const struct notice *notice, struct error *err);
