/* The subcommands of `postern policy`, and what they share. */
#pragma once

#include "policy/bundle.h"
#include "policy/trial.h"

int command_policy_check(int argc, char **argv);
/* Takes over `first`, the policy to begin with, which may be NULL. */
int command_policy_batch(struct policy_bundle *first);
int command_policy_prove(int argc, char **argv); /* and `diff`, by argv[0] */
int command_policy_set(int argc, char **argv);
int command_policy_status(int argc, char **argv);

/* Without a prefix, so that editors can jump to FILE:LINE:COLUMN. */
void command_policy_write_line(int fd, const char *first, const char *second);
void command_policy_report_warnings(const struct policy_bundle *bundle);

/* Labelled lines of an explanation; nothing if there is nothing to say. `in_full` shows an endpoint's rules.
 */
void command_policy_add_row(struct buffer *out, const char *label, struct slice text);
void command_policy_add_place(struct buffer *out, const char *label, const struct conf_node *node,
			      bool in_full);
