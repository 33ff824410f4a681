/* An entry as a reviewer reads it. */
#include "common/text.h"
#include "conf/emit.h"
#include "inspect/http_message.h"
#include "policy/draft.h"
#include "policy/model.h"

#include <openssl/sha.h>
#include <time.h>

enum { LONGEST_SUMMARY = 300, LONGEST_KEY = 60 };

static bool is_unread(const json_t *endpoint)
{
	return !json_object_get(endpoint, "protocol");
}

bool draft_is_whole_host(const json_t *entry)
{
	return is_unread(draft_endpoint(entry));
}

static bool reads_bodies(const json_t *endpoint)
{
	return http_list_has(SLICE("mcp,json-rpc,graphql"),
			     slice_of_string(json_text_at(endpoint, "protocol")));
}

static json_t *rule_in(const json_t *item)
{
	return json_object_get(item, json_object_get(item, "ask") ? "ask" : "allow");
}

static void add_words(struct buffer *out, const json_t *rule)
{
	static const char *const keys[] = { "method", "operation_type", "path", "query", "tool", "fields" };
	const char *separator = buffer_len(out) ? ", " : "";
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		const json_t *value = json_object_get(rule, keys[i]);
		if (!value)
			continue;
		buffer_printf(out, "%s%s", separator, json_text_at(rule, keys[i]));
		if (!json_is_string(value))
			conf_emit_flow(out, value, false);
		separator = " ";
	}
}

json_t *draft_summary(const json_t *entry)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(CONF_MAX_TEXT);
	JSON_EACH (endpoint, json_object_get(entry, "endpoints")) {
		const char *access = json_text_at(endpoint, "access");
		if (!json_object_get(endpoint, "rules"))
			buffer_printf(&text, "%s%s access", buffer_len(&text) ? ", " : "",
				      *access ? access : "full");
		JSON_EACH (item, json_object_get(endpoint, "rules"))
			add_words(&text, rule_in(item));
		if (reads_bodies(endpoint) && json_object_get(endpoint, "path"))
			buffer_printf(&text, " at %s", json_text_at(endpoint, "path"));
	}
	if (buffer_len(&text) > LONGEST_SUMMARY) {
		buffer_truncate(&text, LONGEST_SUMMARY);
		buffer_add_string(&text, "...");
	}
	return json_printable(buffer_slice(&text));
}

enum risk {
	RISK_CREDENTIAL,
	RISK_PRIVATE,
	RISK_UNREAD,
	RISK_WRITE,
	RISK_PROTOCOL,
	RISK_HOSTS,
	RISK_WILDCARD,
	RISK_SLASH,
	RISK_PORT,
	RISK_INTERPRETER,
	RISK_PROGRAMS,
	RISK_COUNT
};

static const char *const risk_words[RISK_COUNT][2] = {
	{ "credential", "A credential is bound to this host, so the program could act as you in new ways." },
	{ "private_address", "The host is, or may lead to, an address of a private network." },
	{ "whole_host", "It opens the whole host and port, with no rule for what is sent." },
	{ "write", "It can send data or change something." },
	{ "protocol", "Only the workload says that the server speaks this protocol. To any other, this is a "
		      "POST of any JSON." },
	{ "wildcard_host", "It opens every name under a domain." },
	{ "wildcard", "A wildcard admits more than what was seen." },
	{ "encoded_slash", "A server may read %2F as a slash, where deny rules do not." },
	{ "sensitive_port", "The port is a database's, a queue's or a temporary one." },
	{ "interpreter", "The program is an interpreter, so any script that it runs gets this rule." },
	{ "other_programs",
	  "More than one program gets this rule: all that the path matches, and all that they start." },
};

static bool has_wildcard(const char *glob)
{
	for (; *glob; glob++)
		if (*glob == '\\' && glob[1])
			glob++;
		else if (strncmp(glob, "[*]", 3) == 0)
			glob += 2;
		else if (strchr("*?[{", *glob))
			return true;
	return false;
}

static bool is_among(const char *list, const char *word)
{
	return http_list_has(slice_of_string(list), slice_of_string(word));
}

static bool only_reads(const json_t *rule)
{
	if (json_object_get(rule, "operation_type"))
		return is_among("query,subscription", json_text_at(rule, "operation_type"));
	return is_among("GET,HEAD,OPTIONS,initialize,notifications/initialized,ping,tools/list,prompts/"
			"list,resources/list",
			json_text_at(rule, "method"));
}

static void weigh_rule(const json_t *rule, bool *risks)
{
	const json_t *fields = json_object_get(rule, "fields"), *tool = json_object_get(rule, "tool");
	risks[RISK_WRITE] |= !only_reads(rule);
	risks[RISK_WILDCARD] |= has_wildcard(json_text_at(rule, "path")) ||
				has_wildcard(json_text_at(rule, "method")) ||
				has_wildcard(json_text_at(rule, "tool")) ||
				(json_says(rule, "method", "tools/call") && !json_is_string(tool)) ||
				(json_object_get(rule, "operation_type") && !json_array_size(fields));
	JSON_EACH (field, fields)
		risks[RISK_WILDCARD] |= !json_is_string(field) || has_wildcard(json_string_value(field));
}

static void weigh_endpoint(const json_t *endpoint, bool *risks)
{
	bool has_access = json_object_get(endpoint, "access");
	risks[RISK_PRIVATE] |= !json_is_true(json_object_get(endpoint, "public_only"));
	risks[RISK_UNREAD] |= is_unread(endpoint);
	risks[RISK_HOSTS] |= has_wildcard(json_text_at(endpoint, "host"));
	risks[RISK_SLASH] |= json_is_true(json_object_get(endpoint, "allow_encoded_slash"));
	risks[RISK_WILDCARD] |= has_access;
	risks[RISK_WRITE] |= has_access && !json_says(endpoint, "access", "read-only");
	JSON_EACH (item, json_object_get(endpoint, "rules"))
		weigh_rule(rule_in(item), risks);
}

