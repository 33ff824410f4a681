/* Every spelling of every secret is a needle. A needle of n bytes holds n - 3 overlapping four-byte grams, so
 * the search looks at one gram in every n - 3 bytes of text, and checks further only if a needle has it.
 * Its speed hardly depends on how many secrets there are. */
#include "credstore/scrub.h"

#include "credstore/encoding.h"

#include <ctype.h>

enum { GRAM_SIZE = 4, MAX_STRIDE = 61, BUCKET_BITS = 12 };
#define MAX_NEEDLE MIB

struct needle {
	struct needle *next;
	struct slice text;
	struct slice mask;     /* as long as the text */
	struct slice stand_in; /* of any length */
};

struct gram {
	uint32_t bytes;
	uint32_t next; /* in its bucket; 0 ends the chain */
	size_t offset;
	const struct needle *needle;
};

struct scrubber {
	struct arena *arena;
	struct needle *needles;
	size_t count, longest, stride;
	struct gram *grams;
	uint32_t buckets[1 << BUCKET_BITS];
	bool starts_needle[256];
};

struct scrubber *scrubber_new(struct arena *arena)
{
	struct scrubber *scrubber = arena_array(arena, 1, sizeof *scrubber);
	if (scrubber) {
		scrubber->arena = arena;
		scrubber->stride = MAX_STRIDE;
	}
	return scrubber;
}

static bool has_needle(const struct scrubber *scrubber, struct slice text)
{
	for (const struct needle *needle = scrubber->needles; needle; needle = needle->next)
		if (slice_equal(needle->text, text))
			return true;
	return false;
}

static struct slice mask_of(struct slice placeholder, size_t len, struct arena *arena)
{
	if (placeholder.len == len)
		return placeholder;
	uint8_t *asterisks = arena_alloc(arena, len);
	return asterisks ? slice_of(memset(asterisks, '*', len), len) : SLICE_EMPTY;
}

static bool add_needle(struct scrubber *scrubber, struct slice text, struct slice stand_in)
{
	if (has_needle(scrubber, text))
		return true;
	struct needle *needle = arena_array(scrubber->arena, 1, sizeof *needle);
	if (!needle || !arena_copy(scrubber->arena, text, &needle->text) ||
	    !arena_copy(scrubber->arena, stand_in, &needle->stand_in))
		return false;
	needle->mask = mask_of(needle->stand_in, text.len, scrubber->arena);
	needle->next = scrubber->needles;
	scrubber->needles = needle;
	scrubber->count++;
	scrubber->longest = size_max(scrubber->longest, text.len);
	scrubber->stride = size_min(scrubber->stride, text.len - GRAM_SIZE + 1);
	scrubber->starts_needle[text.at[0]] = true;
	return needle->mask.len;
}

/* How common encoders write the bytes that they escape. */
static const struct spelling {
	const char *format, *spared;
} spellings[] = {
	{ "%%%02X", "-._~" }, { "%%%02x", "-._~" },   { "%%%02X", "-._~/" },   { "%%%02X", "-._~!*'()" },
	{ "%%%02X", "-._*" }, { "%%25%02X", "-._~" }, { "\\u%04x", "-._~/+" }, { "\\u%04X", "-._~/=" },
};

static void add_spelled(struct buffer *out, struct slice secret, const struct spelling *spelling)
{
	for (size_t i = 0; i < secret.len; i++) {
		if (isalnum(secret.at[i]) ||
		    slice_has_byte(slice_of_string(spelling->spared), secret.at[i])) {
			buffer_add_byte(out, secret.at[i]);
			continue;
		}
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
		buffer_printf(out, spelling->format, secret.at[i]);
#pragma GCC diagnostic pop
	}
}

static void add_json_with_escaped_slashes(struct buffer *out, struct slice secret)
{
	struct slice piece;
	for (bool more = true; more;) {
		more = slice_cut(&secret, '/', &piece);
		encoding_add_json(out, piece);
		buffer_add_string(out, more ? "\\/" : "");
	}
}

