/* From a need to an entry. */
#include "policy/draft.h"

#include "common/text.h"
#include "inspect/json_body.h"
#include "inspect/websocket.h"
#include "policy/load.h"
#include "policy/scope.h"

enum { MOST_RULES = 64, MOST_FIELDS = 64, LONGEST_HOST = 253, LONGEST_NAME = 256, LONGEST_ENTRY = 16384 };

bool draft_could_lift(const char *code)
{
	static const char *const codes[] = { "host_not_allowed", "port_not_allowed",  "binary_not_allowed",
					     "no_matching_rule", "no_matching_route", "encoded_slash",
					     "address_internal" };
	for (size_t i = 0; code && i < COUNT_OF(codes); i++)
		if (strcmp(code, codes[i]) == 0)
			return true;
	return false;
}

static bool is_made_of(struct slice text, const char *punctuation, size_t longest)
{
	for (size_t i = 0; i < text.len; i++)
		if (!ascii_is_alphanumeric(text.at[i]) &&
		    !slice_has_byte(slice_of_string(punctuation), text.at[i]))
			return false;
	return text.len && text.len <= longest;
}

/* A glob that matches only `text`. NULL if that could not be shown as it is. */
static json_t *literal(struct slice text)
{
	AUTO(buffer_free) struct buffer glob = buffer_with_limit(GLOB_MAX_LENGTH);
	text_add_printable(&glob, text);
	if (!text.len || !slice_equal(buffer_slice(&glob), text))
		return NULL;
	buffer_clear(&glob);
	for (size_t i = 0; i < text.len; i++) {
		if (slice_has_byte(SLICE("*?[]{}\\"), text.at[i]))
			buffer_add_byte(&glob, '\\');
		buffer_add_byte(&glob, text.at[i]);
	}
	return json_string(buffer_string(&glob));
}

/* A program that is not trusted has only what a trusted ancestor hands down. */
static json_t *draft_binaries(const struct program *program)
{
	if (program->identity == PROGRAM_ANONYMOUS)
		return json_pack("[{ss}]", "path", "/**");
	for (size_t i = 0; i < program->image_count; i++) {
		struct slice path = program->images[i].path;
		if (program->images[i].trust != IMAGE_TRUSTED)
			continue;
		/* A binary's path is a glob only if it holds a star. */
		json_auto_t *glob = literal(path);
		if (!glob)
			return NULL;
		return json_pack("[{so so*}]", "path",
				 slice_has_byte(path, '*') ? MOVE(glob) : json_printable(path), "inherit",
				 i ? NULL : json_false());
	}
	return NULL;
}

/* Two or more digits, 16 or more hexadecimal ones, or a UUID. */
static bool is_id(struct slice segment)
{
	size_t digits = 0, hex = 0;
	bool has_dashes = segment.len == 36;
	for (size_t i = 0; i < segment.len; i++) {
		digits += segment.at[i] >= '0' && segment.at[i] <= '9';
		hex += ascii_hex_value(segment.at[i]) >= 0;
		has_dashes &= (segment.at[i] == '-') == (i == 8 || i == 13 || i == 18 || i == 23);
	}
	return (digits >= 2 && digits == segment.len) || (hex >= 16 && hex == segment.len) ||
	       (has_dashes && hex == 32);
}

/* The star is the only glob character of a canonical path. In brackets it is plain in a route too. */
static json_t *path_glob(struct slice path, bool generalises)
{
	AUTO(buffer_free) struct buffer glob = buffer_with_limit(GLOB_MAX_LENGTH);
	for (bool more = true; more;) {
		struct slice segment;
		more = slice_cut(&path, '/', &segment);
		if (generalises && is_id(segment))
			buffer_add_byte(&glob, '*');
		else
			for (size_t i = 0; i < segment.len; i++)
				buffer_add(&glob,
					   segment.at[i] == '*' ? SLICE("[*]") : slice_of(segment.at + i, 1));
		buffer_add_string(&glob, more ? "/" : "");
	}
	return json_string(buffer_string(&glob));
}

