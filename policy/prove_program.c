/* Callers and their ancestors. An entry brings deny rules and routes as well as rights, so more ancestors can
 * mean less: each set of entries that some lineage meets is a case of its own. */
#include "policy/prove_search.h"

struct search {
	struct prover *p;
	struct probe probe;
	struct arena arena, scratch;
	struct conf_list images;   /* of struct program_image: one for each class */
	struct conf_list lineages; /* of struct program: one for each set of entries */
	struct table met;
};

static void find_images(struct search *s, struct conf_list endpoints)
{
	AUTO(table_free) struct table digests = { 0 }, patterns = { 0 };
	struct splitter splitter = { .p = s->p, .arena = &s->arena };
	struct conf_list pins = { 0 };
	CONF_EACH (const struct policy_endpoint *, e, endpoints)
		CONF_EACH (const struct policy_binary, binary, (*e)->entry->binaries) {
			s->p->connection_cost += binary->glob ? STEP_PARTS / 2 : 1;
			if (binary->sha256.len &&
			    prover_visit(s->p, &s->arena, &digests, slice_of(binary->digest, SHA256_SIZE)))
				PUSH(s->p, &s->arena, &pins, const uint8_t *, binary->digest);
			if (binary->resolved.len)
				splitter_add_text(&splitter, binary->resolved);
			if (!prover_visit(s->p, &s->arena, &patterns, binary->path))
				continue;
			if (binary->glob)
				splitter_add(&splitter, binary->glob);
			else
				splitter_add_text(&splitter, binary->path);
		}
	struct conf_list paths = splitter_split(&splitter, SHAPE_FILE);
	CONF_EACH (struct slice, path, paths) {
		struct program_image image = { *path, .trust = IMAGE_TRUSTED };
		PUSH(s->p, &s->arena, &s->images, struct program_image, image);
		image.hashed = true;
		for (size_t i = 0; i < pins.count && prover_spend(s->p, 1); i++) {
			memcpy(image.sha256, ((const uint8_t **)pins.items)[i], SHA256_SIZE);
			PUSH(s->p, &s->arena, &s->images, struct program_image, image);
		}
	}
}

/* Makes it the probe's program. The key, which stands for the entries that it meets, lasts until the next. */
static struct slice meet(struct search *s, struct program program)
{
	arena_free(&s->scratch);
	s->probe.trial.program = program;
	return prover_connect(s->p, &s->probe, &s->scratch);
}

static bool meets_new(struct search *s, struct table *met, struct program program)
{
	return prover_spend(s->p, 1) && prover_visit(s->p, &s->arena, met, meet(s, program));
}

static struct program program_of(const struct program_image *images, size_t count)
{
	return (struct program){ PROGRAM_KNOWN, .images = images, .image_count = count };
}

static const struct program anonymous = { .identity = PROGRAM_ANONYMOUS };
static const struct program_image tainted = { SLICE_INIT("/x"), SLICE_INIT("it is tainted"),
					      .trust = IMAGE_TAINTED };

static void add_lineage(struct search *s, struct program program)
{
	struct slice images = slice_of(program.images, program.image_count * sizeof *program.images);
	struct program_image *kept = arena_alloc(&s->arena, images.len);
	if (!prover_check(s->p, kept))
		return;
	program.images = memcpy(kept, images.at, images.len);
	PUSH(s->p, &s->arena, &s->lineages, struct program, program);
}

/* The first lineage meets only the entries that every program does. */
static void add_bare_lineage(struct search *s, struct slice for_anyone)
{
	const struct program_image *caller = &tainted;
	CONF_EACH (const struct program_image, image, s->images)
		if (caller == &tainted && prover_spend(s->p, 1) &&
		    slice_equal(meet(s, program_of(image, 1)), for_anyone))
			caller = image;
	prover_visit(s->p, &s->arena, &s->met, for_anyone);
	add_lineage(s, program_of(caller, 1));
}

/* Callers that meet the same entries are each examined, so that every new program is reported. */
static void prove_callers(struct search *s)
{
	struct slice for_anyone = prover_copy(s->p, &s->arena, meet(s, anonymous));
	prove_connection(s->p, &s->probe);
	add_bare_lineage(s, for_anyone);
	CONF_EACH (const struct program_image, image, s->images) {
		if (!prover_spend(s->p, 1))
			return;
		struct slice key = meet(s, program_of(image, 1));
		bool is_new = prover_visit(s->p, &s->arena, &s->met, key);
		if (is_new)
			add_lineage(s, program_of(image, 1));
		if ((is_new || !image->hashed) && !slice_equal(key, for_anyone))
			prove_connection(s->p, &s->probe);
	}
}

