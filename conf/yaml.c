#include "conf/yaml.h"

#include "common/file.h"
#include "common/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <yaml.h>

enum { MAX_HEIGHT = 64, FEW_KEYS = 16, BUILT_IN_TAG_HANDLES = 2 };
#define MAX_WEIGHT (2 * CONF_MAX_TEXT)

struct loader {
	yaml_parser_t parser;
	yaml_event_t event;
	struct slice text, unread;
	const char *source;
	struct arena *arena;
	struct table anchors;
	struct buffer pending; /* the children of every open collection, as pointers */
	struct error *err;
};

void conf_write_error(struct error *err, const struct conf_node *where, const char *format, ...)
{
	char text[sizeof err->cause];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	if (where->line)
		error_write(err, ERROR_INVALID, "%s:%u:%u: %s", where->source, where->line, where->column,
			    text);
	else
		error_write(err, ERROR_INVALID, "%s: %s", where->source, text);
}

static struct conf_node place_of(const struct loader *l, yaml_mark_t mark)
{
	return (struct conf_node){ .source = l->source,
				   .line = (unsigned)mark.line + 1,
				   .column = (unsigned)mark.column + 1 };
}

/* For a bad byte, libyaml gives only an offset. */
static yaml_mark_t mark_at(struct slice text, size_t offset)
{
	yaml_mark_t mark = { 0 };
	for (size_t i = 0; i < size_min(offset, text.len); i++) {
		mark.line += text.at[i] == '\n';
		mark.column = text.at[i] == '\n' ? 0 : mark.column + 1;
	}
	return mark;
}

static const char *syntax_hint(const struct loader *l)
{
	const yaml_parser_t *p = &l->parser;
	if (p->error == YAML_READER_ERROR)
		return "; save the file as UTF-8 text";
	if (p->context && strstr(p->context, "alias"))
		return "; put quotes around a value that begins with *";
	if (p->buffer.pointer && *p->buffer.pointer == '\t')
		return "; indent with spaces, not tabs";
	if (p->buffer.pointer && *p->buffer.pointer == '`')
		return "; remove the Markdown fence around the text";
	return slice_find(l->text, SLICE("\u00a0"), NULL)
		       ? "; the file has no-break spaces, which YAML does not take for spaces"
		       : "";
}

/* libyaml compares each %TAG with all before it, and copies its prefix for each use: both take quadratic
 * time. */
static bool has_tag_directive(const struct loader *l)
{
	if (l->event.type == YAML_DOCUMENT_START_EVENT)
		return l->event.data.document_start.tag_directives.start != NULL;
	return l->parser.tag_directives.top - l->parser.tag_directives.start > BUILT_IN_TAG_HANDLES;
}

/* No event comes until the directives end, so a long run of them is stopped here. */
static int read_text(void *loader, unsigned char *bytes, size_t size, size_t *len)
{
	struct loader *l = loader;
	struct slice piece = slice_first(l->unread, size);
	l->unread = slice_after(l->unread, piece.len);
	*len = piece.len;
	if (piece.len)
		memcpy(bytes, piece.at, piece.len);
	return !has_tag_directive(l);
}

static bool next_event(struct loader *l)
{
	const yaml_parser_t *p = &l->parser;
	yaml_event_delete(&l->event);
	bool is_parsed = yaml_parser_parse(&l->parser, &l->event);
	if (has_tag_directive(l)) {
		struct conf_node start = place_of(l, l->event.start_mark);
		return conf_error(l->err, &start, "%%TAG directives are not supported");
	}
	if (is_parsed)
		return true;
	if (!p->problem)
		return error_memory(l->err);
	struct conf_node place = place_of(
		l, p->error == YAML_READER_ERROR ? mark_at(l->text, p->problem_offset) : p->problem_mark);
	return conf_error(l->err, &place, "%s%s%s%s", p->problem, p->context ? " " : "",
			  p->context ? p->context : "", syntax_hint(l));
}

static bool is_one_of(const char *text, const char *a, const char *b, const char *c)
{
	return !strcmp(text, a) || !strcmp(text, b) || !strcmp(text, c);
}