static void add_form_value(struct buffer *out, struct slice secret)
{
	struct slice piece;
	for (bool more = true; more;) {
		more = slice_cut(&secret, ' ', &piece);
		encoding_add_percent(out, piece);
		buffer_add_string(out, more ? "+" : "");
	}
}

static bool add_escaped_needles(struct scrubber *scrubber, struct slice secret, struct slice placeholder)
{
	static encoding_writer *const writers[] = { encoding_add_plain, encoding_add_json,
						    add_json_with_escaped_slashes, add_form_value };
	AUTO(buffer_free) struct buffer text = buffer_for_secrets(MAX_NEEDLE);
	for (size_t i = 0; i < COUNT_OF(writers) + COUNT_OF(spellings); i++) {
		buffer_clear(&text);
		if (i < COUNT_OF(writers))
			writers[i](&text, secret);
		else
			add_spelled(&text, secret, &spellings[i - COUNT_OF(writers)]);
		if (text.failed || !add_needle(scrubber, buffer_slice(&text), placeholder))
			return false;
	}
	return true;
}

/* The digits that depend on `bytes` alone when `shift` other bytes come before them. */
static struct slice base64_inside(struct buffer *out, struct slice bytes, size_t shift,
				  encoding_writer *encode)
{
	AUTO(buffer_free) struct buffer shifted = buffer_for_secrets(MAX_NEEDLE);
	buffer_add(&shifted, slice_of("::", shift));
	buffer_add(&shifted, bytes);
	buffer_clear(out);
	encode(out, buffer_slice(&shifted));
	out->failed |= shifted.failed;
	return slice_after(slice_first(buffer_slice(out), (shift + bytes.len) * 8 / 6), (shift * 8 + 5) / 6);
}

static bool add_base64_needles(struct scrubber *scrubber, struct slice secret, struct slice placeholder,
			       encoding_writer *encode)
{
	AUTO(buffer_free) struct buffer text = buffer_for_secrets(MAX_NEEDLE);
	AUTO(buffer_free) struct buffer stand_in = buffer_with_limit(MAX_NEEDLE);
	struct slice mask = mask_of(placeholder, secret.len, scrubber->arena);
	for (size_t shift = 0; shift < 3; shift++) {
		struct slice digits = base64_inside(&text, secret, shift, encode);
		struct slice mask_digits = base64_inside(&stand_in, mask, shift, encode);
		if (!mask.len || text.failed || stand_in.failed || !add_needle(scrubber, digits, mask_digits))
			return false;
	}
	return true;
}

bool scrubber_add(struct scrubber *scrubber, struct slice secret, struct slice placeholder)
{
	return secret.len < SCRUB_MIN_SECRET ||
	       (add_escaped_needles(scrubber, secret, placeholder) &&
		add_base64_needles(scrubber, secret, placeholder, encoding_add_base64) &&
		add_base64_needles(scrubber, secret, placeholder, encoding_add_base64url));
}

static inline uint32_t gram_at(const uint8_t *bytes)
{
	uint32_t gram;
	memcpy(&gram, bytes, sizeof gram);
	return gram;
}

static inline size_t bucket_of(uint32_t gram)
{
	return (gram * UINT32_C(0x9E3779B1)) >> (32 - BUCKET_BITS);
}

bool scrubber_finish(struct scrubber *scrubber)
{
	scrubber->grams =
		arena_array(scrubber->arena, 1 + scrubber->count * scrubber->stride, sizeof(struct gram));
	if (!scrubber->grams)
		return false;
	uint32_t index = 1;
	for (const struct needle *needle = scrubber->needles; needle; needle = needle->next) {
		for (size_t offset = 0; offset < scrubber->stride; offset++) {
			uint32_t bytes = gram_at(needle->text.at + offset);
			uint32_t *bucket = &scrubber->buckets[bucket_of(bytes)];
			scrubber->grams[index] = (struct gram){ bytes, *bucket, offset, needle };
			*bucket = index++;
		}
	}
	return true;
}

