/* Where a new entry goes in a policy's text, and what it must share with those that are there. */
#include "conf/emit.h"
#include "policy/draft.h"
#include "policy/export.h"
#include "policy/load.h"
#include "review/edit.h"

#define BOM SLICE("\xef\xbb\xbf")

struct editing {
	struct buffer *text;
	struct policy *policy; /* of the text as it was; so edit from the end backwards */
	const char *newline;
	struct buffer addition;
};

static size_t line_start(const struct editing *e, unsigned line)
{
	struct slice text = buffer_slice(e->text), rest = text, skipped;
	slice_skip(&rest, BOM);
	while (--line && slice_cut(&rest, '\n', &skipped))
		continue;
	return text.len - rest.len;
}

/* Columns count characters. */
static size_t offset_of(const struct editing *e, const struct conf_node *node)
{
	struct slice text = buffer_slice(e->text);
	size_t at = line_start(e, node->line);
	for (unsigned column = 1; column < node->column && at < text.len; column++)
		while (++at < text.len && (text.at[at] & 0xc0) == 0x80)
			continue;
	return at;
}

static struct slice text_from(const struct editing *e, const struct conf_node *node)
{
	return slice_after(buffer_slice(e->text), offset_of(e, node));
}

/* Puts the addition in the place of `removed` bytes. */
static bool splice(struct editing *e, size_t at, size_t removed)
{
	struct buffer result = buffer_with_limit(e->text->limit);
	buffer_add(&result, slice_first(buffer_slice(e->text), at));
	buffer_add(&result, buffer_slice(&e->addition));
	buffer_add(&result, slice_after(buffer_slice(e->text), at + removed));
	result.failed |= e->addition.failed;
	buffer_clear(&e->addition);
	buffer_free(e->text);
	*e->text = result;
	return !result.failed;
}

/* The first members of a mapping or items of a sequence that is written in braces or brackets. */
static bool prepend_in_flow(struct editing *e, const struct conf_node *node, const json_t *members)
{
	AUTO(buffer_free) struct buffer flow = buffer_with_limit(CONF_MAX_TEXT);
	bool is_json = slice_starts_with(text_from(e, e->policy->sources->document.node), SLICE("{"));
	conf_emit_flow(&flow, members, is_json);
	struct slice inside =
		slice_trim(slice_after(slice_first(buffer_slice(&flow), buffer_len(&flow) - 1), 1));
	if (node->count && node->items[0]->line > node->line)
		buffer_printf(&e->addition, "%s%*s", e->newline, (int)node->items[0]->column - 1, "");
	buffer_printf(&e->addition, "%.*s%s", SLICE_ARGS(inside), node->count ? "," : "");
	return !flow.failed && splice(e, offset_of(e, node) + 1, 0);
}

static size_t key_index(const struct conf_node *mapping, const char *key)
{
	size_t index = 0;
	while (index < mapping->count && !slice_equal(mapping->items[2 * index]->text, slice_of_string(key)))
		index++;
	return index;
}

/* The end of the value of a top-level key, before the blank lines and comments that lead to what follows. */
static size_t section_end(const struct editing *e, const struct conf_node *root, size_t index)
{
	struct slice text = buffer_slice(e->text), line;
	size_t end = line_start(e, root->items[2 * index]->line + 1);
	size_t limit = index + 1 < root->count ? line_start(e, root->items[2 * index + 2]->line) : text.len;
	for (struct slice rest = slice_after(slice_first(text, limit), end); slice_cut(&rest, '\n', &line);) {
		struct slice words = slice_trim(line);
		bool is_inside = (size_t)(words.at - line.at) >= root->column;
		if (words.len && words.at[0] != '\r' &&
		    (is_inside || !(words.at[0] == '#' || slice_starts_with(line, SLICE("...")))))
			end = limit - rest.len;
	}
	return end;
}

static bool insert_entry(struct editing *e, json_t *named)
{
	const struct conf_node *root = e->policy->sources->document.node,
			       *entries = conf_find(root, "network_policies");
	json_auto_t *section = json_pack("{sO}", "network_policies", named);
	struct conf_layout layout = { root->column - 1, 2, e->newline };
	bool is_flow = slice_starts_with(text_from(e, root), SLICE("{"));
	if (!entries) {
		if (is_flow)
			return prepend_in_flow(e, root, section);
		conf_emit_block(&e->addition, section, layout);
		return splice(e, section_end(e, root, root->count - 1), 0);
	}
	struct slice value = text_from(e, entries);
	if (slice_starts_with(value, SLICE("{")) && (is_flow || !slice_starts_with(value, SLICE("{}"))))
		return prepend_in_flow(e, entries, named);
	if (entries->count)
		layout.step = entries->items[0]->column - root->column;
	layout.indent += layout.step;
	conf_emit_block(&e->addition, named, layout);
	size_t at = offset_of(e, entries), empty = entries->count               ? 0
						   : entries->kind == CONF_NULL ? entries->text.len
										: 2;
	return splice(e, section_end(e, root, key_index(root, "network_policies")), 0) &&
	       (!empty || splice(e, at - 1, empty + 1));
}

