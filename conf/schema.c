#include "conf/schema.h"

#include "common/buffer.h"

#include <errno.h>
#include <inttypes.h>

const struct conf_type conf_string = { .form = CONF_STRING };
const struct conf_type conf_strings = { CONF_LIST, .item = &conf_string };
const struct conf_type conf_flag = { .form = CONF_FLAG };
const struct conf_type conf_any = { .form = CONF_ANY };

struct reader {
	struct arena *arena;
	struct error *err;
};

static bool read_value(struct reader *r, const struct conf_node *node, const char *name,
		       const struct conf_type *type, void *out);

static size_t stored_size(const struct conf_type *type)
{
	static const size_t sizes[] = {
		[CONF_STRING] = sizeof(struct slice),    [CONF_FLAG] = sizeof(bool),
		[CONF_NUMBER] = sizeof(int64_t),         [CONF_CHOICE] = sizeof(int),
		[CONF_LIST] = sizeof(struct conf_list),  [CONF_MAP] = sizeof(struct conf_map),
		[CONF_ANY] = sizeof(struct conf_node *),
	};
	return type->form == CONF_RECORD ? type->size : sizes[type->form];
}

/* Levenshtein's distance, without case. */
static size_t edit_distance(struct slice a, struct slice b)
{
	enum { LONGEST = 64 };
	size_t row[LONGEST + 1];
	if (a.len > LONGEST || b.len > LONGEST)
		return SIZE_MAX;
	for (size_t j = 0; j <= b.len; j++)
		row[j] = j;
	for (size_t i = 0; i < a.len; i++) {
		size_t diagonal = row[0]++;
		for (size_t j = 0; j < b.len; j++) {
			size_t replaced = diagonal + (ascii_lower(a.at[i]) != ascii_lower(b.at[j]));
			diagonal = row[j + 1];
			row[j + 1] = size_min(replaced, size_min(row[j], row[j + 1]) + 1);
		}
	}
	return row[b.len];
}

/* The i-th key or choice, or NULL after the last. */
static const char *word_of(const struct conf_type *type, size_t i)
{
	return type->form == CONF_RECORD ? type->keys[i].name : type->choices[i];
}

static const char *nearest_word(const struct conf_type *type, struct slice typed)
{
	const char *nearest = NULL;
	size_t least = size_max(2, typed.len / 3) + 1;
	for (size_t i = 0; word_of(type, i); i++) {
		size_t distance = edit_distance(typed, slice_of_string(word_of(type, i)));
		if (distance < least && distance < typed.len) {
			least = distance;
			nearest = word_of(type, i);
		}
	}
	return nearest;
}

static bool refuse_word(struct reader *r, const struct conf_node *word, const char *name,
			const struct conf_type *type)
{
	AUTO(buffer_free) struct buffer advice = buffer_with_limit(4 * KIB);
	const char *nearest = nearest_word(type, word->text);
	if (slice_equal(word->text, SLICE("<<")))
		buffer_add_string(&advice, "merge keys are not supported, but an alias can be a whole value");
	else if (nearest)
		buffer_printf(&advice, "did you mean `%s`?", nearest);
	else
		for (size_t i = 0; word_of(type, i); i++)
			buffer_printf(&advice, "%s%s", i ? ", " : "expected one of ", word_of(type, i));
	return conf_error(r->err, word, "unknown %s `%.*s` %s `%s`; %.*s",
			  type->form == CONF_RECORD ? "key" : "value",
			  SLICE_ARGS(slice_first(word->text, 80)), type->form == CONF_RECORD ? "in" : "for",
			  name, SLICE_ARGS(buffer_slice(&advice)));
}

static bool refuse_type(struct reader *r, const struct conf_node *node, const char *name, const char *wanted)
{
	static const char *const kinds[] = {
		[CONF_NULL] = "nothing", [CONF_SEQUENCE] = "a list", [CONF_MAPPING] = "a mapping"
	};
	if (node->kind != CONF_SCALAR)
		return conf_error(r->err, node, "`%s` needs %s here, not %s", name, wanted,
				  kinds[node->kind]);
	const char *quote = node->scalar == CONF_TEXT ? "\"" : "";
	return conf_error(r->err, node, "`%s` needs %s here, not %s%.*s%s", name, wanted, quote,
			  SLICE_ARGS(slice_first(node->text, 80)), quote);
}

static bool read_string(struct reader *r, const struct conf_node *node, const char *name,
			const struct conf_type *type, struct slice *out)
{
	if (node->kind != CONF_SCALAR)
		return refuse_type(r, node, name, "a string");
	if (type->text_only && node->scalar != CONF_TEXT)
		return refuse_type(r, node, name, "a string in quotes");
	*out = node->text;
	return true;
}

static bool read_flag(struct reader *r, const struct conf_node *node, const char *name, bool *out)
{
	if (node->scalar != CONF_BOOLEAN)
		return refuse_type(r, node, name, "true or false, without quotes,");
	*out = ascii_lower(node->text.at[0]) == 't';
	return true;
}

static bool read_number(struct reader *r, const struct conf_node *node, const char *name,
			const struct conf_type *type, int64_t *out)
{
	if (node->scalar != CONF_INTEGER)
		return refuse_type(r, node, name, "a whole number, without quotes,");
	errno = 0;
	*out = strtoll((const char *)node->text.at, NULL, 10);
	if (errno || *out < type->min || *out > type->max)
		return conf_error(r->err, node, "`%s` must be from %" PRId64 " to %" PRId64, name, type->min,
				  type->max);
	return true;
}

