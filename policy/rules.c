#include "policy/rules.h"

bool rules_match_method(struct slice wanted, struct slice method)
{
	return !wanted.len || slice_equal_nocase(wanted, method) || slice_equal(wanted, SLICE("*")) ||
	       (slice_equal_nocase(wanted, SLICE("GET")) && slice_equal_nocase(method, SLICE("HEAD")));
}

/* What decoding takes is given back, so that many rules cannot add up. */
static enum glob_result match_parameter(const struct policy_matcher *matcher, struct slice wanted,
					struct slice name, struct slice value, bool *is_present)
{
	max_align_t space[2 * KIB / sizeof(max_align_t)];
	AUTO(arena_free) struct arena scratch = arena_on(space, sizeof space, MIB);
	if (!target_decode(name, true, &scratch, &name))
		return GLOB_FAILED;
	*is_present = slice_equal(name, wanted);
	if (!*is_present)
		return GLOB_MISS;
	return target_decode(value, true, &scratch, &value) ? glob_match(matcher->glob, value) : GLOB_FAILED;
}

/* An allow rule needs every value of a parameter to match, and a deny rule one. */
static enum glob_result match_query(const struct policy_rule *rule, bool denies, struct slice query)
{
	const struct policy_matcher *matchers = rule->query.items;
	for (size_t i = 0; i < rule->query.count; i++) {
		size_t values = 0, hits = 0;
		for (struct slice rest = query, name, value; target_next_parameter(&rest, &name, &value);) {
			bool is_present = false;
			enum glob_result result = match_parameter(&matchers[i], rule->query.keys[i]->text,
								  name, value, &is_present);
			if (result == GLOB_FAILED)
				return result;
			values += is_present;
			hits += result == GLOB_HIT;
		}
		if (!hits || (!denies && hits < values))
			return GLOB_MISS;
	}
	return GLOB_HIT;
}

static enum glob_result match_operation(const struct policy_rule *rule,
					const struct graphql_operation *operation)
{
	enum glob_result result = rule->name_glob ? glob_match(rule->name_glob, operation->name) : GLOB_HIT;
	for (size_t i = 0; rule->fields_glob && result == GLOB_HIT && i < operation->field_count; i++)
		result = glob_match(rule->fields_glob, operation->fields[i]);
	return result;
}

/* The rest of a rule that the index has found. */
static enum glob_result confirm(const struct policy_rule *rule, bool denies, const struct question *q)
{
	if (q->kind == RULE_HTTP && !rules_match_method(rule->method, q->method))
		return GLOB_MISS;
	if (q->kind == RULE_OPERATION && !(rule->operation_types >> q->operation->type & 1))
		return GLOB_MISS;
	if (rule->has_bad_key)
		return GLOB_FAILED;
	if (q->kind == RULE_OPERATION)
		return match_operation(rule, q->operation);
	if (q->kind == RULE_CALL && q->call->is_extension && !denies &&
	    !slice_equal(rule->method, q->call->method))
		return GLOB_MISS;
	if (q->any_details)
		return denies && (rule->arguments.count || rule->query.count) ? GLOB_MISS : GLOB_HIT;
	return q->kind == RULE_HTTP ? match_query(rule, denies, q->target->query)
				    : rules_match_arguments(rule, denies, q->call->arguments);
}

struct search {
	const struct rule_index *index;
	const struct question *question;
	enum glob_result result;
	uint32_t first;
};

/* Every candidate is tried, so that the order of rules never matters. */
static void search_by(struct search *s, const struct glob *glob, struct slice value)
{
	struct glob_hits hits;
	if (!glob || s->result == GLOB_FAILED)
		return;
	if (!glob_search(glob, value, &hits)) {
		s->result = GLOB_FAILED;
		s->first = UINT32_MAX;
	}
	for (uint32_t id; s->result != GLOB_FAILED && glob_next(&hits, &id);) {
		enum glob_result result = confirm(s->index->rules[id], s->index->denies, s->question);
		if (result == GLOB_FAILED || (result == GLOB_HIT && id < s->first)) {
			s->result = result;
			s->first = id;
		}
	}
}

static enum glob_result search(const struct rule_index *index, const struct question *q,
			       const struct policy_rule **rule)
{
	struct search s = { index, q, GLOB_MISS, UINT32_MAX };
	*rule = NULL;
	if (!index->count || index->kind != q->kind)
		return GLOB_MISS;
	if (q->kind == RULE_HTTP) {
		search_by(&s, index->by_key, q->target->path);
	} else if (q->kind == RULE_OPERATION) {
		/* An allow rule must cover every field, so it covers the first. */
		for (size_t i = 0; i < q->operation->field_count && (!i || index->denies); i++)
			search_by(&s, index->by_key, q->operation->fields[i]);
		search_by(&s, index->by_name, q->operation->name);
	} else {
		search_by(&s, q->call->is_tool_call ? index->by_key : NULL, q->call->tool);
		search_by(&s, index->by_name, q->call->method);
	}
	if (s.first != UINT32_MAX)
		*rule = index->rules[s.first];
	return s.result;
}

static bool preset_allows_method(const struct policy_endpoint *e, struct slice method)
{
	static const struct slice methods[] = { SLICE_INIT("GET"),  SLICE_INIT("HEAD"), SLICE_INIT("OPTIONS"),
						SLICE_INIT("POST"), SLICE_INIT("PUT"),  SLICE_INIT("PATCH") };
	if (e->inspected == PROTOCOL_WEBSOCKET)
		return e->access != ACCESS_READ_ONLY || !slice_equal(method, WEBSOCKET_TEXT);
	for (size_t i = 0; i < (e->access == ACCESS_READ_ONLY ? 3 : COUNT_OF(methods)); i++)
		if (slice_equal_nocase(methods[i], method))
			return true;
	return e->access == ACCESS_FULL;
}

static bool preset_allows(const struct policy_endpoint *e, const struct question *q)
{
	if (q->kind == RULE_HTTP)
		return e->access ? preset_allows_method(e, q->method) : endpoint_is_blanket(e);
	if (q->kind == RULE_OPERATION) /* each preset adds the next type */
		return e->inspected == PROTOCOL_GRAPHQL && (unsigned)q->operation->type < (unsigned)e->access;
	return e->mcp.allow_all_known_mcp_methods && !q->call->is_extension &&
	       !(q->call->is_tool_call && e->has_tool_rule);
}

enum glob_result rules_allow(const struct policy_endpoint *endpoint, const struct question *question,
			     const struct policy_rule **rule)
{
	enum glob_result result =
		search(question->kind == RULE_HTTP ? &endpoint->http_allow : &endpoint->message_allow,
		       question, rule);
	return result == GLOB_MISS && preset_allows(endpoint, question) ? GLOB_HIT : result;
}

enum glob_result rules_deny(const struct policy_endpoint *endpoint, const struct question *question,
			    const struct policy_rule **rule)
{
	return search(question->kind == RULE_HTTP ? &endpoint->http_deny : &endpoint->message_deny, question,
		      rule);
}

enum glob_result rules_ask(const struct policy_endpoint *endpoint, const struct question *question,
			   const struct policy_rule **rule)
{
	return search(question->kind == RULE_HTTP ? &endpoint->http_ask : &endpoint->message_ask, question,
		      rule);
}