/* Keeps one image for each set of entries that an ancestor can hand down. */
static struct conf_list find_ancestors(struct search *s)
{
	AUTO(table_free) struct table handed_down = { 0 };
	struct conf_list ancestors = { 0 };
	meets_new(s, &handed_down, anonymous);
	CONF_EACH (const struct program_image, image, s->images)
		if (meets_new(s, &handed_down, program_of((struct program_image[]){ tainted, *image }, 2)))
			PUSH(s->p, &s->arena, &ancestors, struct program_image, *image);
	return ancestors;
}

static void prove_descendants(struct search *s, struct program lineage, struct conf_list ancestors)
{
	struct program_image images[PROGRAM_MAX_IMAGES];
	if (lineage.image_count == COUNT_OF(images))
		return;
	memcpy(images, lineage.images, lineage.image_count * sizeof *images);
	struct program longer = program_of(images, lineage.image_count + 1);
	CONF_EACH (const struct program_image, ancestor, ancestors) {
		images[lineage.image_count] = *ancestor;
		if (meets_new(s, &s->met, longer)) {
			add_lineage(s, longer);
			prove_connection(s->p, &s->probe);
		}
	}
}

/* It changes nothing in how the requests that other endpoints allow are read, or where they may go. */
static bool is_simple(const struct policy_endpoint *e)
{
	return e->protocol <= PROTOCOL_REST && e->tls != TLS_SKIP && !e->route &&
	       e->enforcement != ENFORCEMENT_AUDIT && !e->allow_encoded_slash && !e->allowed_ips.count &&
	       !e->has_credential_settings && e->entry->source->kind != SOURCE_PROVIDER;
}

static bool only_adds_to(const struct policy_endpoint *e, const struct policy_endpoint *other)
{
	bool only_adds = is_simple(e) && !e->deny_rules.count && !e->has_ask_rule &&
			 e->inspected == other->inspected && slice_equal(e->host, other->host) &&
			 e->public_only == other->public_only;
	CONF_EACH (const struct policy_allow, item, e->rules)
		only_adds &= !item->allow.query.count && !glob_check(item->allow.path, GLOB_PATH);
	return only_adds;
}

static bool is_for_anyone(const struct policy_endpoint *e)
{
	bool is_for_anyone = false;
	CONF_EACH (const struct policy_binary, binary, e->entry->binaries)
		is_for_anyone |= binary->is_any_program;
	return is_for_anyone;
}

/* If a further ancestor takes nothing from the boundary, and the policy needs one entry for a request and one
 * for the stream after it, then two images show any excess. */
static bool are_pairs_enough(const struct search *s, struct conf_list endpoints)
{
	const struct policy *own = s->p->own.policy;
	const struct policy_endpoint *first = NULL;
	bool are_simple = !ip_parse(s->probe.trial.host, &(struct ip){ 0 }), is_constant = true,
	     only_adds = true;
	CONF_EACH (const struct policy_endpoint *, each, endpoints) {
		const struct policy_endpoint *e = *each;
		if (e->order < own->endpoint_count && own->endpoints[e->order] == e) {
			are_simple &= is_simple(e);
			continue;
		}
		first = first ? first : e;
		is_constant &= is_for_anyone(e);
		only_adds &= only_adds_to(e, first);
	}
	return are_simple && (is_constant || only_adds);
}

void prove_programs(struct prover *p, const struct probe *probe, struct conf_list endpoints)
{
	struct search s = { p, *probe, .arena = PROVER_ARENA, .scratch = PROVER_ARENA };
	size_t singles = 0;
	find_images(&s, endpoints);
	prove_callers(&s);
	struct conf_list ancestors = find_ancestors(&s);
	bool stops_at_pairs = ancestors.count > 1 && are_pairs_enough(&s, endpoints);
	for (size_t i = 0; i < (singles && stops_at_pairs ? singles : s.lineages.count) && prover_spend(p, 1);
	     i++) {
		prove_descendants(&s, ((struct program *)s.lineages.items)[i], ancestors);
		singles = i ? singles : s.lineages.count; /* the callers, and the bare one's descendants */
	}
	table_free(&s.met);
	arena_free(&s.scratch);
	arena_free(&s.arena);
}
