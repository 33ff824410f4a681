#include "inspect/http_message.h"

enum { FIRST_FIELD_CAPACITY = 16, MAX_CONNECTION_OPTIONS = 32 };

bool http_fields_add(struct http_fields *fields, struct arena *arena, struct slice name, struct slice value)
{
	if (fields->count == fields->capacity) {
		size_t capacity = size_max(FIRST_FIELD_CAPACITY, 2 * fields->capacity);
		struct http_field *items = arena_alloc(arena, capacity * sizeof *items);
		if (!items)
			return false;
		if (fields->count)
			memcpy(items, fields->items, fields->count * sizeof *items);
		fields->items = items;
		fields->capacity = capacity;
	}
	fields->items[fields->count++] = (struct http_field){ name, value };
	return true;
}

static bool is_named(const struct http_field *field, struct slice name)
{
	return field->name.len == name.len && slice_equal_nocase(field->name, name);
}

struct http_field *http_fields_find(const struct http_fields *fields, struct slice name)
{
	for (size_t i = 0; i < fields->count; i++)
		if (is_named(&fields->items[i], name))
			return &fields->items[i];
	return NULL;
}

size_t http_fields_count(const struct http_fields *fields, struct slice name)
{
	size_t count = 0;
	for (size_t i = 0; i < fields->count; i++)
		count += is_named(&fields->items[i], name);
	return count;
}

void http_fields_remove(struct http_fields *fields, struct slice name)
{
	size_t kept = 0;
	for (size_t i = 0; i < fields->count; i++)
		if (!is_named(&fields->items[i], name))
			fields->items[kept++] = fields->items[i];
	fields->count = kept;
}

struct slice http_fields_get(const struct http_fields *fields, struct slice name)
{
	const struct http_field *field = http_fields_find(fields, name);
	return field ? field->value : SLICE_EMPTY;
}

static struct slice without_parameters(struct slice item)
{
	struct slice bare;
	slice_cut(&item, ';', &bare);
	return slice_trim(bare);
}

static struct slice next_list_item(struct slice *list)
{
	struct slice item;
	slice_cut(list, ',', &item);
	return without_parameters(item);
}

bool http_list_has(struct slice list, struct slice token)
{
	while (list.len)
		if (slice_equal_nocase(next_list_item(&list), token))
			return true;
	return false;
}

bool http_fields_list(const struct http_fields *fields, struct slice name, struct slice token)
{
	for (size_t i = 0; i < fields->count; i++)
		if (is_named(&fields->items[i], name) && http_list_has(fields->items[i].value, token))
			return true;
	return false;
}

struct slice http_media_type(const struct http_message *message)
{
	return without_parameters(http_fields_get(&message->fields, SLICE("content-type")));
}

struct slice http_status_phrase(unsigned status)
{
	static const struct {
		unsigned status;
		struct slice phrase;
	} phrases[] = {
		{ 100, SLICE_INIT("Continue") },
		{ 101, SLICE_INIT("Switching Protocols") },
		{ 103, SLICE_INIT("Early Hints") },
		{ 200, SLICE_INIT("OK") },
		{ 201, SLICE_INIT("Created") },
		{ 202, SLICE_INIT("Accepted") },
		{ 204, SLICE_INIT("No Content") },
		{ 206, SLICE_INIT("Partial Content") },
		{ 301, SLICE_INIT("Moved Permanently") },
		{ 302, SLICE_INIT("Found") },
		{ 303, SLICE_INIT("See Other") },
		{ 304, SLICE_INIT("Not Modified") },
		{ 307, SLICE_INIT("Temporary Redirect") },
		{ 308, SLICE_INIT("Permanent Redirect") },
		{ 400, SLICE_INIT("Bad Request") },
		{ 401, SLICE_INIT("Unauthorized") },
		{ 403, SLICE_INIT("Forbidden") },
		{ 404, SLICE_INIT("Not Found") },
		{ 405, SLICE_INIT("Method Not Allowed") },
		{ 409, SLICE_INIT("Conflict") },
		{ 410, SLICE_INIT("Gone") },
		{ 413, SLICE_INIT("Request Entity Too Large") },
		{ 422, SLICE_INIT("Unprocessable Entity") },
		{ 429, SLICE_INIT("Too Many Requests") },
		{ 431, SLICE_INIT("Request Header Fields Too Large") },
		{ 500, SLICE_INIT("Internal Server Error") },
		{ 502, SLICE_INIT("Bad Gateway") },
		{ 503, SLICE_INIT("Service Unavailable") },
		{ 504, SLICE_INIT("Gateway Timeout") },
	};
	for (size_t i = 0; i < COUNT_OF(phrases); i++)
		if (phrases[i].status == status)
			return phrases[i].phrase;
	return SLICE_EMPTY;
}