struct drafting {
	const struct need *need;
	struct arena *arena;
	struct target target;
	const struct policy_endpoint *chosen; /* whose route fits; may be NULL */
	json_t *rules;
	struct slice arguments;
};

static bool add_once(json_t *list, json_t *item, size_t most)
{
	json_auto_t *owned = item;
	JSON_EACH (other, list)
		if (json_equal(other, item))
			return true;
	return json_array_size(list) < most && json_array_append(list, item) == 0;
}

static bool add_rule(struct drafting *d, json_t *rule)
{
	return add_once(d->rules, json_pack("{so}", "allow", rule), MOST_RULES);
}

/* Git asks for a fetch and for a push on the same path. */
static json_t *git_service(const struct target *target)
{
	struct slice service = target->query;
	bool is_git = slice_ends_with(target->path, SLICE("/info/refs")) &&
		      slice_skip(&service, SLICE("service=")) &&
		      (slice_equal(service, SLICE("git-upload-pack")) ||
		       slice_equal(service, SLICE("git-receive-pack")));
	return is_git ? json_pack("{so}", "service", json_printable(service)) : NULL;
}

static bool add_http_rule(struct drafting *d, struct slice method)
{
	return is_made_of(method, "_-", LONGEST_NAME) &&
	       add_rule(d, json_pack("{so so so*}", "method", json_printable(method), "path",
				     path_glob(d->target.path, true), "query", git_service(&d->target)));
}

static bool add_http_rules(struct drafting *d)
{
	const struct http_message *request = d->need->request;
	bool will_send = websocket_is_requested(request) && !(d->chosen && d->chosen->is_graphql_mode);
	return add_http_rule(d, request->method) && (!will_send || add_http_rule(d, WEBSOCKET_TEXT));
}

static bool add_calls(struct drafting *d, const struct jsonrpc_request *rpc)
{
	for (const struct jsonrpc_message *call = rpc->messages; call < rpc->messages + rpc->count; call++) {
		if (!call->is_call)
			continue;
		if (!d->arguments.len)
			d->arguments = call->arguments.raw;
		if (!is_made_of(call->method, "_-./$:", LONGEST_NAME) ||
		    !add_rule(d, call->is_tool_call
					 ? json_pack("{ss so}", "method", "tools/call", "tool",
						     literal(call->tool))
					 : json_pack("{so}", "method", json_printable(call->method))))
			return false;
	}
	/* A response needs no rule of its own, but an endpoint needs some rule. */
	return json_array_size(d->rules) || add_rule(d, json_pack("{ss}", "method", "ping"));
}

static bool add_operation(struct drafting *d, const struct graphql_operation *operation)
{
	json_auto_t *fields = json_array();
	for (size_t i = 0; i < operation->field_count; i++)
		if (!add_once(fields, literal(operation->fields[i]), MOST_FIELDS))
			return false;
	return operation->field_count &&
	       add_rule(d, json_pack("{so sO}", "operation_type",
				     json_printable(graphql_type_name(operation->type)), "fields", fields));
}

/* False if the request is not of this protocol. */
static bool add_rules(struct drafting *d, enum protocol protocol)
{
	static const struct mcp_options usual = { MCP_EVERY_REVISION, true };
	const struct need *need = d->need;
	struct jsonrpc_request rpc = { 0 };
	struct graphql_request graphql = { 0 };
	struct error err;
	json_array_clear(d->rules);
	if (protocol < PROTOCOL_GRAPHQL)
		return add_http_rules(d);
	if (protocol == PROTOCOL_MCP)
		return (d->chosen || http_fields_list(&need->request->fields, SLICE("accept"),
						      SLICE("text/event-stream"))) &&
		       mcp_classify(need->request, need->body, &usual, d->arena, &rpc, &err) &&
		       add_calls(d, &rpc);
	if (protocol == PROTOCOL_JSON_RPC)
		return jsonrpc_classify(need->request, need->body, d->arena, &rpc, &err) &&
		       add_calls(d, &rpc);
	if (!graphql_classify_http(need->request, need->body, d->arena, &graphql, &err))
		return false;
	for (size_t i = 0; i < graphql.count; i++)
		if (!add_operation(d, &graphql.operations[i]))
			return false;
	return true;
}

