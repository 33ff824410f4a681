/* The launcher's side of a policy: its sources, gathered, checked and handed on.
 *
 * Each source must be unambiguous by itself. Between sources, allow rules add up and the stricter setting
 * holds: inspection over `tls: skip`, `enforce` over `audit`, and every deny rule, `allowed_ips` and
 * credential setting stays in force. A cause reads "SOURCE:LINE:COLUMN: text". */
#pragma once

#include "policy/policy.h"

struct policy_bundle;

/* NULL when out of memory. An empty bundle denies everything. */
struct policy_bundle *policy_bundle_new(void);
void policy_bundle_free(struct policy_bundle *bundle);
DEFINE_CLEANUP(struct policy_bundle *, policy_bundle_free)

/* These copy what they are given, in any order. After a failure the bundle can only be freed. */
MUST_CHECK bool policy_bundle_add_file(struct policy_bundle *bundle, const char *path, struct error *err);
MUST_CHECK bool policy_bundle_add_text(struct policy_bundle *bundle, const char *name, struct slice text,
				       struct error *err);
MUST_CHECK bool policy_bundle_add_preset(struct policy_bundle *bundle, const char *name, struct slice text,
					 struct error *err);
/* `profile` is a YAML or JSON mapping of which only `endpoints` and `binaries` are read. They become the
 * entry _provider_NAME. */
MUST_CHECK bool policy_bundle_add_provider(struct policy_bundle *bundle, const char *name,
					   struct slice profile, struct error *err);
/* Every source of a policy_bundle_export, but none of its links. */
MUST_CHECK bool policy_bundle_add_export(struct policy_bundle *bundle, const json_t *exported,
					 struct error *err);
/* HOST, HOST:PORT or [IPV6]:PORT, for any program. The port defaults to 443. */
MUST_CHECK bool policy_bundle_add_allow(struct policy_bundle *bundle, const char *host_port,
					struct error *err);

/* For a workload with a root of its own: `follow` takes the place of realpath, and fills PATH_MAX bytes. */
typedef bool policy_link_follower(int root, const char *path, char *real);
void policy_bundle_set_root(struct policy_bundle *bundle, policy_link_follower *follow, int root);

/* Call it once, after the last addition and before anything below. With `resolve_symlinks`, a binary's
 * glob-free path also stands for the file that it leads to now. */
MUST_CHECK bool policy_bundle_finish(struct policy_bundle *bundle, bool resolve_symlinks, struct error *err);

/* Adds to the links of a finished bundle's export those of another policy's programs. A path that it has
 * seen before is not followed again, as the workload may have changed it since. */
MUST_CHECK bool policy_bundle_follow_links_of(struct policy_bundle *bundle, const json_t *exported,
					      struct error *err);

/* What follows is borrowed from the bundle. */

struct policy_strings {
	const char **items;
	size_t count;
};

/* The list borrows the string. False when the arena runs out. */
MUST_CHECK bool policy_strings_add(struct policy_strings *list, const char *string, struct arena *arena);

/* What the sources ask of the sandbox. */
struct policy_sandbox {
	bool has_filesystem_policy;
	bool include_workdir; /* after its default */
	struct policy_strings read_only, read_write;
	bool landlock_required;
	const char *run_as_user, *run_as_group; /* NULL, "sandbox", or a number from 1 to 4294967294 */
	bool has_network_entries;
	struct policy_strings
		binaries; /* the paths and globs that name some programs, and where the paths lead */
	struct policy_strings providers; /* those that a `credential_binding` names */
};

const struct policy_sandbox *policy_bundle_sandbox(const struct policy_bundle *bundle);

/* Only what `filesystem_policy`, `landlock` and `process` ask. False when out of memory. */
MUST_CHECK bool policy_read_sections(const struct policy *policy, struct arena *arena,
				     struct policy_sandbox *sandbox);

/* Each reads "SOURCE:LINE:COLUMN: warning: text", and may hold bytes that need escaping. */
struct policy_strings policy_bundle_warnings(const struct policy_bundle *bundle);

const struct policy *policy_bundle_policy(const struct policy_bundle *bundle);

/* A new value for policy_import. NULL when out of memory. */
json_t *policy_bundle_export(const struct policy_bundle *bundle);