struct slice http_authority(struct slice host, uint16_t port, struct arena *arena)
{
	bool is_ipv6 = slice_has_byte(host, ':');
	return slice_of_string(arena_printf(arena, "%s%.*s%s%s%.0u", is_ipv6 ? "[" : "", SLICE_ARGS(host),
					    is_ipv6 ? "]" : "", port ? ":" : "", port));
}

static bool is_token_byte(uint8_t byte)
{
	uint8_t lower = byte | 0x20;
	return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') ||
	       slice_has_byte(SLICE("-!#$%&'*+.^_`|~"), byte);
}

bool http_is_token(struct slice text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!is_token_byte(text.at[i]))
			return false;
	return text.len > 0;
}

enum field_role {
	FIELD_END_TO_END,
	FIELD_HOST,
	FIELD_CONTENT_LENGTH,
	FIELD_TRANSFER_ENCODING,
	FIELD_CONNECTION,
	FIELD_UPGRADE,
	FIELD_TE,
	FIELD_EXPECT,
	FIELD_DROPPED,
};

static enum field_role role_of(struct slice name)
{
	static const struct {
		struct slice name;
		enum field_role role;
	} roles[] = {
		{ SLICE_INIT("host"), FIELD_HOST },
		{ SLICE_INIT("content-length"), FIELD_CONTENT_LENGTH },
		{ SLICE_INIT("transfer-encoding"), FIELD_TRANSFER_ENCODING },
		{ SLICE_INIT("connection"), FIELD_CONNECTION },
		{ SLICE_INIT("upgrade"), FIELD_UPGRADE },
		{ SLICE_INIT("te"), FIELD_TE },
		{ SLICE_INIT("expect"), FIELD_EXPECT },
		{ SLICE_INIT("keep-alive"), FIELD_DROPPED },
		{ SLICE_INIT("http2-settings"), FIELD_DROPPED },
		{ SLICE_INIT("proxy-connection"), FIELD_DROPPED },
		{ SLICE_INIT("proxy-authorization"), FIELD_DROPPED },
		{ SLICE_INIT("proxy-authenticate"), FIELD_DROPPED },
	};
	for (size_t i = 0; i < COUNT_OF(roles); i++)
		if (roles[i].name.len == name.len && slice_equal_nocase(roles[i].name, name))
			return roles[i].role;
	return FIELD_END_TO_END;
}

/* What settling has met so far. */
struct settling {
	struct http_message *message;
	struct arena *arena;
	bool has_host, is_chunked;
	struct slice hop_by_hop[MAX_CONNECTION_OPTIONS];
	size_t hop_by_hop_count;
};

static bool settle_connection(struct settling *s, struct slice list, struct error *err)
{
	while (list.len) {
		struct slice option = next_list_item(&list);
		enum field_role role = role_of(option);
		if (role == FIELD_HOST || role == FIELD_CONTENT_LENGTH || role == FIELD_TRANSFER_ENCODING)
			return error_invalid(err, "Connection lists %.*s", SLICE_ARGS(option));
		if (role == FIELD_UPGRADE)
			s->message->connection_upgrade = true;
		else if (slice_equal_nocase(option, SLICE("close")))
			s->message->closes = true;
		else if (s->hop_by_hop_count == MAX_CONNECTION_OPTIONS)
			return error_limit(err, "Connection lists over %d options", MAX_CONNECTION_OPTIONS);
		else if (role == FIELD_END_TO_END)
			s->hop_by_hop[s->hop_by_hop_count++] = option;
	}
	return true;
}

