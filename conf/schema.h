/* Tables that say what a document may hold. They drive reading, checking and the JSON Schema.
 *
 *	struct serve { const struct conf_node *node; struct slice socket; int64_t workers; };
 *	static const struct conf_key serve_keys[] = {
 *		{ CONF_KEY(struct serve, socket), &conf_string, "Where to listen", .required = true },
 *		{ CONF_KEY(struct serve, workers), CONF_RANGE(1, 256), "Threads serving connections" },
 *		{ 0 },
 *	};
 *	static const struct conf_type serve_type = CONF_RECORD_OF(struct serve, serve_keys);
 *
 * An empty value, string or list, and the number zero, count as omitted and leave zeroes. */
#pragma once

#include "conf/yaml.h"

#include <jansson.h>

/* Each form is stored as the C type beside it. */
enum conf_form {
	CONF_STRING, /* struct slice, followed by a NUL unless omitted; any scalar will do */
	CONF_FLAG,   /* bool */
	CONF_NUMBER, /* int64_t */
	CONF_CHOICE, /* an enum: 1 for the first of `choices`, and so on */
	CONF_LIST,   /* struct conf_list of `item` */
	CONF_MAP,    /* struct conf_map of `item` */
	CONF_RECORD, /* a structure that begins with `const struct conf_node *node`, NULL when omitted */
	CONF_ANY,    /* const struct conf_node *, unchecked */
};

struct conf_list {
	void *items;
	size_t count;
};

struct conf_map {
	const struct conf_node **keys;
	void *items;
	size_t count;
};

struct conf_key {
	const char *name;
	size_t offset;
	const struct conf_type *type;
	const char *help;
	bool required;
};

struct conf_type {
	enum conf_form form;
	const char *name; /* what messages call a whole document; may be NULL */
	int64_t min, max;
	const char *const *choices; /* ends with NULL */
	bool any_case;              /* of a choice */
	bool text_only;             /* a string that YAML would take for a number or boolean needs quotes */
	const struct conf_type *item;
	const struct conf_key *keys; /* ends with a zeroed row */
	size_t size;                 /* of a record */
	const char *shorthand; /* a record may be written as a string: the value, or one item, of this key */
};

extern const struct conf_type conf_string, conf_strings, conf_flag, conf_any;

#define CONF_KEY(record, member) #member, offsetof(record, member)
#define CONF_RANGE(low, high) (&(const struct conf_type){ CONF_NUMBER, .min = (low), .max = (high) })
#define CONF_ONE_OF(...) \
	(&(const struct conf_type){ CONF_CHOICE, .choices = (const char *const[]){ __VA_ARGS__, NULL } })
#define CONF_LIST_OF(type) (&(const struct conf_type){ CONF_LIST, .item = (type) })
#define CONF_MAP_OF(type) (&(const struct conf_type){ CONF_MAP, .item = (type) })
#define CONF_RECORD_OF(record, table) \
	{ \
		CONF_RECORD, .keys = (table), .size = sizeof(record) \
	}

/* Visits the items of a list or map through `type *item`. */
#define CONF_EACH(type, item, list) \
	for (__typeof__(type) *(item) = (list).items, *item##_end = (item) ? (item) + (list).count : NULL; \
	     (item) != item##_end; (item)++)

/* Fills the zeroed *out, which then borrows from the tree and the arena. */
MUST_CHECK bool conf_read(const struct conf_node *node, const struct conf_type *type, void *out,
			  struct arena *arena, struct error *err);

/* A JSON Schema (draft 7) for editors. NULL when out of memory. */
json_t *conf_json_schema(const struct conf_type *type, const char *title);
