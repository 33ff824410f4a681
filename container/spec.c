#include "container/spec.h"

#include "common/file.h"

#include <fcntl.h>
#include <inttypes.h>

/* A number too long for jansson is held as a string that begins with this byte. */
#define WIDE "\x01"
#define WIDE_IN_JSON "\"\\u0001"
enum { WIDE_DIGITS = 19 };

static size_t count_digits(struct slice text)
{
	size_t count = 0;
	while (count < text.len && text.at[count] >= '0' && text.at[count] <= '9')
		count++;
	return count;
}

/* A string with its quotes, a number, or else one byte. */
static struct slice take_token(struct slice *text)
{
	size_t len = 1;
	if (*text->at == '"') {
		while (len < text->len && text->at[len] != '"')
			len += text->at[len] == '\\' ? 2 : 1;
		len++;
	} else if (*text->at == '-' || count_digits(*text)) {
		while (len < text->len && text->at[len] && strchr("0123456789.eE+-", text->at[len]))
			len++;
	}
	struct slice token = slice_first(*text, size_min(len, text->len));
	*text = slice_after(*text, token.len);
	return token;
}

bool spec_parse(struct spec *spec, struct slice text, struct error *err)
{
	*spec = (struct spec){ 0 };
	AUTO(buffer_free) struct buffer narrow = buffer_with_limit(2 * SPEC_MAX_SIZE);
	slice_skip(&text, SLICE("\xEF\xBB\xBF"));
	while (text.len) {
		struct slice token = take_token(&text);
		if (token.len >= WIDE_DIGITS && count_digits(token) == token.len && *token.at != '0')
			buffer_printf(&narrow, WIDE_IN_JSON "%.*s\"", SLICE_ARGS(token));
		else
			buffer_add(&narrow, token);
	}
	if (narrow.failed)
		return error_memory(err);
	json_error_t why;
	spec->json = json_loadb((const char *)buffer_slice(&narrow).at, buffer_len(&narrow),
				JSON_REJECT_DUPLICATES, &why);
	if (!spec->json)
		return error_invalid(err, "line %d: %s", why.line, why.text);
	return json_is_object(spec->json) || error_invalid(err, "it is not a JSON object");
}

bool spec_write(const struct spec *spec, struct buffer *out, struct error *err)
{
	AUTO(freep) char *narrow = spec->failed ? NULL : json_dumps(spec->json, JSON_COMPACT);
	for (struct slice rest = slice_of_string(narrow); rest.len;) {
		struct slice token = take_token(&rest), digits = token;
		bool is_wide = slice_skip(&digits, SLICE(WIDE_IN_JSON)) && digits.len > WIDE_DIGITS &&
			       count_digits(digits) == digits.len - 1 && *digits.at != '0' &&
			       !slice_starts_with(rest, SLICE(":"));
		buffer_add(out, is_wide ? slice_first(digits, digits.len - 1) : token);
	}
	return (narrow && !out->failed) || error_memory(err);
}

bool spec_load(struct spec *spec, const char *path, struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(SPEC_MAX_SIZE);
	*spec = (struct spec){ 0 };
	return file_read(path, &text, err) &&
	       (spec_parse(spec, buffer_slice(&text), err) || error_prefix(err, "%s", path));
}

bool spec_save(const struct spec *spec, const char *path, struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(2 * SPEC_MAX_SIZE);
	if (!spec_write(spec, &text, err))
		return false;
	AUTO(fd_closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return (fd >= 0 && file_write_all(fd, buffer_slice(&text))) ||
	       error_errno(err, "cannot write %s", path);
}

void spec_free(struct spec *spec)
{
	json_decref(MOVE(spec->json));
}

uint64_t spec_number(const json_t *value)
{
	struct slice digits = slice_of_string(json_string_value(value));
	uint64_t number;
	return slice_skip(&digits, SLICE(WIDE)) && slice_to_uint(digits, UINT64_MAX, &number)
		       ? number
		       : (uint64_t)json_integer_value(value);
}

json_t *spec_new_number(uint64_t value)
{
	return value > INT64_MAX ? json_sprintf(WIDE "%" PRIu64, value) : json_integer((json_int_t)value);
}

void spec_set(struct spec *spec, json_t *object, const char *key, json_t *value)
{
	spec->failed |= json_object_set_new(object, key, value) != 0;
}

void spec_append(struct spec *spec, json_t *array, json_t *value)
{
	spec->failed |= json_array_append_new(array, value) != 0;
}

json_t *spec_object(struct spec *spec, json_t *parent, const char *key)
{
	if (!json_is_object(json_object_get(parent, key)))
		spec_set(spec, parent, key, json_object());
	return json_object_get(parent, key);
}

json_t *spec_array(struct spec *spec, json_t *parent, const char *key)
{
	if (!json_is_array(json_object_get(parent, key)))
		spec_set(spec, parent, key, json_array());
	return json_object_get(parent, key);
}

bool spec_lists(const json_t *strings, const char *text)
{
	JSON_EACH (item, strings)
		if (json_is_string(item) && strcmp(json_string_value(item), text) == 0)
			return true;
	return false;
}

static const char *value_if_named(const json_t *assignment, const char *name)
{
	struct slice rest = slice_of_string(json_string_value(assignment));
	return slice_skip(&rest, slice_of_string(name)) && slice_skip(&rest, SLICE("="))
		       ? (const char *)rest.at
		       : NULL;
}

const char *spec_variable(const json_t *process, const char *name)
{
	const char *last = NULL;
	JSON_EACH (assignment, json_object_get(process, "env"))
		if (value_if_named(assignment, name))
			last = value_if_named(assignment, name);
	return last;
}

void spec_set_variable(struct spec *spec, json_t *process, const char *name, const char *value)
{
	json_t *variables = spec_array(spec, process, "env");
	for (size_t i = json_array_size(variables); i--;)
		if (value_if_named(json_array_get(variables, i), name))
			json_array_remove(variables, i);
	if (value)
		spec_append(spec, variables, json_sprintf("%s=%s", name, value));
}

json_t *spec_new_bind(const char *source, const char *destination, bool is_writable)
{
	return json_pack("{ss ss ss s[ss]}", "type", "bind", "source", source, "destination", destination,
			 "options", "rbind", is_writable ? "rw" : "ro");
}

bool spec_is_bind(const json_t *mount)
{
	const json_t *options = json_object_get(mount, "options");
	return json_says(mount, "type", "bind") || spec_lists(options, "bind") ||
	       spec_lists(options, "rbind");
}

bool spec_is_writable(const json_t *mount)
{
	const json_t *options = json_object_get(mount, "options");
	return spec_lists(options, "rw") || !(spec_lists(options, "ro") || spec_lists(options, "rro"));
}
