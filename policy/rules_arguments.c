/* Rules on a tool's arguments. What cannot be read with certainty fails an allow rule and meets a deny rule.
 */
#include "policy/rules.h"

static bool climbs(struct slice text)
{
	while (text.len) {
		struct slice segment;
		slice_cut(&text, '/', &segment);
		if (slice_equal(segment, SLICE("..")))
			return true;
	}
	return false;
}

enum glob_result rules_match_value(const struct policy_matcher *matcher, bool denies, struct json_view value)
{
	AUTO(arena_free) struct arena scratch = arena_with_limit(2 * value.raw.len + KIB);
	enum glob_result unsure = denies ? GLOB_HIT : GLOB_MISS;
	struct slice text;
	if (!json_view_is_set(value))
		return GLOB_MISS;
	if (json_view_kind(value) >= JSON_VIEW_ARRAY)
		return unsure;
	if (!json_view_text(value, &scratch, &text) || slice_has_byte(text, 0))
		return GLOB_FAILED;
	return matcher->has_slash && climbs(text) ? unsure : glob_match(matcher->glob, text);
}

/* Every item is tried, so that their order never matters. */
static enum glob_result match_values(const struct policy_matcher *matcher, bool denies,
				     struct json_view value)
{
	enum glob_result result = GLOB_MISS, undecided = denies ? GLOB_MISS : GLOB_HIT;
	bool is_decided = false;
	if (json_view_kind(value) != JSON_VIEW_ARRAY)
		return rules_match_value(matcher, denies, value);
	for (struct json_view item = { 0 }; json_view_next(value, &item);) {
		enum glob_result next = rules_match_value(matcher, denies, item);
		if (next == GLOB_FAILED)
			return next;
		result = is_decided ? result : next;
		is_decided = result != undecided;
	}
	return result;
}

/* Dots in the name lead into nested objects. */
static enum glob_result match_argument(const struct policy_matcher *matcher, bool denies, struct slice name,
				       struct json_view value)
{
	for (bool more = true; more;) {
		struct slice key;
		struct error err;
		more = slice_cut(&name, '.', &key);
		if (json_view_is_set(value) && json_view_kind(value) != JSON_VIEW_OBJECT)
			return denies ? GLOB_HIT : GLOB_MISS;
		if (!json_view_member(value, key, &value, &err))
			return GLOB_FAILED;
	}
	return match_values(matcher, denies, value);
}

enum glob_result rules_match_arguments(const struct policy_rule *rule, bool denies,
				       struct json_view arguments)
{
	const struct policy_matcher *matchers = rule->arguments.items;
	enum glob_result result = GLOB_HIT;
	for (size_t i = 0; result == GLOB_HIT && i < rule->arguments.count; i++)
		result = match_argument(&matchers[i], denies, rule->arguments.keys[i]->text, arguments);
	return result;
}
