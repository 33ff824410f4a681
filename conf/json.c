#include "conf/json.h"

#include "common/text.h"
#include "conf/yaml.h"

json_t *json_printable(struct slice bytes)
{
	AUTO(buffer_free) struct buffer printable = buffer_with_limit(CONF_MAX_TEXT);
	text_add_printable(&printable, bytes);
	return json_string(buffer_string(&printable));
}

static int add_to_buffer(const char *text, size_t len, void *buffer)
{
	return buffer_add(buffer, slice_of(text, len)) ? 0 : -1;
}

bool json_write(struct buffer *out, const json_t *value)
{
	out->failed |= json_dump_callback(value, add_to_buffer, out, JSON_COMPACT) != 0;
	return !out->failed;
}

static void wipe_strings(json_t *value)
{
	size_t index;
	const char *key;
	json_t *part;
	if (!value || value->refcount != 1)
		return;
	if (json_is_string(value))
		explicit_bzero((char *)json_string_value(value), json_string_length(value));
	json_array_foreach (value, index, part)
		wipe_strings(part);
	json_object_foreach (value, key, part)
		wipe_strings(part);
}

void secret_json_free(json_t *value)
{
	wipe_strings(value);
	json_decref(value);
}