/* The core schema of YAML 1.2, so `no` and `on` are text. */
static void classify_plain(struct conf_node *node)
{
	const char *text = (const char *)node->text.at;
	const char *digits = text + (*text == '-' || *text == '+');
	if (!*text || !strcmp(text, "~") || is_one_of(text, "null", "Null", "NULL")) {
		node->kind = CONF_NULL;
	} else if (is_one_of(text, "true", "True", "TRUE") || is_one_of(text, "false", "False", "FALSE")) {
		node->scalar = CONF_BOOLEAN;
	} else if (*digits && !digits[strspn(digits, "0123456789")]) {
		node->scalar = CONF_INTEGER;
	} else if (*digits && !digits[strspn(digits, "0123456789.eE+-")]) {
		char *end;
		(void)strtod(text, &end);
		node->scalar = *end ? CONF_TEXT : CONF_FLOAT;
	}
}

static bool load_scalar(struct loader *l, struct conf_node *node)
{
	const char *tag = (const char *)l->event.data.scalar.tag;
	struct slice text = slice_of(l->event.data.scalar.value, l->event.data.scalar.length);
	if (tag && strcmp(tag, YAML_STR_TAG) != 0)
		return conf_error(l->err, node, "the tag %s is not supported", tag);
	if (slice_has_byte(text, 0))
		return conf_error(l->err, node, "a value may not hold NUL");
	if (!arena_copy(l->arena, text, &node->text))
		return error_memory(l->err);
	node->kind = CONF_SCALAR;
	node->weight += text.len;
	if (!tag && l->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE)
		classify_plain(node);
	return true;
}

static const struct conf_node *find_among(const struct conf_node *mapping, size_t count, struct slice key,
					  size_t side)
{
	for (size_t i = 0; i < count; i++)
		if (slice_equal(mapping->items[2 * i]->text, key))
			return mapping->items[2 * i + side];
	return NULL;
}

static bool check_keys(const struct conf_node *mapping, struct error *err)
{
	AUTO(table_free) struct table seen = { 0 };
	bool few = mapping->count <= FEW_KEYS;
	for (size_t i = 0; i < mapping->count; i++) {
		const struct conf_node *key = mapping->items[2 * i];
		if (key->kind == CONF_SEQUENCE || key->kind == CONF_MAPPING)
			return conf_error(err, key, "a key must be a string");
		const struct conf_node *first =
			few ? find_among(mapping, i, key->text, 0) : table_get(&seen, key->text);
		if (first)
			return conf_error(err, key, "the key `%.*s` is repeated; it is first on line %u",
					  SLICE_ARGS(key->text), first->line);
		if (!few && !table_put(&seen, key->text, (void *)key))
			return error_memory(err);
	}
	return true;
}

static const struct conf_node *load_node(struct loader *l, unsigned depth);

static bool load_child(struct loader *l, struct conf_node *parent, unsigned depth)
{
	struct conf_node place = place_of(l, l->event.start_mark);
	const struct conf_node *child = load_node(l, depth + 1);
	if (!child)
		return false;
	parent->weight += child->weight;
	parent->height = (unsigned)size_max(parent->height, child->height + 1);
	if (parent->weight > MAX_WEIGHT || parent->height > MAX_HEIGHT)
		return conf_error(l->err, &place, "aliases expand this past %zu MiB or %d levels",
				  MAX_WEIGHT / MIB, MAX_HEIGHT);
	return buffer_add(&l->pending, slice_of(&child, sizeof child)) || error_memory(l->err);
}

static bool load_collection(struct loader *l, struct conf_node *node, unsigned depth)
{
	size_t start = buffer_len(&l->pending);
	node->kind = l->event.type == YAML_MAPPING_START_EVENT ? CONF_MAPPING : CONF_SEQUENCE;
	if (depth >= MAX_HEIGHT)
		return conf_error(l->err, node, "this is nested over %d levels deep", MAX_HEIGHT);
	for (;;) {
		if (!next_event(l))
			return false;
		if (l->event.type == YAML_MAPPING_END_EVENT || l->event.type == YAML_SEQUENCE_END_EVENT)
			break;
		if (!load_child(l, node, depth))
			return false;
	}
	struct slice children = slice_after(buffer_slice(&l->pending), start);
	node->items = arena_alloc(l->arena, children.len);
	if (!node->items)
		return error_memory(l->err);
	memcpy(node->items, children.at, children.len);
	buffer_truncate(&l->pending, start);
	node->count = children.len / sizeof *node->items / (node->kind == CONF_MAPPING ? 2 : 1);
	return node->kind == CONF_SEQUENCE || check_keys(node, l->err);
}