static bool read_choice(struct reader *r, const struct conf_node *node, const char *name,
			const struct conf_type *type, int *out)
{
	if (node->kind != CONF_SCALAR)
		return refuse_type(r, node, name, "a string");
	for (int i = 0; type->choices[i]; i++) {
		struct slice choice = slice_of_string(type->choices[i]);
		if (type->any_case ? slice_equal_nocase(node->text, choice)
				   : slice_equal(node->text, choice)) {
			*out = i + 1;
			return true;
		}
	}
	return refuse_word(r, node, name, type);
}

static bool allocate(struct reader *r, const struct conf_node *node, size_t count, size_t size, void *pointer)
{
	void *memory = arena_array(r->arena, count, size);
	memcpy(pointer, &memory, sizeof memory);
	return memory || conf_error(r->err, node, "this is too large to hold in memory");
}

static bool read_items(struct reader *r, const struct conf_node *const *nodes, size_t count, const char *name,
		       const struct conf_type *item, struct conf_list *out)
{
	size_t size = stored_size(item);
	if (count && !allocate(r, nodes[0], count, size, &out->items))
		return false;
	for (; out->count < count; out->count++)
		if (!read_value(r, nodes[out->count], name, item, (char *)out->items + out->count * size))
			return false;
	return true;
}

static bool read_map(struct reader *r, const struct conf_node *node, const char *name,
		     const struct conf_type *item, struct conf_map *out)
{
	size_t size = stored_size(item);
	if (node->kind != CONF_MAPPING)
		return refuse_type(r, node, name, "a mapping");
	if (!allocate(r, node, node->count, size, &out->items) ||
	    !allocate(r, node, node->count, sizeof *out->keys, &out->keys))
		return false;
	for (; out->count < node->count; out->count++) {
		const struct conf_node *key = out->keys[out->count] = node->items[2 * out->count];
		if (!read_value(r, node->items[2 * out->count + 1], (const char *)key->text.at, item,
				(char *)out->items + out->count * size))
			return false;
	}
	return true;
}

static const struct conf_key *find_key(const struct conf_type *type, const char *name)
{
	for (const struct conf_key *key = type->keys; key->name; key++)
		if (*key->name == *name && strcmp(key->name, name) == 0)
			return key;
	return NULL;
}

/* A record that is written but empty is still read, so that it is asked for its required keys. */
static bool counts_as_omitted(const struct conf_node *node, const struct conf_type *type)
{
	if (!node || node->kind == CONF_NULL)
		return true;
	if (type->form == CONF_NUMBER)
		return node->scalar == CONF_INTEGER && slice_equal(node->text, SLICE("0"));
	if (type->form == CONF_STRING || type->form == CONF_CHOICE)
		return node->kind == CONF_SCALAR && !node->text.len;
	return type->form == CONF_LIST && node->kind == CONF_SEQUENCE && !node->count;
}

static bool read_shorthand(struct reader *r, const struct conf_node *node, const char *name,
			   const struct conf_type *type, char *record)
{
	const struct conf_key *key = find_key(type, type->shorthand);
	void *member = record + key->offset;
	if (!node->text.len)
		return conf_error(r->err, node, "`%s` may not be empty", name);
	return key->type->form == CONF_LIST ? read_items(r, &node, 1, name, key->type->item, member)
					    : read_value(r, node, name, key->type, member);
}

static bool read_record(struct reader *r, const struct conf_node *node, const char *name,
			const struct conf_type *type, void *record)
{
	*(const struct conf_node **)record = node;
	if (node->kind == CONF_SCALAR && type->shorthand)
		return read_shorthand(r, node, name, type, record);
	if (node->kind != CONF_MAPPING && node->kind != CONF_NULL)
		return refuse_type(r, node, name, type->shorthand ? "a string or a mapping" : "a mapping");
	for (size_t i = 0; i < node->count; i++) {
		const struct conf_node *word = node->items[2 * i], *value = node->items[2 * i + 1];
		const struct conf_key *key = find_key(type, (const char *)word->text.at);
		if (!key)
			return refuse_word(r, word, name, type);
		if (!counts_as_omitted(value, key->type) &&
		    !read_value(r, value, key->name, key->type, (char *)record + key->offset))
			return false;
	}
	for (const struct conf_key *key = type->keys; key->name; key++)
		if (key->required && counts_as_omitted(conf_find(node, key->name), key->type))
			return conf_error(r->err, conf_at(node, key->name), "`%s` needs a value for `%s`",
					  name, key->name);
	return true;
}

static bool read_value(struct reader *r, const struct conf_node *node, const char *name,
		       const struct conf_type *type, void *out)
{
	switch (type->form) {
	case CONF_STRING:
		return read_string(r, node, name, type, out);
	case CONF_FLAG:
		return read_flag(r, node, name, out);
	case CONF_NUMBER:
		return read_number(r, node, name, type, out);
	case CONF_CHOICE:
		return read_choice(r, node, name, type, out);
	case CONF_LIST:
		return node->kind == CONF_SEQUENCE
			       ? read_items(r, node->items, node->count, name, type->item, out)
			       : refuse_type(r, node, name, "a list");
	case CONF_MAP:
		return read_map(r, node, name, type->item, out);
	case CONF_RECORD:
		return read_record(r, node, name, type, out);
	default:
		*(const struct conf_node **)out = node;
		return true;
	}
}

bool conf_read(const struct conf_node *node, const struct conf_type *type, void *out, struct arena *arena,
	       struct error *err)
{
	struct reader r = { arena, err };
	return read_value(&r, node, type->name ? type->name : "the document", type, out);
}
