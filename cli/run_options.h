/* The command line of `postern run`. */
#pragma once

#include "proxy/client.h"
#include "proxy/forwarder.h"
#include "review/clerk.h"
#include "sandbox-setup/sandbox.h"

struct run_options {
	struct arena arena;
	bool help;

	struct sandbox_request request;
	struct supervisor_config supervision;
	struct policy_bundle *bundle; /* not yet finished */
	struct wallet *wallet;        /* not yet gathered */
	struct proxy_options proxy;
	const char *daemon;
	struct remote_options remote;
	unsigned reconnect_seconds;
	bool checks_fence;
	unsigned fence_seconds;
	json_t *labels;
	bool quarantines;
	struct clerk_wishes review;
	struct clerk clerk;
	struct policy_strings presets;
};

/* The options borrow from `argv`. Free them even after a failure. */
MUST_CHECK bool run_options_parse(struct run_options *options, char **argv, struct error *err);
void run_options_free(struct run_options *options);

/* Adds to one of the request's lists. */
MUST_CHECK bool run_options_append(struct run_options *options, struct policy_strings *list, const char *item,
				   struct error *err);

void run_options_print_help(void);

/* Only its options and presets. */
void run_options_print_table(void);
