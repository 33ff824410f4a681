/* Query parameters and a tool's arguments. A rule lists names, each of which may come with several values: an
 * allow rule needs them all to match, a deny rule one, and a value with NUL fails any rule that gets as far
 * as its name.
 *
 * An excess rests on at most three rules: the policy's for the request, its rule for the stream after an
 * upgrade, and one of the boundary's that denies or fails. Other names are best left out. For each of theirs,
 * further values can only help, unless they meet a deny rule that is to be avoided. So each set of such deny
 * rules has one best choice of values. */
#include "common/text.h"
#include "inspect/json_scalar.h"
#include "policy/prove_search.h"

#define POISON(kind) ((kind) == RULE_HTTP ? SLICE("\0") : SLICE("\"\\u0000\""))

struct use {
	const struct rule_in_play *play;
	const struct policy_matcher *matcher;
	size_t position;  /* among the rule's names */
	uint64_t avoided; /* a bit, if it is of a deny rule that is to be avoided */
};

struct value {
	struct slice text; /* for an argument, JSON */
	uint64_t meets;    /* the bits of the uses that it matches */
};

struct name {
	struct slice text;
	struct conf_list uses, values;
	bool was_poisoned_first;

	bool is_open;            /* one of the pillars names it */
	struct conf_list chosen; /* of struct value */
};

/* A rule on which the excess is to rest, as far as its first `count` names. */
struct pillar {
	const struct rule_in_play *play;
	size_t count;
};

enum { REQUEST, STREAM, BOUNDARY, PILLAR_COUNT };

struct search {
	struct prover *p;
	enum rule_kind kind;
	struct conf_list rules;
	details_visitor *visit;
	const struct probe *probe;
	struct arena arena;
	struct table by_text;
	struct conf_list names; /* of struct name * */

	struct pillar pillars[PILLAR_COUNT];
	struct name *poisoned;
};

static struct conf_map matchers_of(const struct search *s, const struct rule_in_play *play)
{
	return s->kind == RULE_HTTP ? play->rule->query : play->rule->arguments;
}

static struct name *name_at(const struct search *s, const struct rule_in_play *play, size_t position)
{
	return table_get(&s->by_text, matchers_of(s, play).keys[position]->text);
}

static bool matches(struct search *s, const struct use *use, struct slice value)
{
	prover_spend(s->p, 1);
	return (s->kind == RULE_HTTP ? glob_match(use->matcher->glob, value)
				     : rules_match_value(use->matcher, use->play->denies,
							 (struct json_view){ value })) == GLOB_HIT;
}

static bool audits(const struct side *side)
{
	return side->scope && side->scope->audits;
}

/* Names and values */

static void add_use(struct search *s, const struct rule_in_play *play, size_t position)
{
	struct conf_map matchers = matchers_of(s, play);
	struct name *name = name_at(s, play, position);
	if (!name) {
		name = arena_array(&s->arena, 1, sizeof *name);
		if (!prover_check(s->p, name && table_put(&s->by_text, matchers.keys[position]->text, name)))
			return;
		name->text = matchers.keys[position]->text;
		PUSH(s->p, &s->arena, &s->names, struct name *, name);
	}
	PUSH(s->p, &s->arena, &name->uses, struct use,
	     { play, (struct policy_matcher *)matchers.items + position, position, 0 });
}

static bool deny_alike(const struct search *s, const struct rule_in_play *a, const struct rule_in_play *b)
{
	return a->endpoint == b->endpoint && a->asks == b->asks &&
	       slice_equal(a->rule->method, b->rule->method) && matchers_of(s, a).count == 1 &&
	       matchers_of(s, b).count == 1;
}

/* Under audit, the boundary's deny rules are avoided too: they would let through what an allow rule fails on.
 */
