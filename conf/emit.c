#include "conf/emit.h"

#include "common/text.h"

static json_t *scalar_to_json(const struct conf_node *node)
{
	uint64_t number;
	if (node->scalar == CONF_BOOLEAN)
		return json_boolean(ascii_lower(node->text.at[0]) == 't');
	if (node->scalar == CONF_INTEGER && slice_to_uint(node->text, INT64_MAX, &number))
		return json_integer((json_int_t)number);
	return json_string(node->text.len ? (const char *)node->text.at : "");
}

/* NOLINTBEGIN(misc-no-recursion): the parsers of both forms limit their depth. */
json_t *conf_to_json(const struct conf_node *node)
{
	if (node->kind <= CONF_SCALAR)
		return node->kind == CONF_NULL ? json_null() : scalar_to_json(node);
	json_auto_t *value = node->kind == CONF_MAPPING ? json_object() : json_array();
	for (size_t i = 0; i < node->count; i++)
		if (node->kind == CONF_MAPPING
			    ? json_object_set_new(value, (const char *)node->items[2 * i]->text.at,
						  conf_to_json(node->items[2 * i + 1]))
			    : json_array_append_new(value, conf_to_json(node->items[i])))
			return NULL;
	return MOVE(value);
}

/* Whether every YAML reader takes it for text without quotes, in a block and in a flow. */
static bool is_plain(struct slice text)
{
	static const char *const words[] = { "true", "false", "null", "yes", "no", "on", "off", "y", "n" };
	if (!text.len || !(text.at[0] == '/' || (ascii_is_alphanumeric(text.at[0]) && text.at[0] > '9')))
		return false;
	for (size_t i = 0; i < text.len; i++)
		if (!ascii_is_alphanumeric(text.at[i]) && !slice_has_byte(SLICE("_./-"), text.at[i]))
			return false;
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (slice_equal_nocase(text, slice_of_string(words[i])))
			return false;
	return true;
}

static void emit_text(struct buffer *out, struct slice text, bool as_json)
{
	if (!as_json && is_plain(text))
		buffer_add(out, text);
	else
		text_add_json(out, text);
}

static void emit_flow_object(struct buffer *out, const json_t *object, bool as_json)
{
	const char *key, *separator = " ";
	const json_t *member;
	buffer_add_byte(out, '{');
	json_object_foreach ((json_t *)object, key, member) {
		buffer_add_string(out, separator);
		emit_text(out, slice_of_string(key), as_json);
		buffer_add_string(out, ": ");
		conf_emit_flow(out, member, as_json);
		separator = ", ";
	}
	buffer_add_string(out, json_object_size(object) ? " }" : "}");
}

void conf_emit_flow(struct buffer *out, const json_t *value, bool as_json)
{
	if (json_is_object(value)) {
		emit_flow_object(out, value, as_json);
	} else if (json_is_array(value)) {
		buffer_add_byte(out, '[');
		JSON_EACH (item, value) {
			buffer_add_string(out, item_index ? ", " : "");
			conf_emit_flow(out, item, as_json);
		}
		buffer_add_byte(out, ']');
	} else if (json_is_string(value)) {
		emit_text(out, slice_of(json_string_value(value), json_string_length(value)), as_json);
	} else if (json_is_number(value)) {
		buffer_printf(out, "%.17g", json_number_value(value));
	} else {
		buffer_add_string(out, json_is_true(value)    ? "true"
				       : json_is_false(value) ? "false"
							      : "null");
	}
}

/* In a list, the first member shares its line with the dash. */
static void emit_members(struct buffer *out, const json_t *object, struct conf_layout layout, bool is_item)
{
	const char *key;
	const json_t *value;
	bool is_leaf = is_item && json_object_size(object) == 1;
	json_object_foreach ((json_t *)object, key, value) {
		struct conf_layout inner = { layout.indent + layout.step, layout.step, layout.newline };
		bool is_list = json_object_size(json_array_get(value, 0));
		buffer_printf(out, "%*s", (int)layout.indent, is_item ? "- " : "");
		is_item = false;
		emit_text(out, slice_of_string(key), false);
		if (is_leaf || !(is_list || json_object_size(value))) {
			buffer_add_string(out, ": ");
			conf_emit_flow(out, value, false);
			buffer_add_string(out, layout.newline);
			continue;
		}
		buffer_printf(out, ":%s", layout.newline);
		if (!is_list)
			emit_members(out, value, inner, false);
		inner.indent += 2;
		JSON_EACH (item, value)
			emit_members(out, item, inner, true);
	}
}
/* NOLINTEND(misc-no-recursion) */

void conf_emit_block(struct buffer *out, const json_t *object, struct conf_layout layout)
{
	emit_members(out, object, layout, false);
}
