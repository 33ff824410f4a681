/* A provider profile: which credentials a service takes, how they are renewed and where they go.
 * Members are named after its keys. Lists hold slices unless they say otherwise. */
#pragma once

#include "conf/schema.h"

enum profile_strategy {
	PROFILE_STATIC = 1,
	PROFILE_EXTERNAL,
	PROFILE_REFRESH_TOKEN,
	PROFILE_CLIENT_CREDENTIALS,
	PROFILE_SERVICE_ACCOUNT,
	PROFILE_ASSUME_ROLE,
};

struct profile_material {
	const struct conf_node *node;
	struct slice name, description;
	bool required, secret;
};

struct profile_output {
	const struct conf_node *node;
	struct slice output, credential;
};

struct profile_refresh {
	const struct conf_node *node;
	enum profile_strategy strategy;
	struct slice token_url;
	struct conf_list scopes;
	int64_t refresh_before_seconds, max_lifetime_seconds; /* after their defaults */
	struct slice refresh_before, max_lifetime;
	struct conf_list material;           /* of struct profile_material */
	struct conf_list additional_outputs; /* of struct profile_output */
};

struct profile_credential {
	const struct conf_node *node;
	struct slice name, description;
	struct conf_list env_vars;
	bool required, stable_placeholder;
	struct slice auth_style, header_name, query_param, path_template;
	struct conf_list form_fields;
	struct slice placeholder_prefix;
	struct profile_refresh refresh;
	const struct conf_node *token_grant;
};

struct profile_discovery {
	const struct conf_node *node;
	struct conf_list credentials;
};

struct profile {
	const struct conf_node *node;
	struct slice id, display_name, description, category;
	bool inference_capable;
	const struct conf_node *annotations, *resource_version, *endpoints, *binaries;
	struct conf_list credentials; /* of struct profile_credential */
	struct profile_discovery discovery;
	struct conf_list token_urls;
	struct conf_map environment; /* of slices */
	struct slice text;           /* the whole document */
};

/* The field of a credential that has no profile. */
#define PROFILE_PLAIN_FIELD "value"

/* A profile lives in the arena. These give NULL on failure. */

/* A file if profile_names_file, else the id of a shipped profile. */
const struct profile *profile_load(const char *name, struct arena *arena, struct error *err);
bool profile_names_file(const char *name);

/* That of an entry of the store: shipped, saved with it, or else one with just PROFILE_PLAIN_FIELD. */
const struct profile *profile_of_entry(const json_t *entry, struct arena *arena, struct error *err);

static inline bool profile_mints(const struct profile_credential *credential)
{
	return credential->refresh.strategy > PROFILE_EXTERNAL;
}

/* Whether a credential or some material has this name. */
bool profile_has_field(const struct profile *profile, const char *field);

/* A number of seconds, or a number with s, m, h or d. */
MUST_CHECK bool profile_parse_duration(struct slice text, int64_t *seconds);
