#include "policy/prove_shape.h"

#include "inspect/target.h"

/* Hosts. Below HOST_LABEL a state is OCTET_STATES * dots + what the current octet may still take. */
enum { OCTET_START, OCTET_FULL, OCTET_ONE_MORE, OCTET_1, OCTET_2, OCTET_25, OCTET_STATES };
enum { HOST_LABEL = 4 * OCTET_STATES, HOST_DOT, HOST_FIRST_LABEL, HOST_COLON };

static int step_octet(int octet, int digit)
{
	switch (octet) {
	case OCTET_START:
		return !digit ? OCTET_FULL : digit == 1 ? OCTET_1 : digit == 2 ? OCTET_2 : OCTET_ONE_MORE;
	case OCTET_2:
		return digit < 5 ? OCTET_ONE_MORE : digit == 5 ? OCTET_25 : OCTET_FULL;
	case OCTET_1:
		return OCTET_ONE_MORE;
	default:
		return octet == OCTET_FULL || (octet == OCTET_25 && digit > 5) ? -1 : OCTET_FULL;
	}
}

static bool needs_label(int state)
{
	return state == HOST_DOT || (state < HOST_LABEL && state % OCTET_STATES == OCTET_START);
}

static int step_host(int state, uint8_t byte)
{
	bool is_dotless = state < OCTET_STATES || state >= HOST_FIRST_LABEL;
	int octet = state % OCTET_STATES, next;
	if (byte == ':')
		return is_dotless ? HOST_COLON : SHAPE_DEAD;
	if (byte == '.' && (needs_label(state) || state == HOST_COLON))
		return SHAPE_DEAD;
	if (byte == '.')
		return state < 3 * OCTET_STATES ? state - octet + OCTET_STATES : HOST_DOT;
	if (byte != ascii_lower(byte) || (!ascii_is_alphanumeric(byte) && byte != '-' && byte != '_'))
		return SHAPE_DEAD;
	if (state < HOST_LABEL && byte >= '0' && byte <= '9' && (next = step_octet(octet, byte - '0')) >= 0)
		return state - octet + next;
	return state == HOST_COLON ? state : is_dotless ? HOST_FIRST_LABEL : HOST_LABEL;
}

/* Paths. A piece is what lies between slashes, be they encoded or not. */
enum { PATH_SLASH = 1, PATH_PIECE, PATH_DOT, PATH_DOTS, PATH_TEXT, PATH_PERCENT, PATH_HALF };
enum { PATH_AFTER_DOTS = 32, PATH_HAS_2F = 64 }; /* flags */

static bool is_canonical(struct slice path)
{
	max_align_t space[256 / sizeof(max_align_t)];
	AUTO(arena_free) struct arena arena = arena_on(space, sizeof space, KIB);
	struct target target;
	struct error err;
	return target_parse(path, &arena, &target, &err) && slice_equal(target.path, path);
}

static int step_escape(int state, uint8_t byte, bool follows_dots)
{
	int digit = ascii_hex_value(byte);
	if (digit < 0 || byte >= 'a')
		return SHAPE_DEAD;
	if (state == PATH_PERCENT) /* the bytes above ASCII are all alike */
		return (PATH_HALF + (digit < 8 ? digit : 8)) | (follows_dots ? PATH_AFTER_DOTS : 0);
	const uint8_t text[] = { '/', '%', (uint8_t)('0' + state - PATH_HALF), byte };
	if (text[2] == '2' && byte == 'F')
		return follows_dots ? SHAPE_DEAD : PATH_PIECE | PATH_HAS_2F;
	return is_canonical(slice_of(text, sizeof text)) ? PATH_TEXT : SHAPE_DEAD;
}

static int step_path(int state, uint8_t byte)
{
	bool is_dots = state == PATH_DOT || state == PATH_DOTS;
	if (state >= PATH_PERCENT)
		return step_escape(state % PATH_AFTER_DOTS, byte, state & PATH_AFTER_DOTS);
	if (byte == '/')
		return state == PATH_SLASH || is_dots ? SHAPE_DEAD : PATH_SLASH;
	if (state == SHAPE_START || byte <= ' ' || byte > '~')
		return SHAPE_DEAD;
	if (byte == '%')
		return PATH_PERCENT | (is_dots ? PATH_AFTER_DOTS : 0);
	if (byte == '.' && state < PATH_DOTS)
		return state == PATH_DOT ? PATH_DOTS : PATH_DOT;
	const uint8_t text[] = { '/', 'x', byte };
	return ascii_is_alphanumeric(byte) || is_canonical(slice_of(text, sizeof text)) ? PATH_TEXT
											: SHAPE_DEAD;
}

