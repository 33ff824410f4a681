/* Recursive descent. Each function reads one production, from its first token on. */
#include "inspect/graphql_syntax.h"

#include "inspect/graphql_lexer.h"

struct parser {
	struct graphql_lexer lexer;
	struct arena *arena;
	struct graphql_outline *outline;
	struct graphql_selection **last_selection;
	unsigned depth;
};

struct slice graphql_type_name(enum graphql_type type)
{
	static const struct slice names[] = {
		[GRAPHQL_QUERY] = SLICE_INIT("query"),
		[GRAPHQL_MUTATION] = SLICE_INIT("mutation"),
		[GRAPHQL_SUBSCRIPTION] = SLICE_INIT("subscription"),
	};
	return names[type];
}

static bool is_at(const struct parser *p, int token)
{
	return p->lexer.token == token;
}

static bool take(struct parser *p, int token)
{
	if (!is_at(p, token))
		return false;
	graphql_lexer_advance(&p->lexer);
	return true;
}

static bool take_keyword(struct parser *p, struct slice keyword)
{
	return slice_equal(p->lexer.text, keyword) && take(p, GRAPHQL_TOKEN_NAME);
}

static bool complain(struct parser *p, const char *expected)
{
	graphql_lexer_complain(&p->lexer, expected);
	return false;
}

static bool expect(struct parser *p, int token, const char *expected)
{
	return take(p, token) || complain(p, expected);
}

static bool expect_name(struct parser *p)
{
	return expect(p, GRAPHQL_TOKEN_NAME, "a name");
}

static bool descend(struct parser *p)
{
	return ++p->depth <= GRAPHQL_MAX_DEPTH ||
	       error_limit(p->lexer.err, "the GraphQL document is nested over %d deep", GRAPHQL_MAX_DEPTH);
}

static bool parse_until(struct parser *p, int closer, bool (*parse_item)(struct parser *))
{
	while (!take(p, closer))
		if (!parse_item(p))
			return false;
	return true;
}

/* If there is an opening parenthesis: one or more items and the closing one. */
static bool parse_parenthesised(struct parser *p, bool (*parse_item)(struct parser *))
{
	return !take(p, '(') || (parse_item(p) && parse_until(p, ')', parse_item));
}

static bool parse_argument(struct parser *p);

static bool parse_value(struct parser *p)
{
	if (take(p, '$'))
		return expect_name(p);
	bool is_list = take(p, '[');
	if (!is_list && !take(p, '{'))
		return take(p, GRAPHQL_TOKEN_NAME) || take(p, GRAPHQL_TOKEN_NUMBER) ||
		       expect(p, GRAPHQL_TOKEN_STRING, "a value");
	bool is_valid =
		descend(p) && parse_until(p, is_list ? ']' : '}', is_list ? parse_value : parse_argument);
	p->depth--;
	return is_valid;
}

static bool parse_argument(struct parser *p)
{
	return expect_name(p) && expect(p, ':', "a colon") && parse_value(p);
}

static bool parse_directives(struct parser *p)
{
	while (take(p, '@'))
		if (!expect_name(p) || !parse_parenthesised(p, parse_argument))
			return false;
	return true;
}

static bool parse_type(struct parser *p)
{
	if (take(p, '[')) {
		if (!descend(p) || !parse_type(p) || !expect(p, ']', "a closing bracket"))
			return false;
		p->depth--;
	} else if (!expect_name(p)) {
		return false;
	}
	take(p, '!');
	return true;
}

static bool parse_variable(struct parser *p)
{
	take(p, GRAPHQL_TOKEN_STRING);
	return expect(p, '$', "a variable") && expect_name(p) && expect(p, ':', "a colon") && parse_type(p) &&
	       (!take(p, '=') || parse_value(p)) && parse_directives(p);
}

static bool keep_selection(struct parser *p, struct slice name, bool is_spread, bool is_top_level)
{
	struct graphql_selection *selection = arena_alloc(p->arena, sizeof *selection);
	if (!selection)
		return error_memory(p->lexer.err);
	*selection = (struct graphql_selection){ NULL, name, is_spread, is_top_level };
	*p->last_selection = selection;
	p->last_selection = &selection->next;
	p->outline->field_count += !is_spread;
	return true;
}

static bool parse_set(struct parser *p, bool is_top_level);

static bool parse_field(struct parser *p, bool is_top_level)
{
	struct slice name = p->lexer.text;
	if (!expect(p, GRAPHQL_TOKEN_NAME, "a field"))
		return false;
	if (take(p, ':')) {
		name = p->lexer.text;
		if (!expect_name(p))
			return false;
	}
	return (!is_top_level || keep_selection(p, name, false, true)) &&
	       parse_parenthesised(p, parse_argument) && parse_directives(p) &&
	       (!is_at(p, '{') || parse_set(p, false));
}

static bool parse_after_spread(struct parser *p, bool is_top_level)
{
	struct slice name = p->lexer.text;
	if (take_keyword(p, SLICE("on"))) {
		if (!expect_name(p))
			return false;
	} else if (take(p, GRAPHQL_TOKEN_NAME)) {
		return keep_selection(p, name, true, is_top_level) && parse_directives(p);
	}
	return parse_directives(p) && parse_set(p, is_top_level);
}

static bool parse_set(struct parser *p, bool is_top_level)
{
	if (!expect(p, '{', "an opening brace") || !descend(p))
		return false;
	do {
		if (!(take(p, GRAPHQL_TOKEN_SPREAD) ? parse_after_spread : parse_field)(p, is_top_level))
			return false;
	} while (!take(p, '}'));
	p->depth--;
	return true;
}

static bool parse_fragment_head(struct parser *p, struct graphql_definition *definition)
{
	definition->is_fragment = true;
	definition->name = p->lexer.text;
	if (slice_equal(definition->name, SLICE("on")))
		return complain(p, "a fragment's name");
	return expect_name(p) && (take_keyword(p, SLICE("on")) || complain(p, "`on`")) && expect_name(p);
}

static bool parse_operation_head(struct parser *p, struct graphql_definition *definition)
{
	while (!take_keyword(p, graphql_type_name(definition->type))) {
		if (definition->type == GRAPHQL_SUBSCRIPTION)
			return complain(p, "an operation or a fragment");
		definition->type++;
	}
	struct slice name = p->lexer.text;
	if (take(p, GRAPHQL_TOKEN_NAME))
		definition->name = name;
	return parse_parenthesised(p, parse_variable);
}

static bool parse_definition(struct parser *p)
{
	struct graphql_definition *definition = arena_array(p->arena, 1, sizeof *definition);
	if (!definition)
		return error_memory(p->lexer.err);
	definition->next = p->outline->definitions;
	p->outline->definitions = definition;
	p->outline->definition_count++;
	p->last_selection = &definition->selections;
	if (is_at(p, '{'))
		return parse_set(p, true);
	take(p, GRAPHQL_TOKEN_STRING);
	return (take_keyword(p, SLICE("fragment")) ? parse_fragment_head
						   : parse_operation_head)(p, definition) &&
	       parse_directives(p) && parse_set(p, true);
}

bool graphql_syntax_outline(struct slice document, struct arena *arena, struct graphql_outline *outline,
			    struct error *err)
{
	struct parser p = { .arena = arena, .outline = outline };
	*outline = (struct graphql_outline){ 0 };
	graphql_lexer_start(&p.lexer, document, err);
	return parse_definition(&p) && parse_until(&p, GRAPHQL_TOKEN_END, parse_definition);
}
