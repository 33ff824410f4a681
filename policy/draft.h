/* The narrowest entry of a policy that would admit what was denied. An entry is a JSON object in the shape of
 * the language. All its texts are printable, and the workload's own never act as globs. */
#pragma once

#include "conf/json.h"
#include "policy/policy.h"

/* A longer body is not read for its tool or operation. */
#define DRAFT_MAX_BODY (64 * KIB)

enum { DRAFT_ID_SIZE = 13 };

/* What a program wanted. */
struct need {
	const struct program *program;
	struct slice host; /* as the policy's connection has it */
	uint16_t port;
	bool is_internal; /* the host leads to a private address */

	const struct http_message *request; /* with its target as sent; NULL for bytes that are not HTTP */
	struct slice body;                  /* empty unless it is whole */
	const struct policy_request *judged;
};

/* Whether one more allow rule could lift a denial with this code. */
bool draft_could_lift(const char *code);

/* Whether the body of a request that no endpoint has read could tell more than its head. */
bool draft_wants_body(const struct http_message *request, const struct policy_request *judged);

/* NULL if no rule should admit it. *arguments becomes those of its first tool call, if it has one. */
json_t *draft_entry(const struct need *need, struct arena *arena, struct slice *arguments);

/* The entry that an agent proposes, if it sets nothing that an agent may not. */
json_t *draft_from_proposal(const json_t *rule, struct error *err);

/* Whether it names a host and port with no rules at all. */
bool draft_is_whole_host(const json_t *entry);

/* Its rules in a few words, such as "GET /a, POST /b". */
json_t *draft_summary(const json_t *entry);

/* [{"code", "text"}]. `is_listed`: its protocol is that of an endpoint in the policy. `has_credential` is
 * asked of each host and port. */
json_t *draft_risks(const json_t *entry, bool is_listed,
		    bool (*has_credential)(const void *, struct slice, uint16_t), const void *context);

/* The start of a hash of `value` and `context`. Returns `id`, which is empty on failure. */
const char *draft_id(const json_t *value, const char *context, char id[DRAFT_ID_SIZE]);

/* {KEY: the entry}, under a key made of its host and `id`. `expires` is a time, or 0. */
json_t *draft_named(const json_t *entry, const char *id, json_int_t expires);

/* A whole policy that has only these named entries. */
void draft_write_policy(struct buffer *out, const json_t *entries);

/* The entries of all the sources of a policy, named. */
json_t *draft_entries_of(const struct policy *policy);

static inline json_t *draft_endpoint(const json_t *entry)
{
	return json_array_get(json_object_get(entry, "endpoints"), 0);
}

static inline const char *draft_binary(const json_t *entry)
{
	return json_text_at(json_array_get(json_object_get(entry, "binaries"), 0), "path");
}