static void weigh_binary(const json_t *binary, bool *risks)
{
	const char *path = json_text_at(binary, "path"), *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	risks[RISK_PROGRAMS] |= (strchr(path, '*') && has_wildcard(path)) ||
				!json_is_false(json_object_get(binary, "inherit"));
	risks[RISK_INTERPRETER] |= http_list_has(SLICE("python,pypy,node,nodejs,bun,deno,ruby,perl,php,lua,"
						       "luajit,java,dotnet,sh,bash,dash,zsh,busybox,pwsh"),
						 slice_of(name, strcspn(name, "0123456789.-")));
}

static bool is_sensitive_port(json_int_t port)
{
	return port > 49152 || port == 3306 || port == 5432 || port == 5672 || port == 6379 || port == 9200 ||
	       port == 11211 || port == 27017;
}

json_t *draft_risks(const json_t *entry, bool is_listed,
		    bool (*has_credential)(const void *, struct slice, uint16_t), const void *context)
{
	bool risks[RISK_COUNT] = { false };
	JSON_EACH (endpoint, json_object_get(entry, "endpoints")) {
		json_t *listed = json_object_get(endpoint, "ports");
		json_auto_t *ports = json_array_size(listed)
					     ? json_incref(listed)
					     : json_pack("[O]", json_object_get(endpoint, "port"));
		weigh_endpoint(endpoint, risks);
		risks[RISK_PROTOCOL] |= !is_listed && reads_bodies(endpoint);
		JSON_EACH (port, ports) {
			risks[RISK_PORT] |= is_sensitive_port(json_integer_value(port));
			risks[RISK_CREDENTIAL] |=
				has_credential(context, slice_of_string(json_text_at(endpoint, "host")),
					       (uint16_t)json_integer_value(port));
		}
	}
	JSON_EACH (binary, json_object_get(entry, "binaries"))
		weigh_binary(binary, risks);
	json_auto_t *list = json_array();
	for (size_t i = 0; i < RISK_COUNT; i++)
		if (risks[i] && json_array_append_new(list, json_pack("{ss ss}", "code", risk_words[i][0],
								      "text", risk_words[i][1])))
			return NULL;
	return MOVE(list);
}

const char *draft_id(const json_t *value, const char *context, char id[DRAFT_ID_SIZE])
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(4 * CONF_MAX_TEXT);
	uint8_t digest[SHA256_SIZE];
	conf_emit_flow(&text, value, true);
	buffer_add_string(&text, context);
	*id = 0;
	if (!value || text.failed || !SHA256(buffer_slice(&text).at, buffer_len(&text), digest))
		return id;
	buffer_clear(&text);
	text_add_hex(&text, slice_of(digest, DRAFT_ID_SIZE / 2));
	return slice_to_string(buffer_slice(&text), id, DRAFT_ID_SIZE) ? id : "";
}

json_t *draft_named(const json_t *entry, const char *id, json_int_t expires)
{
	char key[LONGEST_KEY + DRAFT_ID_SIZE + 1], when[32];
	snprintf(key, sizeof key, "%.*s_%.*s", LONGEST_KEY, json_text_at(draft_endpoint(entry), "host"),
		 DRAFT_ID_SIZE - 1, id);
	for (char *c = key; *c; c++)
		*c = ascii_is_alphanumeric((uint8_t)*c) ? *c : '_';
	json_auto_t *copy = json_deep_copy(entry);
	struct tm parts;
	if (expires && (!gmtime_r(&(time_t){ expires }, &parts) ||
			!strftime(when, sizeof when, POLICY_TIME_FORMAT, &parts) ||
			json_object_set_new(copy, "expires", json_string(when)) != 0))
		return NULL;
	return json_pack("{sO}", key, copy);
}

void draft_write_policy(struct buffer *out, const json_t *entries)
{
	json_auto_t *document = json_pack("{si sO}", "version", 1, "network_policies", entries);
	conf_emit_block(out, document, CONF_USUAL_LAYOUT);
	out->failed |= !document;
}

static json_t *entry_as_written(const struct policy_entry *entry)
{
	const struct policy_endpoint *first = entry->endpoints.items;
	if (entry->source->kind == SOURCE_ALLOW)
		return json_pack("{s[{so sI}] s[{ss}]}", "endpoints", "host", json_printable(first->host),
				 "port", (json_int_t)first->port, "binaries", "path", "/**");
	json_auto_t *whole = conf_to_json(entry->node);
	return json_pack("{sO* sO* sO*}", "endpoints", json_object_get(whole, "endpoints"), "binaries",
			 json_object_get(whole, "binaries"), "expires", json_object_get(whole, "expires"));
}

json_t *draft_entries_of(const struct policy *policy)
{
	json_auto_t *entries = json_object();
	for (const struct policy_source *source = policy->sources; source; source = source->next)
		CONF_EACH (const struct policy_entry, entry, source->document.network_policies) {
			if (!entry->endpoints.count)
				continue;
			json_auto_t *key = json_printable(entry->name);
			if (key && json_object_get(entries, json_string_value(key))) {
				json_auto_t *taken = MOVE(key);
				key = json_sprintf("%s_%zu", json_string_value(taken),
						   json_object_size(entries));
			}
			if (json_object_set_new(entries, json_string_value(key), entry_as_written(entry)) !=
			    0)
				return NULL;
		}
	return MOVE(entries);
}
