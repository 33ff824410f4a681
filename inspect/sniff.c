#include "inspect/sniff.h"

#include "inspect/http_message.h"

#define HTTP2_PREFACE SLICE("PRI * HTTP/2.0\r\n")

enum { TLS_FIRST_RECORD_TYPE = 20, TLS_LAST_RECORD_TYPE = 24, TLS_MAJOR = 3, CLIENT_HELLO = 1 };

/* Any record counts, as servers skip warnings that precede a hello. So does a hello in SSL 2's form. */
static enum sniff_result sniff_tls(struct slice first)
{
	if (first.at[0] >= TLS_FIRST_RECORD_TYPE && first.at[0] <= TLS_LAST_RECORD_TYPE)
		return first.len < 2 ? SNIFF_UNDECIDED : first.at[1] >= TLS_MAJOR ? SNIFF_TLS : SNIFF_OTHER;
	if (!(first.at[0] & 0x80))
		return SNIFF_OTHER;
	if (first.len < 4)
		return SNIFF_UNDECIDED;
	return first.at[2] == CLIENT_HELLO && first.at[3] == TLS_MAJOR ? SNIFF_TLS : SNIFF_OTHER;
}

static bool is_space(uint8_t byte)
{
	return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static struct slice skip_spaces(struct slice text)
{
	while (text.len && is_space(text.at[0]))
		text = slice_after(text, 1);
	return text;
}

/* Leaves *text at the space that ends the word. */
static struct slice take_word(struct slice *text)
{
	*text = skip_spaces(*text);
	size_t len = 0;
	while (len < text->len && !is_space(text->at[len]))
		len++;
	struct slice word = slice_first(*text, len);
	*text = slice_after(*text, len);
	return word;
}

static bool is_request_line(struct slice method, struct slice rest)
{
	struct slice target = take_word(&rest);
	bool is_http_0_9 = slice_equal_nocase(method, SLICE("GET")) &&
			   (slice_starts_with(target, SLICE("/")) || slice_find(target, SLICE("://"), NULL));
	for (struct slice word = target; word.len; word = take_word(&rest))
		if (slice_starts_with_nocase(word, SLICE("HTTP/")))
			return true;
	return is_http_0_9;
}

static enum sniff_result sniff_http(struct slice first)
{
	if (slice_starts_with(first, HTTP2_PREFACE))
		return SNIFF_HTTP2;
	if (slice_starts_with(HTTP2_PREFACE, first))
		return SNIFF_UNDECIDED;
	struct slice rest = first, line;
	struct slice method = take_word(&rest);
	if (method.len && !http_is_token(method))
		return SNIFF_OTHER;
	bool is_whole = slice_cut(&rest, '\n', &line);
	if (is_request_line(method, line))
		return SNIFF_HTTP1;
	if (is_whole)
		return SNIFF_OTHER;
	/* A first line this long could still end in a version. */
	return first.len < SNIFF_MAX_BYTES ? SNIFF_UNDECIDED : SNIFF_HTTP1;
}

enum sniff_result sniff(struct slice first)
{
	if (!first.len)
		return SNIFF_UNDECIDED;
	enum sniff_result result = sniff_tls(first);
	return result == SNIFF_OTHER ? sniff_http(slice_first(first, SNIFF_MAX_BYTES)) : result;
}
