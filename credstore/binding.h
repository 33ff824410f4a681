/* Where a credential may go. As JSON, a binding is {"host": GLOB, "port": NUMBER, "path": ROUTE}. */
#pragma once

#include "common/program.h"
#include "conf/schema.h"

struct binding;

struct binding_list {
	struct binding *items;
	size_t count;
};

/* Appends the binding that HOST[:PORT][/PATH] or an https URL spells. The port defaults to 443. */
MUST_CHECK bool binding_parse(struct slice text, json_t *bindings, struct error *err);
MUST_CHECK bool binding_append(json_t *bindings, struct slice host, int64_t port, struct slice path,
			       struct error *err);

/* `bindings` may be NULL. */
MUST_CHECK bool binding_list_read(const json_t *bindings, struct arena *arena, struct binding_list *list,
				  struct error *err);

/* From the worst to the best. */
enum binding_match { BINDING_ELSEWHERE, BINDING_OTHER_PATH, BINDING_THIS_PATH, BINDING_EVERY_PATH };

/* `path` is canonical. */
enum binding_match binding_list_match(const struct binding_list *list, struct slice host, uint16_t port,
				      struct slice path);

/* Whether a lenient server could take `path` for the path of one of these. */
bool binding_list_resembles(const struct binding_list *list, struct slice path);

/* Whether the caller itself, and not just an ancestor, is one of the trusted executables that `programs`
 * matches. NULL admits every program. */
struct glob;
bool binding_admits_program(const struct glob *programs, const struct program *program);