static struct slice anchor_of(const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_ALIAS_EVENT:
		return slice_of_string((const char *)event->data.alias.anchor);
	case YAML_SCALAR_EVENT:
		return slice_of_string((const char *)event->data.scalar.anchor);
	case YAML_SEQUENCE_START_EVENT:
		return slice_of_string((const char *)event->data.sequence_start.anchor);
	default:
		return slice_of_string((const char *)event->data.mapping_start.anchor);
	}
}

/* An anchor is known only once its value is complete, so no value can hold itself. */
static bool fill_node(struct loader *l, struct conf_node *node, unsigned depth)
{
	struct slice anchor = anchor_of(&l->event);
	if (anchor.len && !arena_copy(l->arena, anchor, &anchor))
		return error_memory(l->err);
	node->weight = 1;
	if (!(l->event.type == YAML_SCALAR_EVENT ? load_scalar(l, node) : load_collection(l, node, depth)))
		return false;
	return !anchor.len || table_put(&l->anchors, anchor, node) || error_memory(l->err);
}

static const struct conf_node *load_node(struct loader *l, unsigned depth)
{
	struct conf_node place = place_of(l, l->event.start_mark);
	if (l->event.type == YAML_ALIAS_EVENT) {
		struct slice name = anchor_of(&l->event);
		const struct conf_node *target = table_get(&l->anchors, name);
		if (!target)
			conf_write_error(
				l->err, &place,
				"there is no anchor &%.*s; put quotes around a value that begins with *",
				SLICE_ARGS(name));
		return target;
	}
	struct conf_node *node = arena_alloc(l->arena, sizeof *node);
	if (!node) {
		conf_write_error(l->err, &place, "the document is too large to hold in memory");
		return NULL;
	}
	*node = place;
	return fill_node(l, node, depth) ? node : NULL;
}

/* Empty documents, as a stray `---` makes, do not count. */
static bool load_stream(struct loader *l, const struct conf_node **root)
{
	while (next_event(l)) {
		yaml_event_type_t type = l->event.type;
		if (type == YAML_STREAM_END_EVENT)
			return true;
		if (type == YAML_STREAM_START_EVENT || type == YAML_DOCUMENT_START_EVENT ||
		    type == YAML_DOCUMENT_END_EVENT)
			continue;
		const struct conf_node *node = load_node(l, 0);
		if (!node)
			return false;
		if (node->kind == CONF_NULL)
			continue;
		if ((*root)->kind != CONF_NULL)
			return conf_error(l->err, node,
					  "a second document begins here; a file holds only one");
		*root = node;
	}
	return false;
}

static void loader_close(struct loader *l)
{
	yaml_event_delete(&l->event);
	yaml_parser_delete(&l->parser);
	table_free(&l->anchors);
	buffer_free(&l->pending);
}

const struct conf_node *conf_parse(struct slice text, const char *source, struct arena *arena,
				   struct error *err)
{
	AUTO(loader_close)
	struct loader l = {
		.text = text,
		.unread = text,
		.source = arena_string(arena, slice_of_string(source)),
		.arena = arena,
		.pending = buffer_with_limit(2 * MAX_WEIGHT * sizeof(void *)),
		.err = err,
	};
	struct conf_node *empty = arena_alloc(arena, sizeof *empty);
	if (!empty || !l.source || !yaml_parser_initialize(&l.parser)) {
		(void)error_memory(err);
		return NULL;
	}
	*empty = place_of(&l, (yaml_mark_t){ 0 });
	if (text.len > CONF_MAX_TEXT) {
		conf_write_error(err, empty, "the text is larger than %zu MiB", CONF_MAX_TEXT / MIB);
		return NULL;
	}
	const struct conf_node *root = empty;
	yaml_parser_set_input(&l.parser, read_text, &l);
	return load_stream(&l, &root) ? root : NULL;
}

const struct conf_node *conf_parse_file(const char *path, struct arena *arena, struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(CONF_MAX_TEXT);
	text.wipe = arena->wipe;
	return file_read(path, &text, err) ? conf_parse(buffer_slice(&text), path, arena, err) : NULL;
}

const struct conf_node *conf_find(const struct conf_node *mapping, const char *key)
{
	if (!mapping || mapping->kind != CONF_MAPPING)
		return NULL;
	return find_among(mapping, mapping->count, slice_of_string(key), 1);
}

const struct conf_node *conf_at(const struct conf_node *mapping, const char *key)
{
	const struct conf_node *value = conf_find(mapping, key);
	return value ? value : mapping;
}

bool conf_is_empty(const struct conf_node *node)
{
	if (!node || node->kind == CONF_NULL)
		return true;
	return !node->count && !node->text.len;
}
