#include "inspect/json_body.h"

#include "inspect/content_coding.h"

bool json_body_is_announced(const struct http_message *message)
{
	struct slice type = http_media_type(message), suffix = SLICE("+json");
	if (slice_equal_nocase(type, SLICE("application/json")))
		return true;
	return slice_starts_with_nocase(type, SLICE("application/")) && !slice_has_byte(type, ',') &&
	       slice_equal_nocase(slice_after(type, type.len - suffix.len), suffix);
}

static bool is_utf8_label(struct slice label)
{
	if (slice_skip(&label, SLICE("\"")) && label.len)
		label.len--;
	return slice_equal_nocase(label, SLICE("utf-8")) || slice_equal_nocase(label, SLICE("utf8")) ||
	       slice_equal_nocase(label, SLICE("us-ascii"));
}

/* Servers that honour charset=utf-7 or utf-16 would see other text than is judged. */
static bool check_character_set(const struct http_message *request, struct error *err)
{
	if (http_fields_count(&request->fields, SLICE("content-type")) > 1)
		return error_invalid(err, "Content-Type is repeated");
	struct slice rest = http_fields_get(&request->fields, SLICE("content-type")), parameter, name;
	slice_cut(&rest, ';', &parameter);
	while (rest.len) {
		slice_cut(&rest, ';', &parameter);
		slice_cut(&parameter, '=', &name);
		if (slice_starts_with_nocase(slice_trim(name), SLICE("charset")) &&
		    !is_utf8_label(slice_trim(parameter)))
			return error_invalid(err, "the body's character set is not UTF-8");
	}
	return true;
}

bool json_body_parse(const struct http_message *request, struct slice body, struct json_view *root,
		     struct error *err)
{
	if (content_coding_of(request) != CONTENT_CODING_IDENTITY)
		return error_invalid(err,
				     "a compressed body cannot be judged: send it without Content-Encoding");
	return check_character_set(request, err) && json_view_parse_strict(body, root, err);
}

bool json_body_next(struct json_view root, struct json_view *object)
{
	if (json_view_kind(root) == JSON_VIEW_ARRAY)
		return json_view_next(root, object);
	bool is_first = !object->raw.len;
	*object = root;
	return is_first;
}

bool json_body_count(struct json_view root, size_t *count, struct error *err)
{
	*count = 0;
	for (struct json_view object = { 0 }; json_body_next(root, &object); ++*count)
		if (json_view_kind(object) != JSON_VIEW_OBJECT)
			return error_invalid(err,
					     "the body is neither a JSON object nor an array of objects");
	return *count || error_invalid(err, "the batch is empty");
}

bool json_body_name(struct json_view value, const char *what, struct arena *arena, struct slice *name,
		    struct error *err)
{
	if (json_view_kind(value) != JSON_VIEW_STRING)
		return error_invalid(err, "%s must be a string", what);
	if (!json_view_text(value, arena, name))
		return error_memory(err);
	return !slice_has_byte(*name, 0) || error_invalid(err, "%s holds a NUL", what);
}