/* Of the needles that have the gram at `sample`, the one that starts first, and then the longest. */
static const struct gram *match_around(const struct scrubber *scrubber, struct slice text, size_t sample)
{
	uint32_t bytes = gram_at(text.at + sample);
	const struct gram *best = NULL;
	for (uint32_t i = scrubber->buckets[bucket_of(bytes)]; i; i = scrubber->grams[i].next) {
		const struct gram *gram = &scrubber->grams[i];
		if (gram->bytes != bytes ||
		    !slice_starts_with(slice_after(text, sample - gram->offset), gram->needle->text))
			continue;
		if (!best || gram->offset > best->offset ||
		    (gram->offset == best->offset && gram->needle->text.len > best->needle->text.len))
			best = gram;
	}
	return best;
}

static const struct needle *find(const struct scrubber *scrubber, struct slice text, size_t *at)
{
	const size_t stride = scrubber->stride;
	for (size_t sample = stride - 1; sample + GRAM_SIZE <= text.len; sample += stride) {
		if (!scrubber->buckets[bucket_of(gram_at(text.at + sample))])
			continue;
		const struct gram *gram = match_around(scrubber, text, sample);
		if (gram) {
			*at = sample - gram->offset;
			return gram->needle;
		}
	}
	return NULL;
}

/* What is held back shows in where the stream is cut. If that told a right guess from a wrong one, a workload
 * that can store text on the server could read a secret byte by byte. So past the first gram, only a byte
 * that ends a word counts as a difference. */
static bool may_begin(struct slice tail, struct slice needle)
{
	if (tail.len >= needle.len || !slice_starts_with(needle, slice_first(tail, GRAM_SIZE)))
		return false;
	for (size_t i = GRAM_SIZE; i < tail.len; i++)
		if ((tail.at[i] <= ' ' || tail.at[i] == '"') && tail.at[i] != needle.at[i])
			return false;
	return true;
}

/* Where the longest tail that may be an unfinished needle starts, at `from` or later. */
static size_t unfinished_tail(const struct scrubber *scrubber, struct slice text, size_t from)
{
	for (size_t at = size_max(from, text.len - size_min(text.len, scrubber->longest)); at < text.len;
	     at++) {
		if (!scrubber->starts_needle[text.at[at]])
			continue;
		struct slice tail = slice_after(text, at);
		for (const struct needle *needle = scrubber->needles; needle; needle = needle->next)
			if (may_begin(tail, needle->text))
				return at;
	}
	return text.len;
}

size_t scrubber_overwrite(const struct scrubber *scrubber, uint8_t *bytes, size_t len, bool more_follows)
{
	struct slice text = slice_of(bytes, len);
	size_t tail = more_follows ? unfinished_tail(scrubber, text, 0) : len;
	const struct needle *needle;
	for (size_t done = 0, at;
	     (needle = find(scrubber, slice_after(text, done), &at)) && done + at < tail;) {
		memcpy(bytes + done + at, needle->mask.at, needle->mask.len);
		done += at + needle->mask.len;
		if (done > tail)
			tail = unfinished_tail(scrubber, text, done);
	}
	return tail;
}

bool scrubber_replace(const struct scrubber *scrubber, struct slice *text, struct arena *arena)
{
	size_t at;
	const struct needle *needle = find(scrubber, *text, &at);
	if (!needle)
		return true;
	AUTO(buffer_free) struct buffer clean = buffer_with_limit(MIB);
	struct slice rest = *text;
	do {
		buffer_add(&clean, slice_first(rest, at));
		buffer_add(&clean, needle->stand_in);
		rest = slice_after(rest, at + needle->text.len);
	} while ((needle = find(scrubber, rest, &at)));
	return buffer_add(&clean, rest) && arena_copy(arena, buffer_slice(&clean), text);
}

size_t scrubber_clean_length(const struct scrubber *scrubber, struct slice text)
{
	size_t first_secret = text.len;
	find(scrubber, text, &first_secret);
	return size_min(first_secret, unfinished_tail(scrubber, text, 0));
}
