#include "policy/glob_parse.h"

/* Tokens that do not outlive parsing. */
enum { DOUBLE_STAR = GLOB_END - 4, OPEN, COMMA, CLOSE };

#define MAX_EXPANSION (256 * KIB)
#define MAX_SEQUENCES (64 * MIB)

struct tokens {
	size_t count;
	uint16_t items[GLOB_MAX_LENGTH];
};

struct glob_parser glob_parser_for(enum glob_syntax syntax)
{
	return (struct glob_parser){
		.syntax = syntax,
		.sequences = buffer_with_limit(MAX_SEQUENCES),
		.classes = buffer_with_limit(MIB),
		.class_keys = arena_with_limit(2 * MIB),
	};
}

void glob_parser_free(struct glob_parser *parser)
{
	buffer_free(&parser->sequences);
	buffer_free(&parser->classes);
	table_free(&parser->class_tokens);
	arena_free(&parser->class_keys);
}

uint8_t glob_separator(enum glob_syntax syntax)
{
	return syntax == GLOB_NAME || syntax == GLOB_HOST ? '.' : '/';
}

static uint16_t class_token(struct glob_parser *p, const struct glob_class *class)
{
	struct slice key = slice_of(class, sizeof *class);
	uintptr_t token = (uintptr_t)table_get(&p->class_tokens, key);
	if (token)
		return (uint16_t)token;
	token = GLOB_CLASS + buffer_len(&p->classes) / sizeof *class;
	if (!buffer_add(&p->classes, key) || !arena_copy(&p->class_keys, key, &key) ||
	    !table_put(&p->class_tokens, key, (void *)token))
		p->classes.failed = true;
	return (uint16_t)token;
}

static uint8_t folded(const struct glob_parser *p, uint8_t byte)
{
	return p->syntax == GLOB_HOST ? ascii_lower(byte) : byte;
}

/* *in follows the `[`. A `]` that comes first is a member. */
static bool scan_class(struct glob_parser *p, struct slice *in, uint16_t *token)
{
	struct slice rest = *in;
	struct glob_class class = { 0 };
	bool negated = slice_skip(&rest, SLICE("!")) || slice_skip(&rest, SLICE("^"));
	do {
		bool is_range = rest.len > 2 && rest.at[1] == '-' && rest.at[2] != ']';
		if (!rest.len || (is_range && rest.at[0] > rest.at[2]))
			return false;
		for (unsigned member = rest.at[0]; member <= rest.at[is_range ? 2 : 0]; member++)
			class.bits[folded(p, member) / 8] |= 1U << member % 8;
		rest = slice_after(rest, is_range ? 3 : 1);
	} while (!slice_skip(&rest, SLICE("]")));
	for (size_t i = 0; negated && i < sizeof class.bits; i++)
		class.bits[i] ^= 0xff;
	*token = class_token(p, &class);
	*in = rest;
	return true;
}

static size_t skip_stars(struct slice *in)
{
	size_t count = 0;
	while (slice_skip(in, SLICE("*")))
		count++;
	return count;
}

static uint8_t take_byte(struct slice *in)
{
	uint8_t byte = in->at[0];
	*in = slice_after(*in, 1);
	return byte;
}

static void scan_text(const struct glob_parser *p, struct slice in, struct tokens *out)
{
	for (size_t i = 0; i < in.len; i++)
		out->items[out->count++] = folded(p, in.at[i]);
}

static void scan_wildcard(struct glob_parser *p, struct slice in, struct tokens *out)
{
	while (in.len) {
		uint16_t token = skip_stars(&in) ? GLOB_REST : take_byte(&in);
		if (token == '?') {
			struct glob_class every;
			memset(&every, 0xff, sizeof every);
			token = class_token(p, &every);
		} else if (token == '[') {
			scan_class(p, &in, &token); /* if it is never closed, it is itself */
		} else if (token == '\\' && in.len) {
			token = take_byte(&in);
		}
		out->items[out->count++] = token;
	}
}

static enum glob_fault scan_glob(struct glob_parser *p, struct slice in, struct tokens *out)
{
	unsigned depth = 0;
	while (in.len) {
		size_t stars = skip_stars(&in);
		uint16_t token = stars == 2 ? DOUBLE_STAR : stars ? GLOB_STAR : folded(p, take_byte(&in));
		if (token == '?') {
			token = GLOB_ONE;
		} else if (token == '[') {
			if (!scan_class(p, &in, &token))
				return GLOB_MALFORMED;
		} else if (token == '\\') {
			if (!in.len)
				return GLOB_MALFORMED;
			token = folded(p, take_byte(&in));
		} else if (token == '{') {
			if (++depth > GLOB_MAX_BRACE_DEPTH)
				return GLOB_TOO_LARGE;
			token = OPEN;
		} else if (token == '}') {
			if (!depth--)
				return GLOB_MALFORMED;
			token = CLOSE;
		} else if (token == ',' && depth) {
			token = COMMA;
		}
		out->items[out->count++] = token;
	}
	return depth ? GLOB_MALFORMED : GLOB_SOUND;
}

