#include "inspect/target.h"

#include "common/ip.h"
#include "common/text.h"

enum byte_kind { BYTE_OTHER, BYTE_UNRESERVED, BYTE_RESERVED };

/* RFC 3986 section 3.3. `;` is left out: it begins a segment's parameters. */
static enum byte_kind kind_of(uint8_t byte)
{
	static const uint8_t marks[256] = {
		['-'] = BYTE_UNRESERVED, ['.'] = BYTE_UNRESERVED, ['_'] = BYTE_UNRESERVED,
		['~'] = BYTE_UNRESERVED, ['!'] = BYTE_RESERVED,   ['$'] = BYTE_RESERVED,
		['&'] = BYTE_RESERVED,   ['\''] = BYTE_RESERVED,  ['('] = BYTE_RESERVED,
		[')'] = BYTE_RESERVED,   ['*'] = BYTE_RESERVED,   ['+'] = BYTE_RESERVED,
		[','] = BYTE_RESERVED,   ['='] = BYTE_RESERVED,   [':'] = BYTE_RESERVED,
		['@'] = BYTE_RESERVED,
	};
	return ascii_is_alphanumeric(byte) ? BYTE_UNRESERVED : marks[byte];
}

/* The byte that the `%` at `at` stands for, or -1. */
static int escape_at(struct slice text, size_t at)
{
	if (text.len - at < 3)
		return -1;
	int high = ascii_hex_value(text.at[at + 1]), low = ascii_hex_value(text.at[at + 2]);
	return high < 0 || low < 0 ? -1 : high * 16 + low;
}

bool target_decode(struct slice text, bool is_query, struct arena *arena, struct slice *decoded)
{
	*decoded = text;
	if (!slice_has_byte(text, '%') && !(is_query && slice_has_byte(text, '+')))
		return true;
	uint8_t *out = arena_alloc(arena, text.len);
	size_t len = 0;
	if (!out)
		return false;
	for (size_t i = 0; i < text.len; i += text.at[i] == '%' ? 3 : 1) {
		int byte = text.at[i] == '%'               ? escape_at(text, i)
			   : is_query && text.at[i] == '+' ? ' '
							   : text.at[i];
		if (byte < 0)
			return false;
		out[len++] = (uint8_t)byte;
	}
	*decoded = slice_of(out, len);
	return true;
}

bool target_next_parameter(struct slice *query, struct slice *name, struct slice *value)
{
	while (query->len) {
		slice_cut(query, '&', value);
		if (value->len) {
			slice_cut(value, '=', name);
			return true;
		}
	}
	return false;
}

static bool is_plainly_canonical(struct slice path)
{
	for (size_t i = 1; i < path.len; i++) {
		uint8_t byte = path.at[i];
		if (path.at[i - 1] == '/' && (byte == '/' || byte == '.'))
			return false;
		if (byte != '/' && !kind_of(byte))
			return false;
	}
	return true;
}

static bool check_escapes(struct slice path, bool *has_encoded_slash, struct error *err)
{
	for (size_t i = 0; i < path.len; i++) {
		int byte = path.at[i] == '%' ? escape_at(path, i) : path.at[i];
		if (byte < 0)
			return error_invalid(err,
					     "the path has a %% that two hexadecimal digits do not follow");
		if (byte < ' ' || byte == 0x7f)
			return error_invalid(err, "the path has an escaped control character");
		*has_encoded_slash |= path.at[i] == '%' && byte == '/';
	}
	return true;
}

/* Its escapes are sound. Returns the length written. */
static size_t write_segment(struct slice segment, bool keeps_reserved, uint8_t *out)
{
	size_t len = 0;
	for (size_t i = 0; i < segment.len; i += segment.at[i] == '%' ? 3 : 1) {
		bool escaped = segment.at[i] == '%';
		uint8_t byte = escaped ? (uint8_t)escape_at(segment, i) : segment.at[i];
		enum byte_kind kind = kind_of(byte);
		if (byte == ';')
			break;
		if (kind == BYTE_UNRESERVED || (kind == BYTE_RESERVED && !(escaped && keeps_reserved))) {
			out[len++] = byte;
		} else {
			out[len++] = '%';
			out[len++] = "0123456789ABCDEF"[byte / 16];
			out[len++] = "0123456789ABCDEF"[byte % 16];
		}
	}
	return len;
}

static bool is_dots(struct slice piece)
{
	return slice_equal(piece, SLICE(".")) || slice_equal(piece, SLICE(".."));
}

/* A server that decodes %2F before it resolves dots would leave the directory that rules saw. */
static bool hides_dots(struct slice path)
{
	size_t start = 0;
	for (size_t i = 0; i <= path.len; i++) {
		bool is_encoded = slice_starts_with(slice_after(path, i), SLICE("%2F"));
		if (i < path.len && path.at[i] != '/' && !is_encoded)
			continue;
		if (is_dots(slice_after(slice_first(path, i), start)))
			return true;
		start = i + (is_encoded ? 3 : 1);
	}
	return false;
}

