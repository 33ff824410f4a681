/* Picks a document's operation and gathers its top-level fields. Each fragment is visited once, so cycles and
 * fan-out cost nothing. */
#include "inspect/graphql_syntax.h"

struct entry {
	const struct graphql_definition *definition;
	struct entry *next_pending;
	bool is_reached;
};

/* Every definition, sorted by kind and name. */
struct index {
	struct entry *entries;
	size_t count;
};

static int compare_entries(const void *first, const void *second)
{
	const struct graphql_definition *a = ((const struct entry *)first)->definition;
	const struct graphql_definition *b = ((const struct entry *)second)->definition;
	if (a->is_fragment != b->is_fragment)
		return a->is_fragment - b->is_fragment;
	if (a->name.len != b->name.len)
		return a->name.len < b->name.len ? -1 : 1;
	return a->name.len ? memcmp(a->name.at, b->name.at, a->name.len) : 0;
}

static struct entry *find(const struct index *index, bool is_fragment, struct slice name)
{
	struct graphql_definition wanted = { .is_fragment = is_fragment, .name = name };
	struct entry key = { .definition = &wanted };
	return bsearch(&key, index->entries, index->count, sizeof key, compare_entries);
}

static bool build_index(const struct graphql_outline *outline, struct arena *scratch, struct index *index,
			struct error *err)
{
	*index = (struct index){ arena_array(scratch, outline->definition_count, sizeof *index->entries), 0 };
	if (!index->entries)
		return error_memory(err);
	for (const struct graphql_definition *d = outline->definitions; d; d = d->next)
		index->entries[index->count++].definition = d;
	qsort(index->entries, index->count, sizeof *index->entries, compare_entries);
	return true;
}

/* Servers disagree on which of two namesakes counts, and on what a missing fragment means. */
static bool check_names(const struct index *index, struct error *err)
{
	for (size_t i = 0; i < index->count; i++) {
		const struct graphql_definition *d = index->entries[i].definition;
		if (i && d->name.len && compare_entries(&index->entries[i - 1], &index->entries[i]) == 0)
			return error_invalid(err, "the GraphQL %s %.*s is defined twice",
					     d->is_fragment ? "fragment" : "operation", SLICE_ARGS(d->name));
		for (const struct graphql_selection *s = d->selections; s; s = s->next)
			if (s->is_spread && !find(index, true, s->name))
				return error_invalid(err, "the GraphQL fragment %.*s is not defined",
						     SLICE_ARGS(s->name));
	}
	return true;
}

static bool choose(const struct index *index, struct slice name, struct entry **chosen, struct error *err)
{
	if (name.len) {
		*chosen = find(index, false, name);
		return *chosen || error_invalid(err, "the GraphQL document has no operation named %.*s",
						SLICE_ARGS(name));
	}
	*chosen = &index->entries[0];
	if (index->entries[0].definition->is_fragment)
		return error_invalid(err, "the GraphQL document has no operation");
	if (index->count > 1 && !index->entries[1].definition->is_fragment)
		return error_invalid(err,
				     "the GraphQL document has several operations, but no operationName");
	return true;
}

static void gather_fields(const struct index *index, struct entry *pending,
			  struct graphql_operation *operation)
{
	while (pending) {
		const struct graphql_selection *s = pending->definition->selections;
		pending = pending->next_pending;
		for (; s; s = s->next) {
			if (!s->is_spread) {
				operation->fields[operation->field_count++] = s->name;
				continue;
			}
			struct entry *fragment = s->is_top_level ? find(index, true, s->name) : NULL;
			if (fragment && !fragment->is_reached) {
				fragment->is_reached = true;
				fragment->next_pending = pending;
				pending = fragment;
			}
		}
	}
}

bool graphql_parse(struct slice document, struct slice name, struct arena *arena,
		   struct graphql_operation *operation, struct error *err)
{
	max_align_t space[4 * KIB / sizeof(max_align_t)];
	AUTO(arena_free) struct arena scratch = arena_on(space, sizeof space, SIZE_MAX);
	struct graphql_outline outline;
	struct index index;
	struct entry *chosen;
	if (!graphql_syntax_outline(document, &scratch, &outline, err) ||
	    !build_index(&outline, &scratch, &index, err) || !check_names(&index, err) ||
	    !choose(&index, name, &chosen, err))
		return false;
	*operation = (struct graphql_operation){
		.type = chosen->definition->type,
		.name = chosen->definition->name,
		.fields = arena_alloc(arena, outline.field_count * sizeof *operation->fields),
	};
	if (!operation->fields)
		return error_memory(err);
	gather_fields(&index, chosen, operation);
	return true;
}