static bool settle_host(struct settling *s, struct slice host, struct error *err)
{
	if (s->has_host)
		return error_invalid(err, "Host is repeated");
	s->has_host = true;
	if (s->message->authority.len && !slice_equal_nocase(s->message->authority, host))
		return error_invalid(err, "Host and :authority differ");
	s->message->authority = host;
	return true;
}

static bool settle_upgrade(struct settling *s, struct slice list, struct error *err)
{
	struct slice *upgrade = &s->message->upgrade;
	if (upgrade->len) {
		const char *joined =
			arena_printf(s->arena, "%.*s, %.*s", SLICE_ARGS(*upgrade), SLICE_ARGS(list));
		if (!joined)
			return error_memory(err);
		list = slice_of_string(joined);
	}
	*upgrade = list;
	return true;
}

static bool settle_field(struct settling *s, enum field_role role, struct slice value, struct error *err)
{
	struct http_message *message = s->message;
	switch (role) {
	case FIELD_HOST:
		return settle_host(s, value, err);
	case FIELD_CONTENT_LENGTH:
		if (message->has_length || !slice_to_uint(value, INT64_MAX, &message->length))
			return error_invalid(err, "Content-Length is repeated or is not a number");
		message->has_length = true;
		return true;
	case FIELD_TRANSFER_ENCODING:
		if (s->is_chunked || !slice_equal_nocase(value, SLICE("chunked")))
			return error_invalid(err, "Transfer-Encoding is not just `chunked`");
		s->is_chunked = true;
		return true;
	case FIELD_CONNECTION:
		return settle_connection(s, value, err);
	case FIELD_UPGRADE:
		return settle_upgrade(s, value, err);
	case FIELD_TE:
		message->accepts_trailers |= http_list_has(value, SLICE("trailers"));
		return true;
	case FIELD_EXPECT:
		message->expects_continue |= http_list_has(value, SLICE("100-continue"));
		return true;
	default:
		return true;
	}
}

bool http_message_settle(struct http_message *message, struct arena *arena, struct error *err)
{
	struct settling s;
	s.message = message;
	s.arena = arena;
	s.has_host = s.is_chunked = false;
	s.hop_by_hop_count = 0;

	struct http_fields *fields = &message->fields;
	size_t kept = 0;
	for (size_t i = 0; i < fields->count; i++) {
		struct http_field field = fields->items[i];
		enum field_role role = role_of(field.name);
		if (role == FIELD_END_TO_END)
			fields->items[kept++] = field;
		else if (!settle_field(&s, role, field.value, err))
			return false;
	}
	fields->count = kept;
	for (size_t i = 0; i < s.hop_by_hop_count; i++)
		http_fields_remove(fields, s.hop_by_hop[i]);

	if (s.is_chunked && message->has_length)
		return error_invalid(err, "both Content-Length and Transfer-Encoding are present");
	message->body = s.is_chunked ? HTTP_BODY_UNSIZED : message->length ? HTTP_BODY_SIZED : HTTP_BODY_NONE;
	return true;
}

void http_trailers_settle(struct http_fields *trailers)
{
	static const struct slice head_only[] = {
		SLICE_INIT("authorization"), SLICE_INIT("cookie"),  SLICE_INIT("content-encoding"),
		SLICE_INIT("content-type"),  SLICE_INIT("trailer"),
	};
	size_t kept = 0;
	for (size_t i = 0; i < trailers->count; i++)
		if (role_of(trailers->items[i].name) == FIELD_END_TO_END)
			trailers->items[kept++] = trailers->items[i];
	trailers->count = kept;
	for (size_t i = 0; i < COUNT_OF(head_only); i++)
		http_fields_remove(trailers, head_only[i]);
}

void http_message_set_length(struct http_message *message, uint64_t length)
{
	message->has_length = true;
	message->length = length;
	message->body = length ? HTTP_BODY_SIZED : HTTP_BODY_NONE;
}