static void number_denials(struct search *s, struct name *name)
{
	const struct rule_in_play *numbered[64];
	size_t count = 0;
	CONF_EACH (struct use, use, name->uses) {
		size_t bit = 0;
		if (!use->play->denies || !(use->play->is_own || audits(&s->p->boundary)))
			continue;
		while (bit < count && !deny_alike(s, numbered[bit], use->play))
			bit++;
		if (bit == COUNT_OF(numbered)) {
			prover_doubt(s->p,
				     "too many deny rules combine one parameter or argument with others");
			return;
		}
		numbered[bit] = use->play;
		count += bit == count;
		use->avoided = UINT64_C(1) << bit;
	}
}

static void add_value(struct search *s, struct name *name, struct slice text)
{
	struct value value = { text, 0 };
	CONF_EACH (const struct use, use, name->uses)
		if (use->avoided && prover_spend(s->p, 0) && matches(s, use, text))
			value.meets |= use->avoided;
	PUSH(s->p, &s->arena, &name->values, struct value, value);
}

static void find_values(struct search *s, struct name *name)
{
	struct splitter splitter = { .p = s->p, .arena = &s->arena };
	CONF_EACH (const struct use, use, name->uses)
		splitter_add(&splitter, use->matcher->glob);
	struct conf_list texts =
		splitter_split(&splitter, s->kind == RULE_HTTP ? SHAPE_TEXT : SHAPE_ARGUMENT);
	number_denials(s, name);
	CONF_EACH (struct slice, text, texts) {
		struct buffer json = buffer_with_limit(MIB);
		if (s->kind == RULE_CALL)
			text_add_json(&json, *text);
		if (prover_spend(s->p, 1))
			add_value(s, name,
				  s->kind == RULE_CALL ? prover_take(s->p, &s->arena, &json) : *text);
		buffer_free(&json);
	}
	if (s->kind == RULE_CALL) {
		add_value(s, name, SLICE("null"));
		add_value(s, name, SLICE("{}"));
	}
}

/* Whether giving one argument changes what rules see of the other: `a` beside `a.b`, or beside `A`. */
static bool interfere(struct slice a, struct slice b)
{
	for (;;) {
		struct slice x, y;
		bool a_goes_on = slice_cut(&a, '.', &x), b_goes_on = slice_cut(&b, '.', &y);
		if (!slice_equal(x, y))
			return slice_has_byte(x, '\\') || json_scalar_compare_loosely(x, y, false) == 0;
		if (!a_goes_on || !b_goes_on)
			return true;
	}
}

static void doubt_arguments(struct search *s)
{
	struct name **names = s->names.items;
	for (size_t i = 0; i < s->names.count && prover_spend(s->p, i); i++)
		for (size_t j = 0; j < i; j++)
			if (interfere(names[i]->text, names[j]->text))
				prover_doubt(s->p, "rules name one argument of a tool in two ways, or beside "
						   "a part of it");
}

/* Writing a choice */

static void add_encoded(struct buffer *out, struct slice text)
{
	for (size_t i = 0; i < text.len; i++)
		if (ascii_is_alphanumeric(text.at[i]) || slice_has_byte(SLICE("-._~"), text.at[i]))
			buffer_add_byte(out, text.at[i]);
		else
			buffer_printf(out, "%%%02X", text.at[i]);
}

void details_add_parameter(struct buffer *query, struct slice name, struct slice value)
{
	add_encoded(query, name);
	buffer_add_byte(query, '=');
	add_encoded(query, value);
}

static void write_query(const struct search *s, struct buffer *out)
{
	CONF_EACH (struct name *, name, s->names)
		CONF_EACH (const struct value, value, (*name)->chosen) {
			buffer_add_string(out, buffer_len(out) ? "&" : "");
			details_add_parameter(out, (*name)->text, value->text);
		}
}

/* Dots in the name lead into nested objects. */
static bool set_argument(json_t *object, const struct name *name)
{
	json_auto_t *array = json_array();
	struct slice rest = name->text, key;
	while (slice_cut(&rest, '.', &key)) {
		if (!json_is_object(json_object_getn(object, (const char *)key.at, key.len)))
			json_object_setn_new(object, (const char *)key.at, key.len, json_object());
		object = json_object_getn(object, (const char *)key.at, key.len);
	}
	CONF_EACH (const struct value, value, name->chosen)
		if (json_array_append_new(array, json_loadb((const char *)value->text.at, value->text.len,
							    JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)))
			return false;
	return !json_object_setn(object, (const char *)key.at, key.len,
				 name->chosen.count == 1 ? json_array_get(array, 0) : array);
}

