#include "credstore/binding.h"

#include "conf/json.h"
#include "inspect/target.h"
#include "policy/glob.h"

#include <ctype.h>

enum { HTTPS_PORT = 443 };

struct binding {
	const struct glob *host;
	uint16_t port;
	struct slice route;
	const struct glob *path; /* NULL for every path */
};

bool binding_append(json_t *bindings, struct slice host, int64_t port, struct slice path, struct error *err)
{
	if (slice_ends_with(host, SLICE(".")))
		host.len--;
	if (glob_check(host, GLOB_HOST) != GLOB_SOUND || glob_check(path, GLOB_ROUTE) != GLOB_SOUND)
		return error_invalid(err, "%.*s%.*s is not a sound pattern", SLICE_ARGS(host),
				     SLICE_ARGS(path));
	json_t *binding = json_pack("{so sI so}", "host", json_of_slice(host), "port", (json_int_t)port,
				    "path", json_of_slice(path));
	return json_array_append_new(bindings, binding) == 0 || error_memory(err);
}

/* As in a policy, a wildcard must leave the last two labels alone. */
static bool is_host(struct slice host)
{
	size_t dots_after_star = 2;
	for (size_t i = 0; i < host.len; i++) {
		if (!isalnum(host.at[i]) && !slice_has_byte(SLICE("-_.:*"), host.at[i]))
			return false;
		dots_after_star = host.at[i] == '*' ? 0 : dots_after_star + (host.at[i] == '.');
	}
	return host.len && dots_after_star >= 2;
}

bool binding_parse(struct slice text, json_t *bindings, struct error *err)
{
	struct slice rest = text, authority, host;
	uint16_t port;
	slice_skip(&rest, SLICE("https://"));
	struct slice path = rest;
	slice_cut(&rest, '/', &authority);
	path = slice_after(path, authority.len);
	if (!target_parse_authority(authority, &host, &port) || !is_host(host) ||
	    slice_starts_with(path, SLICE("//")))
		return error_invalid(err, "`%.*s` is not HOST[:PORT][/PATH]", SLICE_ARGS(text));
	return binding_append(bindings, host, port ? port : HTTPS_PORT, path.len > 1 ? path : SLICE_EMPTY,
			      err);
}

bool binding_list_read(const json_t *bindings, struct arena *arena, struct binding_list *list,
		       struct error *err)
{
	size_t i;
	const json_t *from;
	list->count = json_array_size(bindings);
	list->items = arena_array(arena, list->count, sizeof *list->items);
	if (!list->items)
		return error_memory(err);
	json_array_foreach (bindings, i, from) {
		struct binding *binding = &list->items[i];
		struct slice host = json_member(from, "host"), route = json_member(from, "path");
		bool reads_path =
			route.len && !slice_equal(route, SLICE("**")) && !slice_equal(route, SLICE("/**"));
		binding->port = (uint16_t)json_integer_value(json_object_get(from, "port"));
		binding->host = glob_compile_any(&host, 1, GLOB_HOST, arena);
		binding->path = reads_path ? glob_compile_any(&route, 1, GLOB_ROUTE, arena) : NULL;
		if (!binding->host || (reads_path && !binding->path) ||
		    !arena_copy(arena, route, &binding->route))
			return error_memory(err);
	}
	return true;
}

/* A server that takes an escaped slash or backslash for a separator would leave the bound path here. */
static bool may_climb(struct slice path)
{
	return slice_find(path, SLICE("..%2F"), NULL) || slice_find(path, SLICE("%2F.."), NULL) ||
	       slice_find(path, SLICE("..%5C"), NULL) || slice_find(path, SLICE("%5C.."), NULL);
}

enum binding_match binding_list_match(const struct binding_list *list, struct slice host, uint16_t port,
				      struct slice path)
{
	enum binding_match best = BINDING_ELSEWHERE;
	for (const struct binding *binding = list->items; binding < list->items + list->count; binding++) {
		if (binding->port != port || glob_match(binding->host, host) != GLOB_HIT)
			continue;
		if (!binding->path)
			return BINDING_EVERY_PATH;
		if (best != BINDING_THIS_PATH)
			best = glob_match(binding->path, path) == GLOB_HIT && !may_climb(path)
				       ? BINDING_THIS_PATH
				       : BINDING_OTHER_PATH;
	}
	return best;
}

/* Servers often ignore case, a final slash or a suffix such as .json. */
bool binding_list_resembles(const struct binding_list *list, struct slice path)
{
	for (const struct binding *binding = list->items; binding < list->items + list->count; binding++) {
		struct slice route = binding->route;
		if (slice_ends_with(route, SLICE("/")))
			route.len--;
		struct slice rest = slice_after(path, route.len);
		if (slice_starts_with_nocase(path, route) && (!rest.len || !isalnum(rest.at[0])))
			return true;
	}
	return false;
}

bool binding_admits_program(const struct glob *programs, const struct program *program)
{
	return !programs ||
	       (program->identity == PROGRAM_KNOWN && program->images[0].trust == IMAGE_TRUSTED &&
		glob_match(programs, program->images[0].path) == GLOB_HIT);
}
