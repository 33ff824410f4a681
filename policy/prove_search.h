/* How a proof is found. Each place of a request (host, program, path, tool...) is split into the classes that
 * the two policies' compiled globs tell apart, one inside the other, so that only the globs still in play
 * split the next. One witness stands for each class, and the evaluator judges the witnesses.
 * Wherever a witness may not stand for its whole class, the search records a doubt. */
#pragma once

#include "common/table.h"
#include "policy/prove.h"
#include "policy/prove_shape.h"
#include "policy/scope.h"

/* For each of the nested levels of the search. */
#define PROVER_ARENA arena_with_limit(PROOF_MAX_MEMORY / 16)

enum { STEP_PARTS = 32 };

struct side {
	const struct policy *policy;
	struct policy_connection connection;
	struct policy_scope *scope; /* for the current path; NULL if requests are not read */
};

enum prover_pace {
	PROVER_GOING,
	PROVER_LEAVING, /* nothing more is wanted of the current connection */
	PROVER_STOPPED,
};

struct prover {
	struct side own, boundary;
	struct proof *proof;
	struct proof_options options;
	enum prover_pace pace;
	bool has_shown_connection; /* some probe on it was an excess */
	size_t excess_count;
	struct excess **last;
	size_t connection_cost; /* of judging one image, in STEP_PARTS */
	size_t rules_in_play;   /* each adds to the cost of judging a request */

	struct arena arena;
	struct table visited;  /* see prover_visit */
	struct table reported; /* from a cause to its struct excess */
	struct shape_moves *moves[SHAPE_COUNT][SHAPE_DEAD];
};

#define EACH_SIDE(side, p) \
	for (struct side * (side) = &(p)->own; (side); (side) = (side) == &(p)->own ? &(p)->boundary : NULL)

static inline enum protocol side_protocol(const struct side *side)
{
	return side->scope ? side->scope->protocol : PROTOCOL_NONE;
}

static inline size_t side_endpoint_count(const struct side *side)
{
	return side->scope ? side->scope->count : 0;
}

/* Bookkeeping (prove.c). When steps or memory run out the prover stops, so results may be used unchecked as
 * long as each loop goes by prover_spend. */

/* False if the search is not to go on. */
bool prover_spend(struct prover *p, uint64_t steps);
void prover_doubt(struct prover *p, const char *reason);

void prover_give_up(struct prover *p, const char *reason);

/* Passes on whether memory sufficed. */
static inline bool prover_check(struct prover *p, bool had_memory)
{
	if (!had_memory)
		prover_give_up(p,
			       "the policies tell too many cases apart for the memory that a proof may take");
	return had_memory;
}

struct slice prover_copy(struct prover *p, struct arena *arena, struct slice bytes);

/* A copy of what the buffer holds. It frees the buffer. */
struct slice prover_take(struct prover *p, struct arena *arena, struct buffer *text);

void prover_push(struct prover *p, struct arena *arena, struct conf_list *list, const void *item,
		 size_t size);
#define PUSH(p, arena, list, type, ...) \
	prover_push(p, arena, list, (__typeof__(type)[]){ __VA_ARGS__ }, sizeof(type))

/* Adds a copy of the key to the set. False if it was there. */
bool prover_visit(struct prover *p, struct arena *arena, struct table *set, struct slice key);

/* NULL when no more are wanted, or there is no memory. */
struct excess *prover_add_excess(struct prover *p, struct excess excess);

/* Classes (prove_split.c) */

struct splitter {
	struct prover *p;
	struct arena *arena;
	struct conf_list globs, texts;
};

/* `glob` may be NULL. */
void splitter_add(struct splitter *s, const struct glob *glob);

/* Makes a value a class by itself. */
void splitter_add_text(struct splitter *s, struct slice text);

/* A shortest value of each class, as a list of struct slice. The plain ones come first. */
struct conf_list splitter_split(struct splitter *s, enum shape shape);

/* Probes (prove_probe.c) */

struct probe {
	struct trial trial;
	/* For the words: what it does, to what, with which arguments, and what else is remarkable. */
	const char *act;
	struct slice subject, arguments;
	const char *remark;
	struct slice facet;  /* how it is listed beside an earlier excess with the same cause */
	bool may_be_refused; /* for its form, by the policy too */
};

/* Records any excess, and returns whether the policy lets it through. */
bool probe_try(struct prover *p, const struct probe *probe);

/* The same for one with a body or message, which is also tried with a secret in it and at great length. */
bool probe_try_content(struct prover *p, const struct probe *probe);

/* For an excess that is known without trying. */
void probe_report_traffic(struct prover *p, const struct probe *probe);
void probe_report_setting(struct prover *p, const struct probe *probe, const char *setting);

/* The copy that it was made from keeps its headers. */
void probe_add_header(struct prover *p, struct arena *arena, struct probe *probe, const char *name,
		      struct slice value);

/* prove_words.c. NULL when out of memory. */
const char *probe_words(const struct probe *probe, const struct excess *excess, struct arena *arena);

/* Queries and arguments (prove_details.c) */

struct rule_in_play {
	const struct policy_rule *rule;
	const struct policy_endpoint *endpoint;
	bool is_own, denies;
	bool asks;          /* which matches as denying does */
	bool is_for_stream; /* it has a say only in what follows an upgrade */
};

/* Both sides' rules of this kind that a path or tool leads to. */
struct conf_list prover_find_rules(struct prover *p, struct arena *arena, enum rule_kind kind,
				   struct slice key);

typedef void details_visitor(struct prover *p, const struct probe *probe, struct slice details);

/* Visits the query strings (RULE_HTTP) or objects of arguments (RULE_CALL) that are worth trying against
 * these rules. The first is empty. */
void prove_details(struct prover *p, enum rule_kind kind, struct conf_list rules, details_visitor *visit,
		   const struct probe *probe);

void details_add_parameter(struct buffer *query, struct slice name, struct slice value);

/* The levels, from the outside in. Each takes a probe that holds what the outer ones have settled. */

void prove_sandbox(struct prover *p);
void prove_hosts(struct prover *p);
void prove_programs(struct prover *p, const struct probe *probe, struct conf_list endpoints);
void prove_connection(struct prover *p, const struct probe *probe);
void prove_requests(struct prover *p, const struct probe *probe);
void prove_operations(struct prover *p, const struct probe *probe);
void prove_calls(struct prover *p, const struct probe *probe);

/* Judges the probe's connection on both sides, and returns a key for the endpoints and middlewares it meets.
 */
struct slice prover_connect(struct prover *p, const struct probe *probe, struct arena *arena);