/* Adds a sequence that has no braces left. What `**` means depends on its neighbours, known only now. */
static void emit(struct glob_parser *p, const struct tokens *in)
{
	uint16_t *out = (void *)buffer_reserve(&p->sequences, (in->count + 1) * sizeof *out);
	uint8_t separator = glob_separator(p->syntax);
	bool is_wide = p->syntax == GLOB_WIDE_TEXT;
	size_t count = 0;
	if (!out)
		return;
	for (size_t i = 0; i < in->count; i++) {
		bool is_last = i + 1 == in->count;
		if (in->items[i] != DOUBLE_STAR) {
			out[count++] = in->items[i] == GLOB_STAR && is_wide ? GLOB_REST : in->items[i];
		} else if ((i && in->items[i - 1] != separator) ||
			   (!is_last && in->items[i + 1] != separator)) {
			out[count++] = is_wide || p->syntax == GLOB_TEXT ? GLOB_REST : GLOB_STAR;
		} else {
			out[count++] = GLOB_REST;
			if (!is_last && separator == '/') {
				out[count++] =
					GLOB_BORDER; /* in place of the `/`, so that no segment will do */
				i++;
			}
		}
	}
	out[count++] = GLOB_END;
	buffer_commit(&p->sequences, count * sizeof *out);
}

struct expansion {
	struct glob_parser *parser;
	const struct tokens *pattern;
	size_t start, alternatives;
	struct tokens chosen;
};

static bool is_comma(const struct tokens *pattern, size_t at)
{
	return at < pattern->count && pattern->items[at] == COMMA;
}

/* The COMMA or CLOSE that ends the alternative after `at`. */
static size_t alternative_end(const struct tokens *pattern, size_t at)
{
	unsigned depth = 0;
	while (++at < pattern->count) {
		uint16_t token = pattern->items[at];
		if (!depth && (token == COMMA || token == CLOSE))
			break;
		depth += (token == OPEN) - (token == CLOSE);
	}
	return at;
}

static bool expand(struct expansion *e, size_t at)
{
	for (; at < e->pattern->count; at++) {
		uint16_t token = e->pattern->items[at];
		if (token == OPEN) {
			size_t kept = e->chosen.count;
			/* Every alternative but the last is a branch; this call goes on with the last. */
			for (size_t end; is_comma(e->pattern, end = alternative_end(e->pattern, at));
			     at = end) {
				if (++e->alternatives >= GLOB_MAX_ALTERNATIVES || !expand(e, at + 1))
					return false;
				e->chosen.count = kept;
			}
		} else if (token == COMMA) {
			while (is_comma(e->pattern, at))
				at = alternative_end(e->pattern, at);
		} else if (token != CLOSE) {
			e->chosen.items[e->chosen.count++] = token;
		}
	}
	emit(e->parser, &e->chosen);
	return buffer_len(&e->parser->sequences) - e->start <= MAX_EXPANSION;
}

static enum glob_fault parse_glob(struct glob_parser *p, struct slice pattern, struct tokens *tokens)
{
	enum glob_fault fault = scan_glob(p, pattern, tokens);
	if (fault)
		return fault;
	struct expansion e;
	e.parser = p;
	e.pattern = tokens;
	e.start = buffer_len(&p->sequences);
	e.alternatives = e.chosen.count = 0;
	if (expand(&e, 0))
		return GLOB_SOUND;
	buffer_truncate(&p->sequences, e.start);
	return GLOB_TOO_LARGE;
}

enum glob_fault glob_parse(struct glob_parser *p, struct slice pattern)
{
	enum glob_syntax syntax = p->syntax;
	struct tokens tokens;
	tokens.count = 0;
	if (pattern.len > GLOB_MAX_LENGTH)
		return GLOB_TOO_LARGE;
	if (syntax == GLOB_PATH || syntax == GLOB_NAME || syntax == GLOB_TEXT || syntax == GLOB_WIDE_TEXT ||
	    ((syntax == GLOB_HOST || syntax == GLOB_BINARY) && slice_has_byte(pattern, '*')))
		return parse_glob(p, pattern, &tokens);

	if ((syntax == GLOB_METHOD && slice_equal(pattern, SLICE("*"))) ||
	    (syntax == GLOB_ROUTE && !pattern.len)) {
		tokens.items[tokens.count++] = GLOB_REST;
	} else if (syntax == GLOB_ROUTE && slice_ends_with(pattern, SLICE("/**"))) {
		scan_text(p, slice_first(pattern, pattern.len - 3), &tokens);
		emit(p, &tokens);
		tokens.items[tokens.count++] = '/';
		tokens.items[tokens.count++] = GLOB_REST;
	} else if (syntax == GLOB_ROUTE || syntax == GLOB_WILDCARD) {
		scan_wildcard(p, pattern, &tokens);
	} else {
		scan_text(p, pattern, &tokens);
	}
	emit(p, &tokens);
	return GLOB_SOUND;
}

enum glob_fault glob_check(struct slice pattern, enum glob_syntax syntax)
{
	bool is_plain = pattern.len <= GLOB_MAX_LENGTH;
	for (size_t i = 0; is_plain && i < pattern.len; i++)
		is_plain = pattern.at[i] != '[' && pattern.at[i] != '\\' && pattern.at[i] != '{' &&
			   pattern.at[i] != '}';
	if (is_plain)
		return GLOB_SOUND;
	AUTO(glob_parser_free) struct glob_parser parser = glob_parser_for(syntax);
	return glob_parse(&parser, pattern);
}
