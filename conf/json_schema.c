#include "conf/schema.h"

/* jansson's constructors and setters take over their arguments and accept NULL, so a failure travels up. */

static json_t *schema_of(const struct conf_type *type);

static json_t *choices_schema(const struct conf_type *type)
{
	json_auto_t *choices = json_array();
	for (const char *const *choice = type->choices; *choice; choice++)
		if (json_array_append_new(choices, json_string(*choice)))
			return NULL;
	return json_pack("{sO}", "enum", choices);
}

static json_t *record_schema(const struct conf_type *type)
{
	json_auto_t *properties = json_object();
	json_auto_t *required = json_array();
	for (const struct conf_key *key = type->keys; key->name; key++) {
		json_t *property = schema_of(key->type);
		if (json_object_set_new(properties, key->name, property) ||
		    (key->help && json_object_set_new(property, "description", json_string(key->help))) ||
		    (key->required && json_array_append_new(required, json_string(key->name))))
			return NULL;
	}
	return json_pack("{s[ss*] sb sO sO*}", "type", "object", type->shorthand ? "string" : NULL,
			 "additionalProperties", false, "properties", properties, "required",
			 json_array_size(required) ? required : NULL);
}

static json_t *schema_of(const struct conf_type *type)
{
	switch (type->form) {
	case CONF_STRING:
		return type->text_only ? json_pack("{ss}", "type", "string")
				       : json_pack("{s[sss]}", "type", "string", "number", "boolean");
	case CONF_FLAG:
		return json_pack("{ss}", "type", "boolean");
	case CONF_NUMBER:
		return json_pack("{ss sI sI}", "type", "integer", "minimum", (json_int_t)type->min, "maximum",
				 (json_int_t)type->max);
	case CONF_CHOICE:
		return choices_schema(type);
	case CONF_LIST:
		return json_pack("{s[ss] so}", "type", "array", "null", "items", schema_of(type->item));
	case CONF_MAP:
		return json_pack("{s[ss] so}", "type", "object", "null", "additionalProperties",
				 schema_of(type->item));
	case CONF_RECORD:
		return record_schema(type);
	default:
		return json_object();
	}
}

json_t *conf_json_schema(const struct conf_type *type, const char *title)
{
	json_auto_t *body = schema_of(type);
	json_auto_t *schema =
		json_pack("{ss ss}", "$schema", "http://json-schema.org/draft-07/schema#", "title", title);
	return json_object_update(schema, body) ? NULL : json_incref(schema);
}
