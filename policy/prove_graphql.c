/* GraphQL operations. What lets a set of fields through lets each part of it through, so beside the single
 * fields only the largest sets that the policy takes need trying. */
#include "common/text.h"
#include "policy/prove_search.h"

struct search {
	struct prover *p;
	const struct probe *probe;
	struct graphql_operation operation; /* its type and name are settled */
	struct arena arena;
	struct table sets;
};

/* Sends one member of an envelope in the way that the probe calls for. */
static bool try_envelope(struct prover *p, struct probe probe, struct slice member, struct slice value)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(MIB);
	struct trial *trial = &probe.trial;
	if (!trial->has_message && slice_equal(trial->method, SLICE("GET"))) {
		buffer_add(&text, trial->target);
		buffer_add_byte(&text, slice_has_byte(trial->target, '?') ? '&' : '?');
		details_add_parameter(&text, member, value);
		trial->target = buffer_slice(&text);
		return prover_check(p, !text.failed) && probe_try(p, &probe);
	}
	buffer_printf(&text, "%s{\"%.*s\":",
		      trial->has_message ? "{\"type\":\"subscribe\",\"id\":\"1\",\"payload\":" : "",
		      SLICE_ARGS(member));
	text_add_json(&text, value);
	buffer_add_string(&text, trial->has_message ? "}}" : "}");
	*(trial->has_message ? &trial->message : &trial->body) = buffer_slice(&text);
	return prover_check(p, !text.failed) && probe_try_content(p, &probe);
}

static bool try_fields(const struct search *s, struct conf_list fields)
{
	AUTO(buffer_free) struct buffer document = buffer_with_limit(MIB);
	struct probe probe = *s->probe;
	probe.facet = graphql_type_name(s->operation.type);
	buffer_printf(&document, "%.*s %.*s%s{", SLICE_ARGS(probe.facet), SLICE_ARGS(s->operation.name),
		      s->operation.name.len ? " " : "");
	CONF_EACH (struct slice, field, fields)
		buffer_printf(&document, " %.*s", SLICE_ARGS(*field));
	buffer_add_string(&document, " }");
	probe.act = "running the GraphQL";
	probe.subject = buffer_slice(&document);
	return prover_check(s->p, !document.failed) &&
	       try_envelope(s->p, probe, SLICE("query"), probe.subject);
}

/* Asks the rules alone, so that a set may be larger than any body. */
static bool takes(const struct search *s, const struct side *side, struct conf_list fields)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	struct graphql_operation operation = s->operation;
	struct policy_decision decision = { 0 };
	struct policy_request held;
	struct slice type, name;
	operation.fields = fields.items;
	operation.field_count = fields.count;
	prover_spend(s->p, 10 + fields.count * (1 + side->scope->count));
	side->scope->holdable = s->probe->trial.has_message ? NULL : &held;
	scope_judge_operations(side->scope, &(struct graphql_request){ .operations = &operation, .count = 1 },
			       &arena, (struct operation_verdict){ &decision, &type, &name, NULL });
	side->scope->holdable = NULL;
	return decision.verdict;
}

/* Drops what the boundary's refusal does not need, in ever smaller runs. */
static void try_least(const struct search *s, struct conf_list fields)
{
	AUTO(freep) struct slice *room = calloc(2 * fields.count, sizeof *room);
	if (!prover_check(s->p, room))
		return;
	struct slice *kept = memcpy(room, fields.items, fields.count * sizeof *room),
		     *rest = room + fields.count;
	for (size_t run = fields.count / 2; run; run /= 2)
		for (size_t at = 0;
		     at + run <= fields.count && run < fields.count && prover_spend(s->p, 1);) {
			memcpy(rest, kept, at * sizeof *rest);
			memcpy(rest + at, kept + at + run, (fields.count - at - run) * sizeof *rest);
			if (takes(s, &s->p->boundary, (struct conf_list){ rest, fields.count - run })) {
				at += run;
			} else {
				fields.count -= run;
				memcpy(kept, rest, fields.count * sizeof *rest);
			}
		}
	try_fields(s, (struct conf_list){ kept, fields.count });
}