/* Writes the resolved path and then `suffix`. */
static bool resolve(struct slice path, bool keeps_reserved, struct slice suffix, struct arena *arena,
		    struct slice *resolved, struct error *err)
{
	uint8_t *out = arena_alloc(arena, 3 * path.len + suffix.len);
	size_t len = 0;
	bool ends_in_slash = false;
	if (!out)
		return error_memory(err);
	path = slice_after(path, 1);
	for (bool more = true; more;) {
		struct slice segment;
		more = slice_cut(&path, '/', &segment);
		out[len] = '/';
		segment = slice_of(out + len + 1, write_segment(segment, keeps_reserved, out + len + 1));
		ends_in_slash = !segment.len || is_dots(segment);
		if (!ends_in_slash) {
			len += 1 + segment.len;
		} else if (segment.len == 2) {
			if (!len)
				return error_invalid(err, "the path climbs above /");
			len = (size_t)((uint8_t *)memrchr(out, '/', len) - out);
		}
	}
	len += ends_in_slash; /* the `/` is there already */
	memcpy(out + len, suffix.at, suffix.len);
	*resolved = slice_of(out, len + suffix.len);
	return true;
}

bool target_cut_origin(struct slice *text, struct slice *scheme, struct slice *authority)
{
	size_t end = 0;
	while (end < text->len && kind_of(text->at[end]) == BYTE_UNRESERVED)
		end++;
	struct slice rest = slice_after(*text, end);
	if (!end || !slice_skip(&rest, SLICE("://")))
		return false;
	*scheme = slice_first(*text, end);
	for (end = 0; end < rest.len && rest.at[end] != '/' && rest.at[end] != '?';)
		end++;
	*authority = slice_first(rest, end);
	*text = slice_after(rest, end);
	return true;
}

struct slice target_bare_path(struct slice text)
{
	struct slice scheme, authority, path;
	target_cut_origin(&text, &scheme, &authority);
	slice_cut(&text, '?', &path);
	slice_cut(&path, '#', &text);
	return slice_first(text, TARGET_MAX_PATH);
}

static bool find_origin_form(struct slice text, struct arena *arena, struct target *target, struct error *err)
{
	for (size_t i = 0; i < text.len; i++)
		if (text.at[i] <= ' ' || text.at[i] > '~' || text.at[i] == '#')
			return error_invalid(
				err, "the target has a space, a #, or a byte that is not printable ASCII");
	target_cut_origin(&text, &target->scheme, &target->authority);
	target->sent = text;
	if (slice_starts_with(text, SLICE("/")))
		return true;
	if (!target->scheme.len)
		return error_invalid(err, "the target does not begin with /");
	const char *rooted = arena_printf(arena, "/%.*s", SLICE_ARGS(text));
	target->sent = slice_of_string(rooted);
	return rooted || error_memory(err);
}

bool target_parse(struct slice text, struct arena *arena, struct target *target, struct error *err)
{
	struct slice path, decoded;
	*target = (struct target){ 0 };
	if (!find_origin_form(text, arena, target, err))
		return false;
	target->query = target->normalised = target->sent;
	slice_cut(&target->query, '?', &path);
	if (path.len > TARGET_MAX_PATH)
		return error_limit(err, "the path is longer than %d bytes", TARGET_MAX_PATH);
	if (!target_decode(target->query, false, arena, &decoded) ||
	    (decoded.len != target->query.len && !text_is_utf8(decoded)))
		return error_invalid(err, "the query has a bad %% escape, or is not UTF-8");
	target->path = path;
	if (is_plainly_canonical(path))
		return true;
	if (!check_escapes(path, &target->has_encoded_slash, err) ||
	    !resolve(path, false, SLICE_EMPTY, arena, &target->path, err) ||
	    !resolve(path, true, slice_after(target->sent, path.len), arena, &target->normalised, err))
		return false;
	return !hides_dots(target->path) || error_invalid(err, "the path has . or .. beside %%2F");
}

bool target_parse_authority(struct slice text, struct slice *host, uint16_t *port)
{
	uint64_t number = 0;
	struct ip ip;
	if (slice_skip(&text, SLICE("["))) {
		if (!slice_cut(&text, ']', host) || !slice_has_byte(*host, ':') || !ip_parse(*host, &ip) ||
		    (text.len && !slice_skip(&text, SLICE(":"))))
			return false;
	} else {
		slice_cut(&text, ':', host);
		host->len -= slice_ends_with(*host, SLICE("."));
	}
	if (text.len && (!slice_to_uint(text, UINT16_MAX, &number) || !number))
		return false;
	*port = (uint16_t)number;
	return host->len > 0;
}

bool target_authority_names(struct slice authority, struct slice host, uint16_t port)
{
	struct slice named;
	uint16_t named_port;
	struct ip a, b;
	if (!target_parse_authority(authority, &named, &named_port) || (named_port && named_port != port))
		return false;
	return slice_equal_nocase(named, host) ||
	       (ip_parse(named, &a) && ip_parse(host, &b) && memcmp(&a, &b, sizeof a) == 0);
}