/* Text. A state is UTF8_STATES * what the shape remembers + what the character still needs (RFC 3629). */
enum { UTF8_WHOLE, UTF8_1, UTF8_2, UTF8_3, UTF8_E0, UTF8_ED, UTF8_F0, UTF8_F4, UTF8_STATES };
enum { TEXT_EMPTY, TEXT_PLAIN, TEXT_MARKED, TEXT_DOT, TEXT_DOTS };

static int step_utf8(int state, uint8_t byte)
{
	static const struct {
		uint8_t from, low, high, to;
	} moves[] = {
		{ UTF8_WHOLE, 0x01, 0x7f, UTF8_WHOLE }, { UTF8_WHOLE, 0xc2, 0xdf, UTF8_1 },
		{ UTF8_WHOLE, 0xe0, 0xe0, UTF8_E0 },    { UTF8_WHOLE, 0xed, 0xed, UTF8_ED },
		{ UTF8_WHOLE, 0xe1, 0xef, UTF8_2 },     { UTF8_WHOLE, 0xf0, 0xf0, UTF8_F0 },
		{ UTF8_WHOLE, 0xf1, 0xf3, UTF8_3 },     { UTF8_WHOLE, 0xf4, 0xf4, UTF8_F4 },
		{ UTF8_1, 0x80, 0xbf, UTF8_WHOLE },     { UTF8_2, 0x80, 0xbf, UTF8_1 },
		{ UTF8_3, 0x80, 0xbf, UTF8_2 },         { UTF8_E0, 0xa0, 0xbf, UTF8_1 },
		{ UTF8_ED, 0x80, 0x9f, UTF8_1 },        { UTF8_F0, 0x90, 0xbf, UTF8_2 },
		{ UTF8_F4, 0x80, 0x8f, UTF8_2 },
	};
	for (size_t i = 0; i < COUNT_OF(moves); i++)
		if (moves[i].from == state && byte >= moves[i].low && byte <= moves[i].high)
			return moves[i].to;
	return SHAPE_DEAD;
}

static int remember(enum shape shape, int memory, uint8_t byte)
{
	if (memory == TEXT_MARKED ||
	    (shape == SHAPE_TOOL && !ascii_is_alphanumeric(byte) && !slice_has_byte(SLICE("_.-"), byte)))
		return TEXT_MARKED;
	if (shape == SHAPE_ARGUMENT && byte == '/')
		return memory == TEXT_DOTS ? TEXT_MARKED : TEXT_EMPTY;
	if (shape == SHAPE_ARGUMENT && byte == '.')
		return memory == TEXT_EMPTY ? TEXT_DOT : memory == TEXT_DOT ? TEXT_DOTS : TEXT_PLAIN;
	return TEXT_PLAIN;
}

uint8_t shape_step(enum shape shape, uint8_t state, uint8_t byte)
{
	int next;
	switch (shape) {
	case SHAPE_HOST:
		return (uint8_t)step_host(state, byte);
	case SHAPE_FILE:
		if (byte == '/')
			return state == PATH_SLASH ? SHAPE_DEAD : PATH_SLASH;
		return byte && state != SHAPE_START ? PATH_TEXT : SHAPE_DEAD;
	case SHAPE_PATH:
		return (uint8_t)(step_path(state % PATH_HAS_2F, byte) | (state & PATH_HAS_2F));
	case SHAPE_NAME:
		return byte == '_' || (ascii_is_alphanumeric(byte) && (state || byte > '9')) ? 1 : SHAPE_DEAD;
	default:
		next = step_utf8(state % UTF8_STATES, byte);
		return (uint8_t)(next | remember(shape, state / UTF8_STATES, byte) * UTF8_STATES);
	}
}

static enum shape_end end_if(bool is_finished, bool is_tagged)
{
	return !is_finished ? SHAPE_UNFINISHED : is_tagged ? SHAPE_TAGGED : SHAPE_PLAIN;
}

enum shape_end shape_end(enum shape shape, uint8_t state)
{
	int piece = state % PATH_HAS_2F, memory = state / UTF8_STATES;
	bool is_whole = state % UTF8_STATES == UTF8_WHOLE;
	switch (shape) {
	case SHAPE_HOST:
		return end_if(!needs_label(state), state / OCTET_STATES == 3);
	case SHAPE_FILE:
		return end_if(state == PATH_TEXT, false);
	case SHAPE_PATH:
		return end_if(piece == PATH_SLASH || piece == PATH_PIECE || piece == PATH_TEXT,
			      state & PATH_HAS_2F);
	case SHAPE_NAME:
		return end_if(true, state != SHAPE_START);
	case SHAPE_ARGUMENT:
		return end_if(is_whole, memory == TEXT_MARKED || memory == TEXT_DOTS);
	default:
		return end_if(is_whole, memory != TEXT_PLAIN);
	}
}
