/* Compiles an endpoint's rules, so that a decision meets only those that are likely to match. */
#include "policy/load.h"

struct indexing {
	struct arena *arena;
	struct rule_index *index;
	struct buffer rules, keys, names;
	bool failed;
};

static struct indexing indexing_for(struct arena *arena, struct rule_index *index, enum rule_kind kind,
				    bool denies)
{
	struct buffer empty = buffer_with_limit(arena->limit);
	*index = (struct rule_index){ .kind = kind, .denies = denies };
	return (struct indexing){ arena, index, empty, empty, empty, false };
}

static void indexing_free(struct indexing *x)
{
	buffer_free(&x->rules);
	buffer_free(&x->keys);
	buffer_free(&x->names);
}

static const struct glob *compile(struct indexing *x, const struct slice *patterns, size_t count,
				  enum glob_syntax syntax)
{
	const struct glob *glob = glob_compile_any(patterns, count, syntax, x->arena);
	x->failed |= !glob;
	return glob;
}

static void compile_matchers(struct indexing *x, struct conf_map matchers, enum glob_syntax syntax)
{
	CONF_EACH (struct policy_matcher, matcher, matchers) {
		matcher->glob = compile(x, matcher->any.items, matcher->any.count, syntax);
		CONF_EACH (struct slice, pattern, matcher->any)
			matcher->has_slash |= slice_has_byte(*pattern, '/');
	}
}

/* Files the rule that is about to be added. One with a malformed glob is filed under everything, so that
 * every decision meets it. */
static void file_under(struct indexing *x, struct buffer *list, struct policy_rule *rule, struct slice text,
		       enum glob_syntax syntax)
{
	bool is_bad = glob_check(text, syntax);
	struct glob_pattern pattern = { is_bad || !text.len ? SLICE("**") : text, (uint32_t)x->index->count };
	rule->has_bad_key |= is_bad;
	buffer_add(list, slice_of(&pattern, sizeof pattern));
}

static void add_rule(struct indexing *x, const struct policy_rule *rule)
{
	buffer_add(&x->rules, slice_of(&rule, sizeof rule));
	x->index->count++;
}

static void add_http_rule(struct indexing *x, struct policy_endpoint *endpoint, struct policy_rule *rule)
{
	endpoint->reads_path |= rule->path.len && !path_is_everything(rule->path);
	compile_matchers(x, rule->query, GLOB_NAME);
	file_under(x, &x->keys, rule, rule->path, GLOB_PATH);
	add_rule(x, rule);
}

static void add_operation_rule(struct indexing *x, struct policy_rule *rule)
{
	if (!rule->fields.count)
		file_under(x, &x->names, rule, rule->operation_name, GLOB_NAME);
	CONF_EACH (struct slice, field, rule->fields)
		file_under(x, &x->keys, rule, *field, GLOB_NAME);
	if (rule->fields.count && rule->operation_name.len)
		rule->name_glob = compile(x, &rule->operation_name, 1, GLOB_NAME);
	if (rule->fields.count && !x->index->denies)
		rule->fields_glob = compile(x, rule->fields.items, rule->fields.count, GLOB_NAME);
	add_rule(x, rule);
}

static void add_call_rule(struct indexing *x, struct policy_rule *rule, enum glob_syntax method_syntax)
{
	CONF_EACH (struct slice, tool, rule->tool.any)
		file_under(x, &x->keys, rule, *tool, GLOB_NAME);
	if (!rule_has_tool(rule))
		file_under(x, &x->names, rule, rule->method, method_syntax);
	else if (!rule->tool.node)
		file_under(x, &x->keys, rule, SLICE_EMPTY, GLOB_NAME);
	compile_matchers(x, rule->arguments, x->index->denies ? GLOB_WIDE_TEXT : GLOB_TEXT);
	add_rule(x, rule);
}

static enum glob_syntax name_syntax(const struct policy_endpoint *endpoint)
{
	return endpoint->inspected == PROTOCOL_JSON_RPC ? GLOB_METHOD : GLOB_NAME;
}

static void sort_rule(struct indexing *http, struct indexing *messages, struct policy_endpoint *endpoint,
		      struct policy_rule *rule)
{
	bool is_whole = rule->method.len && rule->path.len, denies = http->index->denies;
	if (messages->index->kind == RULE_CALL) {
		add_call_rule(messages, rule, name_syntax(endpoint));
	} else if (rule_has_operation(rule)) {
		add_operation_rule(messages, rule);
		if (denies && is_whole)
			add_http_rule(http, endpoint, rule);
	} else if (denies || is_whole) {
		add_http_rule(http, endpoint, rule);
	}
}

static bool compile_list(struct indexing *x, const struct buffer *list, enum glob_syntax syntax,
			 const struct glob **glob)
{
	size_t count = buffer_len(list) / sizeof(struct glob_pattern);
	if (count)
		*glob = glob_compile((const void *)list->memory, count, syntax, x->arena);
	return !list->failed && (!count || *glob);
}

static bool finish(struct indexing *x, enum glob_syntax key_syntax, enum glob_syntax names_syntax)
{
	struct slice rules = buffer_slice(&x->rules);
	if (x->failed || x->rules.failed || (rules.len && !arena_copy(x->arena, rules, &rules)))
		return false;
	x->index->rules = rules.len ? (void *)rules.at : NULL;
	return compile_list(x, &x->keys, key_syntax, &x->index->by_key) &&
	       compile_list(x, &x->names, names_syntax, &x->index->by_name);
}

/* The copy is compiled as a deny rule, so it needs matchers of its own. */
static void sort_ask_rule(struct indexing *http, struct indexing *messages, struct policy_endpoint *e,
			  struct policy_allow *item)
{
	struct conf_map *arguments = &item->ask.arguments;
	size_t size = arguments->count * sizeof(struct policy_matcher);
	item->ask = item->allow;
	arguments->items = size ? arena_alloc(http->arena, size) : NULL;
	http->failed |= size && !arguments->items;
	if (arguments->items)
		memcpy(arguments->items, item->allow.arguments.items, size);
	if (!http->failed)
		sort_rule(http, messages, e, &item->ask);
}

static bool index_side(struct arena *arena, struct policy_endpoint *e, struct rule_index *http_index,
		       struct rule_index *message_index)
{
	enum rule_kind kind = e->inspected >= PROTOCOL_MCP ? RULE_CALL : RULE_OPERATION;
	bool allows = http_index == &e->http_allow;
	AUTO(indexing_free) struct indexing http = indexing_for(arena, http_index, RULE_HTTP, !allows);
	AUTO(indexing_free) struct indexing messages = indexing_for(arena, message_index, kind, !allows);
	if (http_index == &e->http_deny)
		CONF_EACH (struct policy_rule, rule, e->deny_rules)
			sort_rule(&http, &messages, e, rule);
	else
		CONF_EACH (struct policy_allow, item, e->rules)
			if (allows)
				sort_rule(&http, &messages, e, &item->allow);
			else if (item->ask.node)
				sort_ask_rule(&http, &messages, e, item);
	return finish(&http, GLOB_PATH, GLOB_NAME) && finish(&messages, GLOB_NAME, name_syntax(e));
}

bool load_index_rules(struct loading *l, struct policy_endpoint *e)
{
	return ((!e->has_ask_rule || index_side(l->arena, e, &e->http_ask, &e->message_ask)) &&
		index_side(l->arena, e, &e->http_allow, &e->message_allow) &&
		index_side(l->arena, e, &e->http_deny, &e->message_deny)) ||
	       error_memory(l->err);
}
