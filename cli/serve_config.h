/* The shared proxy's configuration file. Relative paths start at its folder. */
#pragma once

#include "common/buffer.h"
#include "conf/schema.h"

struct serve_limits {
	const struct conf_node *node;
	int64_t connections, requests, requests_per_second, names_per_minute, sandboxes_per_user;
	struct slice buffered_bytes;
};

struct serve_groups {
	const struct conf_node *node;
	struct conf_list admins, reviewers, users; /* of struct slice */
};

struct serve_gateway {
	const struct conf_node *node;
	struct slice url, user, password_file, ca;
	struct conf_list except; /* of struct slice */
};

struct serve_client {
	const struct conf_node *node;
	struct slice password_file, policy;
	struct conf_list providers; /* of struct slice */
};

struct serve_explicit {
	const struct conf_node *node;
	struct slice listen;
	struct conf_map clients; /* of struct serve_client */
};

struct serve_grant {
	const struct conf_node *node;
	struct conf_list users, groups, hosts, programs; /* of struct slice */
	struct slice file, profile, variable;
	struct conf_map files; /* of struct slice */
};

struct serve_workload {
	const struct conf_node *node;
	struct slice policy, identity;
	struct conf_list presets, providers; /* of struct slice */
	struct conf_map labels;              /* of struct slice */
	int64_t sandboxes;
	bool ask;
};

struct serve_remote {
	const struct conf_node *node;
	struct slice listen, certificate, key, client_ca;
	struct conf_map workloads; /* of struct serve_workload */
};

struct serve_review_keys {
	const struct conf_node *node;
	struct slice listen, instance;
};

enum serve_sentinel_mode { SERVE_SENTINEL_BEST_EFFORT = 1, SERVE_SENTINEL_REQUIRED };

struct serve_sentinel {
	const struct conf_node *node;
	enum serve_sentinel_mode mode;
	bool quarantine;
};

struct serve_config {
	const struct conf_node *node;
	struct slice socket, log, log_rotate_size, log_keep_size, upstream_ca, ceiling, boundary, key_file,
		metrics, drain, canary;
	int64_t workers;
	struct conf_list notices; /* of struct notice_target */
	struct serve_groups groups;
	struct serve_limits limits;
	struct serve_sentinel sentinel;
	struct serve_review_keys review;
	struct serve_gateway upstream_proxy;
	struct serve_explicit explicit_proxy;
	struct serve_remote remote;
	struct conf_map credentials; /* of struct serve_grant */

	struct arena arena;
	const char *path, *folder;
	uint64_t rotate_size, keep_size;
};

/* Free it even after a failure. */
MUST_CHECK bool serve_config_load(struct serve_config *config, const char *path, struct error *err);
void serve_config_free(struct serve_config *config);

/* The absolute form of a path in the file; NULL if it is omitted. */
const char *serve_config_path(struct serve_config *config, struct slice path);

/* NULL for the default log, and for standard output. */
const char *serve_config_log_path(struct serve_config *config);

/* Where the key is, or will be made. NULL on failure. */
const char *serve_config_key_path(struct serve_config *config, struct error *err);

/* Listens on `address`, the value of `key`. With a NULL `listener`, it only checks the address. */
MUST_CHECK bool serve_config_listen(const struct conf_node *mapping, const char *key, struct slice address,
				    int *listener, struct error *err);

/* Adds the first line of a file to *password. */
MUST_CHECK bool serve_config_password(struct serve_config *config, struct slice file, struct buffer *password,
				      struct error *err);

/* Says which of the keys that only a restart can change differ. */
void serve_config_report_unchangeable(const struct serve_config *running, const struct serve_config *now);

/* Reads the files that it names, for server_config's `settings`. Of the credentials it gives only who may
 * use them. */
json_t *serve_config_settings(struct serve_config *config, struct error *err);
