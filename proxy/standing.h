/* Approvals that outlast a remote sandbox's stay on one proxy. The server picks such a sandbox's policy, so
 * its launcher cannot bring them along; the porter sends them from the review database instead.
 *
 * Each is {"id", "suggestion", "entry", "expires", "sandboxes", "workload", "undone"}, from its decision. It
 * is for those sandboxes, and if it has a workload, for all of that one's. */
#pragma once

#include <jansson.h>

struct lease;
struct server;

/* Replaces the server's list, and changes the running sandboxes that it concerns. */
void standing_adopt(struct server *server, json_t *approvals);

/* So that a list that is already on its way cannot bring the rule back. */
void standing_undo(struct server *server, const char *id);

/* `policy`, which is exported, with the approvals for this sandbox and without those that are undone. One
 * that no longer fits it, or a boundary, is left out and reported. NULL when out of memory. */
json_t *standing_apply(const struct lease *lease, json_t *policy);

/* A new reference: `policy` itself if there are no approvals for this sandbox, or else a copy without them.
 */
json_t *standing_remove(const struct lease *lease, json_t *policy);

size_t standing_count(const struct server *server);
