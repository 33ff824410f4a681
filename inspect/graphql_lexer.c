#include "inspect/graphql_lexer.h"

#include "inspect/graphql.h"
#include "inspect/json_scalar.h"

#define BLOCK_QUOTE SLICE("\"\"\"")

static bool is_name_byte(uint8_t byte)
{
	return ascii_is_alphanumeric(byte) || byte == '_';
}

static bool is_forbidden_control(uint8_t byte)
{
	return byte < ' ' && !json_scalar_is_space(byte);
}

/* Some servers end a comment at U+2028 or U+2029. Stopping there makes the rest a fault. */
static bool ends_comment(struct slice text)
{
	if (text.at[0] == 0xe2)
		return slice_starts_with(text, SLICE("\u2028")) || slice_starts_with(text, SLICE("\u2029"));
	return text.at[0] < ' ' && text.at[0] != '\t';
}

static struct slice after_ignored(struct slice text)
{
	while (text.len) {
		if (json_scalar_is_space(text.at[0]) || text.at[0] == ',')
			text = slice_after(text, 1);
		else if (text.at[0] == '#')
			while (text.len && !ends_comment(text))
				text = slice_after(text, 1);
		else if (!slice_skip(&text, SLICE("\ufeff")))
			break;
	}
	return text;
}

/* These give the length of what begins `text`, or 0 if it is malformed. */

static size_t name_len(struct slice text)
{
	size_t len = 0;
	while (len < text.len && is_name_byte(text.at[len]))
		len++;
	return len;
}

static size_t number_len(struct slice text)
{
	size_t len = json_scalar_number_len(text);
	return len < text.len && (text.at[len] == '.' || is_name_byte(text.at[len])) ? 0 : len;
}

static size_t escape_len(struct slice text)
{
	if (!slice_starts_with(text, SLICE("\\u{")))
		return json_scalar_escape_len(text);
	size_t len = 3;
	while (len < text.len && ascii_hex_value(text.at[len]) >= 0)
		len++;
	return len > 3 && len < text.len && text.at[len] == '}' ? len + 1 : 0;
}

static size_t string_len(struct slice text)
{
	for (size_t len = 1;;) {
		len += json_scalar_plain_len(slice_after(text, len));
		if (len == text.len)
			return 0;
		uint8_t byte = text.at[len];
		if (byte == '"')
			return len + 1;
		size_t step = byte == '\t' || byte >= 0x80 ? 1 : escape_len(slice_after(text, len));
		if (!step)
			return 0;
		len += step;
	}
}

static size_t block_string_len(struct slice text)
{
	struct slice rest = slice_after(text, BLOCK_QUOTE.len);
	for (;;) {
		rest = slice_after(rest, json_scalar_plain_len(rest));
		if (slice_skip(&rest, BLOCK_QUOTE))
			return text.len - rest.len;
		if (!rest.len || is_forbidden_control(rest.at[0]))
			return 0;
		if (!slice_skip(&rest, SLICE("\\\"\"\"")))
			rest = slice_after(rest, 1);
	}
}

static size_t token_len(struct slice text, int *token)
{
	uint8_t byte = text.at[0];
	if (byte == '-' || (byte >= '0' && byte <= '9')) {
		*token = GRAPHQL_TOKEN_NUMBER;
		return number_len(text);
	}
	switch (byte) {
	case '!':
	case '$':
	case '(':
	case ')':
	case ':':
	case '=':
	case '@':
	case '[':
	case ']':
	case '{':
	case '}':
		*token = byte;
		return 1;
	case '.':
		*token = GRAPHQL_TOKEN_SPREAD;
		return slice_starts_with(text, SLICE("...")) ? 3 : 0;
	case '"':
		*token = GRAPHQL_TOKEN_STRING;
		return slice_starts_with(text, BLOCK_QUOTE) ? block_string_len(text) : string_len(text);
	default:
		*token = GRAPHQL_TOKEN_NAME;
		return name_len(text);
	}
}

void graphql_lexer_complain(struct graphql_lexer *lexer, const char *expected)
{
	if (lexer->token == GRAPHQL_TOKEN_FAULT)
		return;
	struct slice before =
		slice_first(lexer->document, lexer->document.len - lexer->rest.len - lexer->text.len);
	struct slice line;
	size_t number = 1;
	while (slice_cut(&before, '\n', &line))
		number++;
	error_write(lexer->err, ERROR_INVALID, "malformed GraphQL at line %zu, column %zu: expected %s",
		    number, line.len + 1, expected);
	lexer->token = GRAPHQL_TOKEN_FAULT;
}

void graphql_lexer_advance(struct graphql_lexer *lexer)
{
	struct slice rest = after_ignored(lexer->rest);
	lexer->token = GRAPHQL_TOKEN_END;
	size_t len = rest.len ? token_len(rest, &lexer->token) : 0;
	lexer->text = slice_first(rest, len);
	lexer->rest = slice_after(rest, len);
	if (rest.len && !len) {
		graphql_lexer_complain(lexer, "a well-formed name, number, string or punctuator");
	} else if (len && ++lexer->count > GRAPHQL_MAX_TOKENS) {
		error_write(lexer->err, ERROR_LIMIT, "the GraphQL document has over %d tokens",
			    GRAPHQL_MAX_TOKENS);
		lexer->token = GRAPHQL_TOKEN_FAULT;
	}
}

void graphql_lexer_start(struct graphql_lexer *lexer, struct slice document, struct error *err)
{
	*lexer = (struct graphql_lexer){ .document = document, .rest = document, .err = err };
	graphql_lexer_advance(lexer);
}
