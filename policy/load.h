/* How sources become a policy: each is read, checked and compiled, and then they are joined. */
#pragma once

#include "policy/model.h"

/* NULL when out of memory. */
struct policy *policy_new(void);

/* Copies the name and the text. */
MUST_CHECK bool policy_add_source(struct policy *policy, enum source_kind kind, struct slice name,
				  struct slice text, struct error *err);

/* Checks the sources against each other and builds what decisions need. */
MUST_CHECK bool policy_finish(struct policy *policy, struct error *err);

/* Bytes as an export has them. */
json_t *export_bytes(struct slice bytes);

/* The steps */

struct loading {
	struct policy *policy;
	struct arena *arena;
	struct error *err;
};

PRINTF(3) void load_warn(struct loading *l, const struct conf_node *where, const char *format, ...);

/* Refuses a glob that is too large, and warns of one that is malformed. */
MUST_CHECK bool load_check_glob(struct loading *l, const struct conf_node *where, struct slice glob,
				enum glob_syntax syntax);

MUST_CHECK bool load_sandbox_sections(struct loading *l, const struct policy_document *document);
MUST_CHECK bool load_middlewares(struct loading *l, struct policy_document *document);
MUST_CHECK bool load_endpoint(struct loading *l, struct policy_endpoint *endpoint);
MUST_CHECK bool load_check_rules(struct loading *l, struct policy_endpoint *endpoint);
MUST_CHECK bool load_index_rules(struct loading *l, struct policy_endpoint *endpoint);
MUST_CHECK bool load_check_ambiguity(struct loading *l);

/* A bit for each enum graphql_type that the text stands for: one, all for `*`, or none. */
unsigned load_operation_types(struct slice text);