/* For each of the policy's allow rules, a struct conf_list of those of the fields that it covers. */
static void group_by_rule(struct search *s, struct conf_list fields, struct arena *arena,
			  struct table *groups, struct conf_list *order)
{
	CONF_EACH (struct slice, field, fields) {
		struct conf_list rules = prover_find_rules(s->p, arena, RULE_OPERATION, *field);
		CONF_EACH (const struct rule_in_play, play, rules) {
			struct slice key = slice_of(&play->rule, sizeof play->rule);
			struct conf_list *group = table_get(groups, key);
			if (!play->is_own || play->denies || !prover_spend(s->p, 2))
				continue;
			if (!group) {
				group = arena_array(arena, 1, sizeof *group);
				if (!prover_check(s->p, group && table_put(groups, key, group)) || !group)
					return;
				PUSH(s->p, arena, order, struct conf_list *, group);
			}
			if (!group->count || ((struct slice *)group->items)[group->count - 1].at != field->at)
				PUSH(s->p, arena, group, struct slice, *field);
		}
	}
}

static void try_subsets(struct search *s, struct conf_list fields, unsigned depth)
{
	enum { MAX_DEPTH = 64 };
	AUTO(table_free) struct table groups = { 0 };
	struct conf_list order = { 0 };
	if (fields.count < 2 || !prover_spend(s->p, 1) ||
	    !prover_visit(s->p, &s->arena, &s->sets,
			  slice_of(fields.items, fields.count * sizeof(struct slice))) ||
	    takes(s, &s->p->boundary, fields))
		return;
	if (takes(s, &s->p->own, fields)) {
		try_least(s, fields);
	} else if (prover_check(s->p, depth < MAX_DEPTH)) {
		group_by_rule(s, fields, &s->arena, &groups, &order);
		CONF_EACH (struct conf_list *, group, order)
			try_subsets(s, **group, depth + 1);
	}
}

static void prove_fields(struct prover *p, const struct probe *probe, struct graphql_operation operation,
			 struct conf_list fields)
{
	struct search s = { p, probe, operation, .arena = PROVER_ARENA };
	struct conf_list taken = { 0 };
	bool has_rules = side_protocol(&p->boundary) == side_protocol(&p->own);
	CONF_EACH (struct slice, field, fields) {
		struct conf_list single = { field, 1 };
		if (field->len && prover_spend(p, 5) && try_fields(&s, single) && has_rules &&
		    takes(&s, &p->boundary, single))
			PUSH(p, &s.arena, &taken, struct slice, *field);
	}
	try_subsets(&s, taken, 0);
	table_free(&s.sets);
	arena_free(&s.arena);
}

static void add_index(struct splitter *names, struct splitter *fields, const struct rule_index *index)
{
	if (index->kind != RULE_OPERATION)
		return;
	splitter_add(names, index->by_name);
	splitter_add(fields, index->by_key);
	for (size_t i = 0; i < index->count; i++)
		splitter_add(names, index->rules[i]->name_glob);
	prover_spend(names->p, index->count);
}

static void prove_persisted(struct prover *p, struct probe probe, struct splitter *keys)
{
	struct conf_list witnesses = splitter_split(keys, SHAPE_TEXT);
	probe.act = "running the persisted query";
	CONF_EACH (struct slice, key, witnesses) {
		probe.subject = *key;
		if (prover_spend(p, 1))
			try_envelope(p, probe, SLICE("id"), *key);
	}
}

void prove_operations(struct prover *p, const struct probe *probe)
{
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	struct splitter names = { .p = p, .arena = &arena }, fields = names, keys = names;
	EACH_SIDE (side, p)
		for (size_t i = 0; i < side_endpoint_count(side); i++) {
			const struct policy_endpoint *e = side->scope->endpoints[i].endpoint;
			add_index(&names, &fields, &e->message_allow);
			add_index(&names, &fields, &e->message_deny);
			for (size_t j = 0; j < e->graphql_persisted_queries.count; j++)
				splitter_add_text(&keys, e->graphql_persisted_queries.keys[j]->text);
		}
	struct conf_list name_list = splitter_split(&names, SHAPE_NAME),
			 field_list = splitter_split(&fields, SHAPE_NAME);
	for (enum graphql_type type = GRAPHQL_QUERY; type <= GRAPHQL_SUBSCRIPTION; type++)
		CONF_EACH (struct slice, name, name_list)
			if (prover_spend(p, 1))
				prove_fields(p, probe,
					     (struct graphql_operation){ .type = type, .name = *name },
					     field_list);
	prove_persisted(p, *probe, &keys);
}