static void write_arguments(const struct search *s, struct buffer *out)
{
	json_auto_t *object = json_object();
	CONF_EACH (struct name *, name, s->names)
		if ((*name)->chosen.count)
			prover_check(s->p, object && set_argument(object, *name));
	AUTO(freep) char *text = json_dumps(object, JSON_COMPACT);
	prover_check(s->p, text && buffer_add_string(out, text));
}

/* Choosing */

static bool is_of_pillar(const struct search *s, const struct use *use)
{
	for (size_t i = 0; i < PILLAR_COUNT; i++)
		if (s->pillars[i].play == use->play && use->position < s->pillars[i].count)
			return true;
	return false;
}

/* The values that all the pillars that are allow rules match. */
static struct conf_list admitted_values(struct search *s, const struct name *name, struct arena *arena)
{
	struct conf_list values = name->values;
	CONF_EACH (const struct use, use, name->uses) {
		struct conf_list kept = { 0 };
		if (use->play->denies || !is_of_pillar(s, use))
			continue;
		CONF_EACH (const struct value, value, values)
			if (matches(s, use, value->text))
				PUSH(s->p, arena, &kept, struct value, *value);
		values = kept;
	}
	return values;
}

/* Of the values that meet no more than `tolerated`, keeps those that fail a further allow rule or meet a
 * further pillar. It goes from last to first if `backwards`. */
static struct conf_list useful_values(struct search *s, const struct name *name, struct conf_list values,
				      uint64_t tolerated, bool backwards, struct arena *arena)
{
	struct conf_list kept = { 0 }, goals = { 0 };
	CONF_EACH (const struct use, use, name->uses)
		if (use->play->denies == is_of_pillar(s, use))
			PUSH(s->p, arena, &goals, const struct use *, use);
	for (size_t i = 0; i < values.count && prover_spend(s->p, 1); i++) {
		const struct value *value =
			(struct value *)values.items + (backwards ? values.count - 1 - i : i);
		const struct use **open = goals.items;
		size_t before = goals.count;
		if (value->meets & ~tolerated)
			continue;
		for (size_t j = goals.count; j-- > 0;)
			if (matches(s, open[j], value->text) == open[j]->play->denies)
				open[j] = open[--goals.count];
		if (!kept.count || goals.count < before)
			PUSH(s->p, arena, &kept, struct value, *value);
	}
	return kept;
}

/* Each union of what the values meet. */
static struct conf_list find_tolerances(struct search *s, struct conf_list values, struct arena *arena)
{
	AUTO(table_free) struct table seen = { 0 };
	struct conf_list unions = { 0 };
	for (size_t i = 0; i <= unions.count; i++) {
		uint64_t base = i ? ((uint64_t *)unions.items)[i - 1] : 0;
		CONF_EACH (const struct value, value, values) {
			uint64_t joined = base | value->meets;
			if (prover_spend(s->p, 1) &&
			    prover_visit(s->p, arena, &seen, slice_of(&joined, sizeof joined)))
				PUSH(s->p, arena, &unions, uint64_t, joined);
		}
	}
	return unions;
}

static void visit_choice(struct search *s)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(MIB);
	(s->kind == RULE_HTTP ? write_query : write_arguments)(s, &text);
	if (prover_check(s->p, !text.failed) && prover_spend(s->p, 10 + s->names.count))
		s->visit(s->p, s->probe, buffer_slice(&text));
}