/* That of the endpoint that has judged it, or else the one that reads most of it. */
static enum protocol find_protocol(struct drafting *d)
{
	static const enum protocol readers[] = { PROTOCOL_MCP, PROTOCOL_JSON_RPC, PROTOCOL_GRAPHQL };
	if (d->chosen)
		return add_rules(d, d->chosen->inspected) ? d->chosen->inspected : PROTOCOL_NONE;
	for (size_t i = 0; d->need->body.len && i < COUNT_OF(readers); i++)
		if (add_rules(d, readers[i]))
			return readers[i];
	return add_rules(d, PROTOCOL_REST) ? PROTOCOL_REST : PROTOCOL_NONE;
}

static const struct policy_endpoint *chosen_by(const struct policy_request *judged)
{
	const struct policy_scope *scope = judged->scope;
	return scope && scope->is_routed && scope->chosen->inspected ? scope->chosen : NULL;
}

bool draft_wants_body(const struct http_message *request, const struct policy_request *judged)
{
	return !chosen_by(judged) && request->body == HTTP_BODY_SIZED && request->length <= DRAFT_MAX_BODY &&
	       !request->expects_continue && json_body_is_announced(request);
}

static json_t *request_settings(struct drafting *d)
{
	struct error err;
	if (!target_parse(d->need->request->target, d->arena, &d->target, &err))
		return NULL;
	d->chosen = chosen_by(d->need->judged);
	enum protocol protocol = find_protocol(d);
	if (!protocol)
		return NULL;
	/* A route keeps its settings from the host's other paths. */
	bool has_slash = d->target.has_encoded_slash;
	json_t *route = NULL;
	if (has_slash || (protocol != PROTOCOL_REST && !d->chosen))
		route = path_glob(d->target.path, protocol < PROTOCOL_GRAPHQL);
	else if (protocol != PROTOCOL_REST)
		route = json_printable(d->chosen->path);
	else
		return json_pack("{ss sO}", "protocol", "rest", "rules", d->rules);
	json_t *settings =
		json_pack("{ss so so* sO}", "protocol", protocol_name(protocol), "path", route,
			  "allow_encoded_slash", has_slash ? json_true() : NULL, "rules", d->rules);
	if (!*json_text_at(settings, "path"))
		json_object_del(settings, "path");
	return settings;
}

/* False for a host that no draft may name. */
static bool check_host(struct slice host, bool *is_internal)
{
	static const char *const names[] = { "localhost", "policy.local", "inference.local",
					     "metadata.google.internal" };
	struct ip ip;
	if (ip_parse(host, &ip)) {
		*is_internal = address_check((struct address_rule){ .scope = ADDRESS_PUBLIC }, &ip);
		return !address_check((struct address_rule){ .scope = ADDRESS_PRIVATE_TOO }, &ip);
	}
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (slice_equal_nocase(host, slice_of_string(names[i])))
			return false;
	return is_made_of(host, "_-.", LONGEST_HOST) && !slice_ends_with(host, SLICE(".localhost")) &&
	       !slice_equal(host, HOST_LOOPBACK);
}

json_t *draft_entry(const struct need *need, struct arena *arena, struct slice *arguments)
{
	bool is_internal = need->is_internal;
	if (!check_host(need->host, &is_internal) || is_control_port(need->port))
		return NULL;
	json_auto_t *rules = json_array();
	struct drafting d = { need, arena, .rules = rules };
	json_auto_t *settings = need->request ? request_settings(&d) : json_object();
	json_auto_t *endpoint = json_pack("{so si so*}", "host", json_printable(need->host), "port",
					  need->port, "public_only", is_internal ? NULL : json_true());
	*arguments = d.arguments;
	return json_object_update(endpoint, settings) == 0 &&
			       json_dumpb(endpoint, NULL, 0, JSON_COMPACT) <= LONGEST_ENTRY
		       ? json_pack("{s[O] so}", "endpoints", endpoint, "binaries",
				   draft_binaries(need->program))
		       : NULL;
}

