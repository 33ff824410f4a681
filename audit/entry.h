/* A record read back from a log. It points into its line. Whatever it holds may be the workload's text. */
#pragma once

#include "inspect/json_view.h"

/* In the order in which they are written. */
enum audit_key {
	AUDIT_TIME,
	AUDIT_ID,
	AUDIT_DECISION,
	AUDIT_LAYER,
	AUDIT_PHASE,
	AUDIT_SANDBOX,
	AUDIT_LABELS,
	AUDIT_REVISION,
	AUDIT_BINARY,
	AUDIT_SHA256,
	AUDIT_SCRIPT,
	AUDIT_PID,
	AUDIT_LINEAGE,
	AUDIT_HOST,
	AUDIT_PORT,
	AUDIT_ADDRESS,
	AUDIT_METHOD,
	AUDIT_PATH,
	AUDIT_RPC_METHOD,
	AUDIT_TOOL,
	AUDIT_OPERATION_TYPE,
	AUDIT_OPERATION_NAME,
	AUDIT_POLICY,
	AUDIT_CODE,
	AUDIT_REASON,
	AUDIT_ERROR,
	AUDIT_CREDENTIALS,
	AUDIT_FINDING,
	AUDIT_STATUS,
	AUDIT_BYTES_SENT,
	AUDIT_BYTES_RECEIVED,
	AUDIT_DURATION_MS,
	AUDIT_VERSION,
	AUDIT_CHAIN,
	AUDIT_KEYS,
};

/* Zeroed at first; it can be used for one line after another. */
struct audit_entry {
	struct json_view root, values[AUDIT_KEYS];
	struct arena arena;
};

/* False unless the line is a JSON object with a decision. */
MUST_CHECK bool audit_entry_parse(struct audit_entry *entry, struct slice line);
void audit_entry_free(struct audit_entry *entry);

/* AUDIT_KEYS for a name that is none of them. */
enum audit_key audit_key_named(struct slice name);

static inline bool audit_entry_has(const struct audit_entry *entry, enum audit_key key)
{
	return json_view_is_set(entry->values[key]);
}

/* For Postern's own words, which need no escapes. */
static inline bool audit_entry_is(const struct audit_entry *entry, enum audit_key key, const char *word)
{
	struct slice raw = entry->values[key].raw;
	size_t len = strlen(word);
	return raw.len == len + 2 && raw.at[0] == '"' && memcmp(raw.at + 1, word, len) == 0;
}

/* What is absent is empty, or 0. Texts last until the next line is parsed. */
struct slice audit_entry_decode(struct audit_entry *entry, struct json_view value);
struct slice audit_entry_text(struct audit_entry *entry, enum audit_key key);
uint64_t audit_entry_number(const struct audit_entry *entry, enum audit_key key);
uint64_t audit_entry_time_us(struct audit_entry *entry);
uint64_t audit_entry_duration_us(const struct audit_entry *entry);

/* The last part of the path at `key`. */
struct slice audit_entry_file_name(struct audit_entry *entry, enum audit_key key);

/* RFC 3339, or less of it: a date, or a time without seconds. Without a zone it is local. */
MUST_CHECK bool audit_time_parse(struct slice text, uint64_t *time_us);