/* Chooses values for the open names from `next` on. */
static void choose(struct search *s, size_t next)
{
	struct name **names = s->names.items;
	while (next < s->names.count && !names[next]->is_open)
		next++;
	if (next == s->names.count) {
		visit_choice(s);
		return;
	}
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	struct name *name = names[next];
	struct conf_list values = admitted_values(s, name, &arena),
			 tolerances = find_tolerances(s, values, &arena);
	CONF_EACH (const uint64_t, tolerated, tolerances) {
		if (!prover_spend(s->p, name->uses.count))
			break;
		/* The second pass drops what later values have made needless. */
		name->chosen = useful_values(s, name, values, *tolerated, false, &arena);
		name->chosen = useful_values(s, name, name->chosen, *tolerated, true, &arena);
		choose(s, next + 1);
	}
	name->chosen = (struct conf_list){ 0 };
}

static void try_pillars(struct search *s)
{
	enum { MAX_OPEN = 64 };
	struct value poison = { POISON(s->kind), 0 };
	size_t open = 0;
	CONF_EACH (struct name *, name, s->names) {
		(*name)->is_open = false;
		(*name)->chosen = (struct conf_list){ &poison, *name == s->poisoned };
	}
	for (const struct pillar *pillar = s->pillars; pillar < s->pillars + PILLAR_COUNT; pillar++)
		for (size_t i = 0; i < pillar->count; i++, open++)
			name_at(s, pillar->play, i)->is_open = true;
	if (open > MAX_OPEN)
		prover_doubt(s->p, "a rule names too many parameters or arguments");
	else if (prover_spend(s->p, s->names.count) && (s->poisoned ? !s->poisoned->is_open : open))
		choose(s, 0);
}

static struct pillar whole(const struct search *s, const struct rule_in_play *play)
{
	return (struct pillar){ play, matchers_of(s, play).count };
}

/* Tries no rule of the policy in this place, and then each. Under audit its deny rules count too, as meeting
 * one keeps the request from the allow rules that would fail on it. */
static void try_own_pillars(struct search *s, size_t place)
{
	if (place == BOUNDARY) {
		try_pillars(s);
		return;
	}
	s->pillars[place] = (struct pillar){ 0 };
	try_own_pillars(s, place + 1);
	prover_spend(s->p, s->rules.count / 8);
	CONF_EACH (const struct rule_in_play, play, s->rules) {
		bool serves = play->denies ? s->poisoned && audits(&s->p->own)
					   : play->is_for_stream == (place == STREAM);
		if (play->is_own && serves && prover_spend(s->p, 1)) {
			s->pillars[place] = whole(s, play);
			try_own_pillars(s, place + 1);
		}
	}
}

static void try_failing(struct search *s, const struct rule_in_play *play)
{
	for (size_t i = 0; i < matchers_of(s, play).count && prover_spend(s->p, 1); i++) {
		s->poisoned = name_at(s, play, i);
		s->pillars[BOUNDARY] = (struct pillar){ play, i };
		if (i || !s->poisoned->was_poisoned_first)
			try_own_pillars(s, REQUEST);
		s->poisoned->was_poisoned_first |= !i;
	}
}

static void search_details(struct search *s)
{
	CONF_EACH (const struct rule_in_play, play, s->rules)
		for (size_t i = 0; i < matchers_of(s, play).count; i++)
			add_use(s, play, i);
	CONF_EACH (struct name *, name, s->names)
		find_values(s, *name);
	if (s->kind == RULE_CALL)
		doubt_arguments(s);
	if (!s->names.count || !prover_spend(s->p, 1))
		return;
	try_own_pillars(s, REQUEST);
	CONF_EACH (const struct rule_in_play, play, s->rules)
		if (!play->is_own && play->denies && matchers_of(s, play).count && prover_spend(s->p, 1)) {
			s->pillars[BOUNDARY] = whole(s, play);
			try_own_pillars(s, REQUEST);
		}
	CONF_EACH (const struct rule_in_play, play, s->rules)
		if (!play->is_own)
			try_failing(s, play);
}

void prove_details(struct prover *p, enum rule_kind kind, struct conf_list rules, details_visitor *visit,
		   const struct probe *probe)
{
	struct search s = { p, kind, rules, visit, probe, .arena = PROVER_ARENA };
	visit(p, probe, SLICE_EMPTY);
	search_details(&s);
	table_free(&s.by_text);
	arena_free(&s.arena);
}