static bool is_neighbour(const struct policy_endpoint *other, const json_t *endpoint, struct arena *arena)
{
	struct slice hosts = endpoint_hosts(other);
	struct slice host = slice_of_string(json_text_at(endpoint, "host"));
	if (!endpoint_has_port(other, json_number_at(endpoint, "port")))
		return false;
	if (!slice_has_byte(hosts, '*'))
		return slice_equal_nocase(hosts, host);
	const struct glob *glob = glob_compile_any(&hosts, 1, GLOB_HOST, arena);
	return glob && glob_match(glob, host) == GLOB_HIT;
}

static bool has_same_route(const struct policy_endpoint *other, const json_t *endpoint)
{
	return slice_equal(other->path, slice_of_string(json_text_at(endpoint, "path")));
}

static void copy_route_settings(json_t *endpoint, const json_t *written)
{
	static const struct slice own =
		SLICE_INIT("host,port,ports,path,protocol,access,rules,deny_rules,enforcement,tls,allowed_"
			   "ips,public_only,persisted_queries,"
			   "graphql_persisted_queries,allow_uninspected_credentials");
	const char *key;
	json_t *value;
	json_object_foreach ((json_t *)written, key, value)
		if (!http_list_has(own, slice_of_string(key)) && !json_object_get(endpoint, key))
			json_object_set(endpoint, key, value);
	json_object_del(json_object_get(endpoint, "mcp"), "allow_all_known_mcp_methods");
}

/* Endpoints of one file that can match the same traffic must agree on how it is treated. */
static void fit(struct policy *policy, json_t *endpoint)
{
	json_auto_t *rules = json_incref(json_object_get(endpoint, "rules"));
	for (size_t i = 0; i < policy->endpoint_count; i++) {
		const struct policy_endpoint *other = policy->endpoints[i];
		if (!is_neighbour(other, endpoint, &policy->arena))
			continue;
		json_auto_t *written = conf_to_json(other->node);
		if (other->allowed_ips.count && !json_object_get(endpoint, "allowed_ips")) {
			json_object_set(endpoint, "allowed_ips", json_object_get(written, "allowed_ips"));
			json_object_del(endpoint, "public_only");
		}
		if (!rules || !has_same_route(other, endpoint))
			continue;
		if (json_says(endpoint, "protocol", protocol_name(other->protocol)))
			copy_route_settings(endpoint, written);
		else if (!other->path.len)
			json_object_set_new(endpoint, "path", json_string("/**"));
	}
	if (json_object_del(endpoint, "rules") == 0)
		json_object_set(endpoint, "rules", rules);
}

static bool extend_endpoint(struct editing *e, const struct policy_endpoint *endpoint, json_t *rules)
{
	static const char *const types[] = { "query", "mutation", "subscription" };
	const struct conf_node *list = conf_find(endpoint->node, "rules");
	if (endpoint->access) {
		const struct conf_node *key = endpoint->node->items[2 * key_index(endpoint->node, "access")];
		const struct conf_node *value = conf_find(endpoint->node, "access");
		json_auto_t *all = json_copy(rules);
		for (size_t i = 0; i < endpoint->access && i < COUNT_OF(types); i++)
			json_array_insert_new(all, i,
					      json_pack("{s{ss}}", "allow", "operation_type", types[i]));
		bool is_quoted = !slice_starts_with(text_from(e, value), value->text);
		buffer_add_string(&e->addition, is_quoted ? "\"rules\": " : "rules: ");
		conf_emit_flow(&e->addition, all, is_quoted);
		return splice(e, offset_of(e, key),
			      offset_of(e, value) - offset_of(e, key) + value->text.len +
				      (is_quoted ? 2 : 0));
	}
	if (slice_starts_with(text_from(e, list), SLICE("[")))
		return prepend_in_flow(e, list, rules);
	size_t at = line_start(e, list->items[0]->line);
	JSON_EACH (rule, rules) {
		buffer_printf(&e->addition,
			      "%*s- allow: ", (int)strspn((const char *)buffer_slice(e->text).at + at, " "),
			      "");
		conf_emit_flow(&e->addition, json_object_get(rule, "allow"), false);
		buffer_add_string(&e->addition, e->newline);
	}
	return splice(e, at, 0);
}

