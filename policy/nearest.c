/* Finds the rule that an author most likely meant to cover a request. */
#include "policy/scope.h"

/* What a match is worth, in bytes of likeness. */
enum { PATH_OR_METHOD = 4, NAME = 2 * GLOB_MAX_LENGTH };

/* How many bytes of the pattern's text the value follows, and a bonus if it matches to the end. */
static size_t likeness(struct slice pattern, enum glob_syntax syntax, struct slice value)
{
	AUTO(arena_free) struct arena scratch = arena_with_limit(16 * MIB);
	const struct glob *glob = glob_compile_any(&pattern, 1, syntax, &scratch);
	size_t points =
		glob && glob_match(glob, value) == GLOB_HIT ? syntax == GLOB_PATH ? PATH_OR_METHOD : NAME : 0;
	for (size_t i = 0, at = 0; glob && i < pattern.len && at < value.len; i++) {
		if (pattern.at[i] == '*')
			while (at < value.len && value.at[at] != glob->separator)
				at++;
		else if (pattern.at[i] == value.at[at++])
			points++;
		else
			break;
	}
	return points;
}

static size_t best_likeness(struct conf_list patterns, struct slice value)
{
	size_t best = 0;
	CONF_EACH (struct slice, pattern, patterns)
		best = size_max(best, likeness(*pattern, GLOB_NAME, value));
	return best;
}

static size_t score(const struct policy_rule *rule, const struct question *q)
{
	if (q->kind == RULE_HTTP)
		return likeness(rule->path, GLOB_PATH, q->target->path) +
		       (rules_match_method(rule->method, q->method) ? PATH_OR_METHOD : 0);
	if (q->kind == RULE_CALL)
		return rule_has_tool(rule) && q->call->is_tool_call
			       ? NAME + best_likeness(rule->tool.any, q->call->tool)
			       : likeness(rule->method, GLOB_NAME, q->call->method);
	size_t total = rule->operation_types >> q->operation->type & 1 ? SIZE_MAX / 2 : 0;
	for (size_t i = 0; i < q->operation->field_count; i++)
		total += best_likeness(rule->fields, q->operation->fields[i]);
	return total;
}

const struct conf_node *policy_nearest_rule(const struct policy_request *request)
{
	const struct policy_scope *scope = request->scope;
	const struct conf_node *nearest = NULL;
	size_t best = 0;
	if (!scope || !scope->unanswered.arena || strcmp(request->decision.code, "no_matching_rule") != 0)
		return NULL;
	for (size_t i = 0; i < scope->count; i++) {
		const struct policy_endpoint *e = scope->endpoints[i].endpoint;
		const struct rule_index *index =
			scope->unanswered.kind == RULE_HTTP ? &e->http_allow : &e->message_allow;
		for (size_t j = 0; scope->endpoints[i].allows && j < index->count; j++) {
			size_t points = 1 + score(index->rules[j], &scope->unanswered);
			if (points > best) {
				best = points;
				nearest = index->rules[j]->node;
			}
		}
	}
	return nearest;
}
