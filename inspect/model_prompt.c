#include "inspect/model_prompt.h"

#include "common/text.h"
#include "inspect/json_scalar.h"
#include "inspect/model_reply.h"

/* A character may be written as two escapes of six bytes. */
enum { MAX_STRING = 12 * MODEL_TEXT_CHARACTERS };
enum { IN_REQUEST = 1, IN_MESSAGE = 3, IN_PART = 5 };
enum key { KEY_OTHER, KEY_MESSAGES, KEY_ROLE, KEY_CONTENT, KEY_TEXT };

static enum key key_named(struct slice name)
{
	if (slice_equal(name, SLICE("messages")) || slice_equal(name, SLICE("input")))
		return KEY_MESSAGES;
	return slice_equal(name, SLICE("role"))      ? KEY_ROLE
	       : slice_equal(name, SLICE("content")) ? KEY_CONTENT
	       : slice_equal(name, SLICE("text"))    ? KEY_TEXT
						     : KEY_OTHER;
}

static bool is_at(const struct model_prompt *prompt, size_t depth, enum key key)
{
	return prompt->depth == depth && prompt->keys[IN_REQUEST] == KEY_MESSAGES &&
	       prompt->keys[depth] == key;
}

static bool is_at_text(const struct model_prompt *prompt)
{
	return is_at(prompt, IN_REQUEST, KEY_MESSAGES) || is_at(prompt, IN_MESSAGE, KEY_CONTENT) ||
	       (is_at(prompt, IN_PART, KEY_TEXT) && prompt->keys[IN_MESSAGE] == KEY_CONTENT);
}

/* Agents send reminders and surroundings in the user's name. */
static bool is_agents_own(struct slice text)
{
	while (slice_skip(&text, SLICE("\\n")))
		continue;
	struct slice tag;
	if (!slice_skip(&text, SLICE("<")))
		return !text.len || slice_starts_with(text, SLICE("# AGENTS.md"));
	slice_cut(&text, '>', &tag);
	slice_cut(&(struct slice){ tag.at, tag.len }, ' ', &tag);
	return slice_has_byte(tag, '-') || slice_has_byte(tag, '_');
}

static void move(struct buffer *to, struct buffer *from)
{
	struct buffer spare = *to;
	*to = *from;
	*from = spare;
	buffer_clear(from);
}

static void end_string(struct model_prompt *prompt)
{
	struct slice string = buffer_slice(&prompt->string);
	prompt->in_string = false;
	if (!prompt->keeps_string)
		return;
	if (prompt->awaits_key)
		prompt->keys[prompt->depth] = key_named(string);
	else if (is_at(prompt, IN_MESSAGE, KEY_ROLE))
		prompt->is_users = slice_equal(string, SLICE("user"));
	else if (!is_agents_own(string))
		move(prompt->depth == IN_REQUEST ? &prompt->found : &prompt->candidate, &prompt->string);
}

static void read_string(struct model_prompt *prompt, struct slice *bytes)
{
	size_t len = prompt->follows_backslash;
	while (len < bytes->len) {
		const uint8_t *quote = memchr(bytes->at + len, '"', bytes->len - len);
		size_t end = quote ? (size_t)(quote - bytes->at) : bytes->len, backslashes = 0;
		while (end - backslashes > len && bytes->at[end - backslashes - 1] == '\\')
			backslashes++;
		len = end + backslashes % 2;
		if (len == end)
			break;
	}
	prompt->follows_backslash = len > bytes->len;
	if (prompt->keeps_string)
		buffer_add(&prompt->string,
			   slice_first(*bytes, size_min(len, MAX_STRING - buffer_len(&prompt->string))));
	if (len < bytes->len)
		end_string(prompt);
	*bytes = slice_after(*bytes, len + 1);
}

static void begin_string(struct model_prompt *prompt)
{
	prompt->in_string = true;
	prompt->keeps_string =
		prompt->awaits_key || is_at_text(prompt) || is_at(prompt, IN_MESSAGE, KEY_ROLE);
	buffer_clear(&prompt->string);
	prompt->string.limit = MAX_STRING;
}

static bool is_in_known_object(const struct model_prompt *prompt)
{
	return prompt->depth <= MODEL_PROMPT_DEPTH && !prompt->is_array[prompt->depth];
}

static void enter(struct model_prompt *prompt, bool is_array)
{
	if (++prompt->depth <= MODEL_PROMPT_DEPTH) {
		prompt->is_array[prompt->depth] = is_array;
		prompt->keys[prompt->depth] = KEY_OTHER;
	}
	prompt->awaits_key = is_in_known_object(prompt);
}

static void leave(struct model_prompt *prompt)
{
	if (prompt->depth == IN_MESSAGE) {
		if (prompt->is_users && buffer_len(&prompt->candidate))
			move(&prompt->found, &prompt->candidate);
		buffer_clear(&prompt->candidate);
		prompt->is_users = false;
	}
	prompt->depth -= prompt->depth > 0;
	prompt->awaits_key = false;
}

void model_prompt_read(struct model_prompt *prompt, struct slice bytes)
{
	while (bytes.len) {
		if (prompt->in_string) {
			read_string(prompt, &bytes);
			continue;
		}
		uint8_t byte = bytes.at[0];
		bytes = slice_after(bytes, 1);
		if (byte == '"')
			begin_string(prompt);
		else if (byte == '{' || byte == '[')
			enter(prompt, byte == '[');
		else if (byte == '}' || byte == ']')
			leave(prompt);
		else if (byte == ',' || byte == ':')
			prompt->awaits_key = byte == ',' && is_in_known_object(prompt);
	}
}

/* Only so much may be decoded: the string was never checked, and may have been cut. */
static struct slice well_escaped_part(struct slice escaped)
{
	size_t len = 0, step = 1;
	for (; step && len < escaped.len; len += step)
		step = escaped.at[len] == '\\' ? json_scalar_escape_len(slice_after(escaped, len)) : 1;
	return slice_first(escaped, len);
}

struct slice model_prompt_text(const struct model_prompt *prompt, struct arena *arena)
{
	struct slice escaped = well_escaped_part(buffer_slice(&prompt->found));
	uint8_t *text = escaped.len ? arena_alloc(arena, escaped.len) : NULL;
	if (!text)
		return SLICE_EMPTY;
	return text_first_characters(json_scalar_decode_into(text, escaped), MODEL_TEXT_CHARACTERS);
}

void model_prompt_free(struct model_prompt *prompt)
{
	buffer_free(&prompt->string);
	buffer_free(&prompt->candidate);
	buffer_free(&prompt->found);
}
