/* Globs of every syntax, compiled to one form: a tree-shaped automaton over bytes, in which any number of
 * patterns share their beginnings. Matching takes time linear in the value, and allocates nothing. */
#pragma once

#include "common/arena.h"

enum glob_syntax {
	GLOB_PATH,      /* `*` stops at `/` */
	GLOB_NAME,      /* `*` stops at `.` */
	GLOB_HOST,      /* NAME if it holds `*`, else text; folded to lower case, as values must be */
	GLOB_BINARY,    /* PATH if it holds `*`, else text */
	GLOB_TEXT,      /* PATH, but `**` is anything wherever it stands */
	GLOB_WIDE_TEXT, /* TEXT, and so is `*` */
	GLOB_METHOD,    /* `*` alone is anything; all else is text */
	GLOB_WILDCARD,  /* as fnmatch: `*` is anything, and there are no braces */
	GLOB_ROUTE,     /* WILDCARD, but empty is anything, and a final `**` segment may be absent */
};

enum {
	GLOB_MAX_LENGTH = 4096,
	GLOB_MAX_ALTERNATIVES = 1024,
	GLOB_MAX_BRACE_DEPTH = 8,
	GLOB_MAX_ACTIVE = 512
};

enum glob_fault { GLOB_SOUND, GLOB_MALFORMED, GLOB_TOO_LARGE };

enum glob_fault glob_check(struct slice pattern, enum glob_syntax syntax);

/* What leads into a state. Below 256 it is that byte. */
enum glob_token {
	GLOB_ONE = 256, /* one byte that is not the separator */
	GLOB_STAR,      /* no byte; the state then loops on all but the separator */
	GLOB_REST,      /* no byte; the state then loops on every byte */
	GLOB_BORDER,    /* no byte, and only at the start or after a separator */
	GLOB_CLASS,     /* plus an index into `classes`: one byte of that class */
};

struct glob_class {
	uint8_t bits[32];
};

struct glob_state {
	uint32_t children;           /* the first; they are adjacent, and sorted by token */
	uint32_t first_id, id_count; /* the patterns that end here, as a rising run of `ids` */
	uint16_t token;
	uint16_t byte_children, child_count;
	/* Not 0 in a loop whose one way on leads, in this many states, to a loop that takes every byte of
	 * that way. While the later is live this one adds nothing, so a run of stars keeps few states live.
	 */
	uint16_t to_heir;
};

struct glob {
	const struct glob_state *states; /* the first is the start */
	size_t state_count;
	const uint32_t *ids;
	size_t id_count;
	const struct glob_class *classes;
	uint8_t separator;
	bool has_classes;
	bool has_fault; /* a pattern was left out */
};

struct glob_pattern {
	struct slice text;
	uint32_t id; /* the caller's */
};

/* These borrow nothing. NULL when memory runs out. */
const struct glob *glob_compile(const struct glob_pattern *patterns, size_t count, enum glob_syntax syntax,
				struct arena *arena);
const struct glob *glob_compile_any(const struct slice *patterns, size_t count, enum glob_syntax syntax,
				    struct arena *arena);

/* FAILED: a pattern has a fault, the value holds NUL, or over GLOB_MAX_ACTIVE states were live at once. */
enum glob_result { GLOB_FAILED, GLOB_MISS, GLOB_HIT };

enum glob_result glob_match(const struct glob *glob, struct slice value);

struct glob_hits {
	const struct glob *glob;
	uint32_t count, taken;
	uint32_t states[GLOB_MAX_ACTIVE];
};

/* Finds the sound patterns that match; false on failure. glob_next then gives each id at least once. */
MUST_CHECK bool glob_search(const struct glob *glob, struct slice value, struct glob_hits *hits);
size_t glob_hit_count(const struct glob_hits *hits);
bool glob_next(struct glob_hits *hits, uint32_t *id);

/* The same a byte at a time. Each fills `to` with the live states, and fails if there are too many. */
struct glob_live {
	uint32_t count;
	uint32_t states[GLOB_MAX_ACTIVE];
};

MUST_CHECK bool glob_start(const struct glob *glob, struct glob_live *to);
MUST_CHECK bool glob_step(const struct glob *glob, const struct glob_live *from, uint8_t byte,
			  struct glob_live *to);

/* Whether a state that is entered by a byte, or loops on one, takes this one. */
static inline bool glob_takes(const struct glob *glob, unsigned token, uint8_t byte)
{
	if (token >= GLOB_CLASS)
		return glob->classes[token - GLOB_CLASS].bits[byte / 8] >> byte % 8 & 1;
	if (token == GLOB_ONE || token == GLOB_STAR)
		return byte != glob->separator;
	return token == byte || token == GLOB_REST;
}

static inline bool glob_loops(unsigned token)
{
	return token == GLOB_STAR || token == GLOB_REST;
}

/* Whether a state is entered without a byte. */
static inline bool glob_is_free(unsigned token)
{
	return glob_loops(token) || token == GLOB_BORDER;
}

/* False stops the walk. */
typedef bool glob_overlap_visitor(void *context, const struct glob_state *a, const struct glob_state *b);

/* Visits each pair of final states, one of `a` and one of `b`, that some value reaches together. Borders
 * count as always open. False if the visitor stopped it, or memory ran out. */
MUST_CHECK bool glob_overlaps(const struct glob *a, const struct glob *b, glob_overlap_visitor *visit,
			      void *context);
