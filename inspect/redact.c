#include "inspect/redact.h"

#include "common/text.h"

#define PREFIX SLICE("sk-")
#define REPLACEMENT SLICE("[REDACTED]")
enum { SHORTEST_TAIL = 16 };

static bool is_key_byte(uint8_t byte)
{
	return ascii_is_alphanumeric(byte) || byte == '_' || byte == '-';
}

static bool find_key(struct slice text, size_t *start, size_t *end)
{
	for (*end = 0; slice_find(slice_after(text, *end), PREFIX, start);) {
		*start += *end;
		*end = *start + PREFIX.len;
		while (*end < text.len && is_key_byte(text.at[*end]))
			++*end;
		if (*end - *start >= PREFIX.len + SHORTEST_TAIL)
			return true;
	}
	return false;
}

bool redact_text(struct slice text, struct arena *arena, struct slice *redacted, struct error *err)
{
	if (text.len > REDACT_MAX_TEXT)
		return error_limit(err, "the text is longer than the redactor's limit of %zu bytes",
				   REDACT_MAX_TEXT);
	if (!text_is_utf8(text))
		return error_invalid(err, "the redactor reads only UTF-8 text");
	*redacted = text;
	size_t start, end;
	if (!find_key(text, &start, &end))
		return true;
	uint8_t *copy = arena_alloc(arena, text.len), *next = copy;
	if (!copy)
		return error_memory(err);
	do {
		next = mempcpy(next, text.at, start);
		next = mempcpy(next, REPLACEMENT.at, REPLACEMENT.len);
		text = slice_after(text, end);
	} while (find_key(text, &start, &end));
	next = mempcpy(next, text.at, text.len);
	*redacted = slice_of(copy, (size_t)(next - copy));
	return true;
}
