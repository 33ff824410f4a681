#include "audit/entry.h"

#include <time.h>

static const struct slice names[AUDIT_KEYS] = {
	[AUDIT_TIME] = SLICE_INIT("time"),
	[AUDIT_ID] = SLICE_INIT("id"),
	[AUDIT_DECISION] = SLICE_INIT("decision"),
	[AUDIT_LAYER] = SLICE_INIT("layer"),
	[AUDIT_PHASE] = SLICE_INIT("phase"),
	[AUDIT_SANDBOX] = SLICE_INIT("sandbox"),
	[AUDIT_LABELS] = SLICE_INIT("labels"),
	[AUDIT_REVISION] = SLICE_INIT("revision"),
	[AUDIT_BINARY] = SLICE_INIT("binary"),
	[AUDIT_SHA256] = SLICE_INIT("sha256"),
	[AUDIT_SCRIPT] = SLICE_INIT("script"),
	[AUDIT_PID] = SLICE_INIT("pid"),
	[AUDIT_LINEAGE] = SLICE_INIT("lineage"),
	[AUDIT_HOST] = SLICE_INIT("host"),
	[AUDIT_PORT] = SLICE_INIT("port"),
	[AUDIT_ADDRESS] = SLICE_INIT("address"),
	[AUDIT_METHOD] = SLICE_INIT("method"),
	[AUDIT_PATH] = SLICE_INIT("path"),
	[AUDIT_RPC_METHOD] = SLICE_INIT("rpc_method"),
	[AUDIT_TOOL] = SLICE_INIT("tool"),
	[AUDIT_OPERATION_TYPE] = SLICE_INIT("operation_type"),
	[AUDIT_OPERATION_NAME] = SLICE_INIT("operation_name"),
	[AUDIT_POLICY] = SLICE_INIT("policy"),
	[AUDIT_CODE] = SLICE_INIT("code"),
	[AUDIT_REASON] = SLICE_INIT("reason"),
	[AUDIT_ERROR] = SLICE_INIT("error"),
	[AUDIT_CREDENTIALS] = SLICE_INIT("credentials"),
	[AUDIT_FINDING] = SLICE_INIT("finding"),
	[AUDIT_STATUS] = SLICE_INIT("status"),
	[AUDIT_BYTES_SENT] = SLICE_INIT("bytes_sent"),
	[AUDIT_BYTES_RECEIVED] = SLICE_INIT("bytes_received"),
	[AUDIT_DURATION_MS] = SLICE_INIT("duration_ms"),
	[AUDIT_VERSION] = SLICE_INIT("v"),
	[AUDIT_CHAIN] = SLICE_INIT("chain"),
};

/* Names are too short to pay for a call to memcmp. */
static size_t find_key(struct slice name, size_t first)
{
	for (size_t key = first; key < AUDIT_KEYS; key++) {
		if (names[key].len != name.len)
			continue;
		size_t len = 0;
		while (len < name.len && names[key].at[len] == name.at[len])
			len++;
		if (len == name.len)
			return key;
	}
	return AUDIT_KEYS;
}

enum audit_key audit_key_named(struct slice name)
{
	return find_key(name, 0);
}

struct parse {
	struct audit_entry *entry;
	size_t next_key;
};

static void on_member(void *context, struct slice name, struct json_view value)
{
	struct parse *parse = context;
	size_t key = find_key(name, parse->next_key);
	if (key == AUDIT_KEYS)
		key = find_key(name, 0);
	if (key == AUDIT_KEYS)
		return;
	parse->entry->values[key] = value;
	parse->next_key = key + 1;
}

bool audit_entry_parse(struct audit_entry *entry, struct slice line)
{
	audit_entry_free(entry);
	*entry = (struct audit_entry){ .arena = arena_with_limit(SIZE_MAX) };
	struct error err;
	return json_view_parse_members(line, &entry->root, on_member, &(struct parse){ entry, 0 }, &err) &&
	       json_view_kind(entry->values[AUDIT_DECISION]) == JSON_VIEW_STRING;
}

void audit_entry_free(struct audit_entry *entry)
{
	arena_free(&entry->arena);
}

/* Without memory, a string stays as it was written. */
struct slice audit_entry_decode(struct audit_entry *entry, struct json_view value)
{
	struct slice text;
	if (!json_view_is_set(value))
		return SLICE_EMPTY;
	return json_view_text(value, &entry->arena, &text) ? text : value.raw;
}

struct slice audit_entry_text(struct audit_entry *entry, enum audit_key key)
{
	return audit_entry_decode(entry, entry->values[key]);
}

uint64_t audit_entry_number(const struct audit_entry *entry, enum audit_key key)
{
	uint64_t number;
	return slice_to_uint(entry->values[key].raw, INT64_MAX, &number) ? number : 0;
}

uint64_t audit_entry_time_us(struct audit_entry *entry)
{
	uint64_t time_us;
	return audit_time_parse(audit_entry_text(entry, AUDIT_TIME), &time_us) ? time_us : 0;
}

uint64_t audit_entry_duration_us(const struct audit_entry *entry)
{
	char text[32];
	double ms = slice_to_string(entry->values[AUDIT_DURATION_MS].raw, text, sizeof text)
			    ? strtod(text, NULL)
			    : 0;
	return ms > 0 && ms < 1e15 ? (uint64_t)(ms * 1e3 + 1e-3) : 0;
}

struct slice audit_entry_file_name(struct audit_entry *entry, enum audit_key key)
{
	struct slice path = audit_entry_text(entry, key);
	const uint8_t *slash = memrchr(path.at, '/', path.len);
	return slash ? slice_after(path, (size_t)(slash - path.at) + 1) : path;
}

static const char *take_fraction(const char *text, uint64_t *microseconds)
{
	for (uint64_t worth = 100000; *text >= '0' && *text <= '9'; worth /= 10)
		*microseconds += worth * (uint64_t)(*text++ - '0');
	return text;
}

bool audit_time_parse(struct slice text, uint64_t *time_us)
{
	char string[64];
	struct tm parts = { .tm_isdst = -1 };
	uint64_t fraction = 0;
	const char *rest =
		slice_to_string(text, string, sizeof string) ? strptime(string, "%F", &parts) : NULL;
	if (rest && (*rest == 'T' || *rest == ' '))
		rest = strptime(rest + 1, "%R", &parts);
	if (rest && *rest == ':')
		rest = strptime(rest + 1, "%S", &parts);
	if (rest && *rest == '.')
		rest = take_fraction(rest + 1, &fraction);
	bool has_zone = rest && *rest;
	if (has_zone)
		rest = strptime(rest, "%z", &parts);
	if (!rest || *rest)
		return false;
	long offset = parts.tm_gmtoff;
	int day = parts.tm_mday;
	time_t seconds = has_zone ? timegm(&parts) - offset : mktime(&parts);
	*time_us = (uint64_t)seconds * 1000000 + fraction;
	return seconds >= 0 && parts.tm_mday == day;
}