/* Proposals */

static bool has_only_keys(const json_t *object, const char *keys, struct error *err)
{
	const char *key;
	const json_t *value;
	if (!json_is_object(object))
		return error_invalid(err, "a rule, an endpoint and a binary are objects");
	json_object_foreach ((json_t *)object, key, value)
		if (!http_list_has(slice_of_string(keys), slice_of_string(key)))
			return error_invalid(err, "`%.100s` cannot be proposed", key);
	return true;
}

/* A route is not among the keys, as it could take requests away from an endpoint that reads more of them. */
static bool check_proposed(json_t *endpoint, struct error *err)
{
	struct slice host = slice_of_string(json_text_at(endpoint, "host"));
	bool is_internal = json_object_get(endpoint, "allowed_ips");
	if (!has_only_keys(endpoint,
			   "host,port,ports,protocol,enforcement,access,rules,deny_rules,allowed_ips,"
			   "allow_encoded_slash,public_only",
			   err))
		return false;
	if (!slice_skip(&host, SLICE("*.")))
		slice_skip(&host, SLICE("**."));
	if (slice_ends_with(host, SLICE(".")) || !check_host(host, &is_internal))
		return error_invalid(err, "an endpoint needs a `host`, which is not loopback, link-local or "
					  "a metadata service");
	if (json_says(endpoint, "enforcement", "audit") ||
	    http_list_has(SLICE("tcp,sql"), slice_of_string(json_text_at(endpoint, "protocol"))))
		return error_invalid(
			err, "`enforcement: audit`, `protocol: tcp` and `protocol: sql` cannot be proposed");
	JSON_EACH (rule, json_object_get(endpoint, "rules"))
		if (strchr(json_text_at(json_object_get(rule, "allow"), "path"), '?'))
			return error_invalid(err, "a `path` holds no query; use `query`");
	return is_internal || json_object_get(endpoint, "allowed_ips") ||
	       json_object_set(endpoint, "public_only", json_true()) == 0 || error_memory(err);
}

static bool check_loads(const json_t *entry, struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(LONGEST_ENTRY);
	AUTO(policy_freep) struct policy *policy = policy_new();
	json_auto_t *entries = json_pack("{sO}", "proposal", entry);
	draft_write_policy(&text, entries);
	if (!policy || text.failed)
		return error_limit(err, "the rule is too long");
	for (size_t i = 0; i < buffer_len(&text); i++)
		if (buffer_slice(&text).at[i] > '~')
			return error_invalid(err, "a proposed rule is in ASCII");
	if (slice_find(buffer_slice(&text), SLICE("\\"), NULL))
		return error_invalid(err, "a proposed rule holds no backslash, quote or control character");
	return policy_add_source(policy, SOURCE_POLICY, SLICE("proposal"), buffer_slice(&text), err) &&
	       policy_finish(policy, err) &&
	       (!buffer_len(&policy->warnings) ||
		error_invalid(err, "%s", *(const char **)policy->warnings.memory));
}

json_t *draft_from_proposal(const json_t *rule, struct error *err)
{
	json_auto_t *entry =
		json_pack("{so so}", "endpoints", json_deep_copy(json_object_get(rule, "endpoints")),
			  "binaries", json_deep_copy(json_object_get(rule, "binaries")));
	bool is_fit = has_only_keys(rule, "name,endpoints,binaries", err) &&
		      ((draft_endpoint(entry) && *draft_binary(entry)) ||
		       error_invalid(err, "a rule needs `endpoints` and `binaries`"));
	JSON_EACH (endpoint, json_object_get(entry, "endpoints"))
		is_fit = is_fit && check_proposed(endpoint, err);
	JSON_EACH (binary, json_object_get(entry, "binaries"))
		is_fit = is_fit && has_only_keys(binary, "path,sha256,inherit", err);
	return is_fit && check_loads(entry, err) ? MOVE(entry) : NULL;
}
