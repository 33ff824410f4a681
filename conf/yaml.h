/* One YAML (or JSON) document as a tree that remembers where each value was written.
 * Repeated keys, a second document, deep nesting and aliases that multiply the document are errors.
 * Every cause reads "SOURCE:LINE:COLUMN: text". */
#pragma once

#include "common/arena.h"
#include "common/error.h"

#define CONF_MAX_TEXT (4 * MIB)

enum conf_kind { CONF_NULL, CONF_SCALAR, CONF_SEQUENCE, CONF_MAPPING };

/* What YAML makes of a scalar. A quoted one is always text. */
enum conf_scalar { CONF_TEXT, CONF_BOOLEAN, CONF_INTEGER, CONF_FLOAT };

struct conf_node {
	enum conf_kind kind;
	enum conf_scalar scalar;
	const char *source;
	unsigned line, column; /* from 1; 0 for what came from a command line */
	struct slice text;     /* a scalar's, followed by a NUL; it holds none */
	/* A sequence has `count` items. A mapping has `count` pairs: a scalar key, then its value. */
	const struct conf_node **items;
	size_t count;
	size_t weight; /* about how many bytes it would take with its aliases written out */
	unsigned height;
};

/* The tree lives in the arena and borrows nothing. An empty document is CONF_NULL. NULL on failure. */
const struct conf_node *conf_parse(struct slice text, const char *source, struct arena *arena,
				   struct error *err);
const struct conf_node *conf_parse_file(const char *path, struct arena *arena, struct error *err);

/* The value under `key`, or NULL. `mapping` may be NULL or of another kind. */
const struct conf_node *conf_find(const struct conf_node *mapping, const char *key);

/* The value under `key`, or else the mapping itself: the place to blame. */
const struct conf_node *conf_at(const struct conf_node *mapping, const char *key);

/* Whether it is NULL, null, or an empty string, sequence or mapping. */
bool conf_is_empty(const struct conf_node *node);

PRINTF(3) void conf_write_error(struct error *err, const struct conf_node *where, const char *format, ...);

/* Yields false, like error_invalid. */
#define conf_error(err, where, ...) (conf_write_error(err, where, __VA_ARGS__), error_false())