static bool admits(struct policy *policy, const struct policy_endpoint *other, const json_t *entry)
{
	const json_t *endpoint = draft_endpoint(entry);
	const struct program_image image = { .path = slice_of_string(draft_binary(entry)),
					     .trust = IMAGE_TRUSTED };
	const struct program program = { .identity = PROGRAM_KNOWN, .images = &image, .image_count = 1 };
	struct policy_connection connection;
	policy_judge_connection(policy, &program, slice_of_string(json_text_at(endpoint, "host")),
				(uint16_t)json_number_at(endpoint, "port"), &policy->arena, &connection);
	for (size_t i = 0; i < connection.endpoint_count; i++)
		if (connection.endpoints[i] == other)
			return true;
	return false;
}

/* GraphQL endpoints of one file narrow each other, so the rule must join those that are there. Returns how
 * many it has joined. */
static size_t extend_graphql(struct editing *e, const json_t *entry, bool any_program)
{
	const json_t *endpoint = draft_endpoint(entry);
	size_t count = 0;
	if (!json_says(endpoint, "protocol", "graphql") ||
	    json_array_size(json_object_get(entry, "endpoints")) > 1 || !json_object_get(endpoint, "rules"))
		return 0;
	for (size_t i = e->policy->endpoint_count; i--;) {
		const struct policy_endpoint *other = e->policy->endpoints[i];
		if (other->inspected == PROTOCOL_GRAPHQL && has_same_route(other, endpoint) &&
		    is_neighbour(other, endpoint, &e->policy->arena) &&
		    (any_program || admits(e->policy, other, entry)))
			count += extend_endpoint(e, other, json_object_get(endpoint, "rules"));
	}
	return count;
}

static struct policy *load(const char *path, struct slice text, struct error *err)
{
	AUTO(policy_freep) struct policy *policy = policy_new();
	return (policy || error_memory(err)) &&
			       policy_add_source(policy, SOURCE_POLICY, slice_of_string(path), text, err) &&
			       policy_finish(policy, err)
		       ? MOVE(policy)
		       : NULL;
}

/* An entry that has expired, or will, keeps its key. NULL if the key is taken for good. */
static json_t *free_key(const struct policy *policy, const char *wanted)
{
	const struct conf_node *entries = conf_find(policy->sources->document.node, "network_policies"),
			       *taken;
	json_t *key = json_string(wanted);
	for (unsigned number = 2; key && (taken = conf_find(entries, json_string_value(key))); number++) {
		json_decref(key);
		key = conf_find(taken, "expires") ? json_sprintf("%s_%u", wanted, number) : NULL;
	}
	return key;
}

/* Unless it joins an endpoint, the entry goes to `fitted`. */
static bool place_entry(struct editing *e, struct edit_addition addition, const char *name, json_t *fitted,
			struct error *err)
{
	json_auto_t *entry = json_deep_copy(json_object_get(addition.named, name));
	if (!entry)
		return error_memory(err);
	if (extend_graphql(e, entry, false) || (addition.is_listed && extend_graphql(e, entry, true)))
		return !json_object_get(entry, "expires") ||
		       error_invalid(err,
				     "the rule must join a GraphQL endpoint of %s, where it cannot expire by "
				     "itself",
				     addition.path);
	json_auto_t *key = free_key(e->policy, name);
	if (!key)
		return error_invalid(err, "%s already has this rule", addition.path);
	JSON_EACH (endpoint, json_object_get(entry, "endpoints"))
		fit(e->policy, endpoint);
	return json_object_set(fitted, json_string_value(key), entry) == 0 || error_memory(err);
}

static bool add_entries(struct editing *e, struct edit_addition addition, struct error *err)
{
	json_auto_t *fitted = json_object();
	const char *name;
	json_t *entry;
	json_object_foreach (addition.named, name, entry)
		if (!place_entry(e, addition, name, fitted, err))
			return false;
	return !json_object_size(fitted) || insert_entry(e, fitted) ||
	       error_limit(err, "%s would be too long", addition.path);
}

bool edit_add(struct buffer *text, struct edit_addition addition, struct error *err)
{
	AUTO(policy_freep) struct policy *before = load(addition.path, buffer_slice(text), err);
	struct editing e = { text, before,
			     slice_find(buffer_slice(text), SLICE("\r\n"), NULL) ? "\r\n" : "\n",
			     buffer_with_limit(CONF_MAX_TEXT) };
	bool is_added = before && add_entries(&e, addition, err);
	buffer_free(&e.addition);
	if (!is_added)
		return false;
	AUTO(policy_freep) struct policy *after = load(addition.path, buffer_slice(text), err);
	if (!after)
		return error_prefix(err, "the rule does not fit in the file");
	return policy_rule_count(after) > policy_rule_count(before) ||
	       error_invalid(err, "the layout of %s leaves no sure place for the rule; add it by hand",
			     addition.path);
}
