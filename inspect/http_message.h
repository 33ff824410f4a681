/* The head of an HTTP request or response, whatever version it came in and whatever version it leaves in.
 * Its slices point into the arena of its exchange, or at constants. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

#define HTTP_MAX_REQUEST_HEAD (16 * KIB)
#define HTTP_MAX_RESPONSE_HEAD (64 * KIB)

struct http_field {
	struct slice name, value; /* the name in the sender's case; the value trimmed */
};

struct http_fields {
	struct http_field *items;
	size_t count, capacity;
};

enum http_body {
	HTTP_BODY_NONE,
	HTTP_BODY_SIZED,   /* `length` bytes, at least one */
	HTTP_BODY_UNSIZED, /* chunked, or until the stream ends; it may turn out empty */
};

struct http_message {
	/* Requests */
	struct slice method;
	struct slice target;    /* as sent, which may be the absolute form */
	struct slice authority; /* Host or :authority; empty only for an HTTP/1.0 request without one */
	bool expects_continue;

	/* Responses */
	unsigned status;
	struct slice reason;

	/* End-to-end fields only. Host, Content-Length, Transfer-Encoding, Connection and what it lists,
	 * Keep-Alive, Proxy-*, TE, Upgrade and Expect are taken out, and written anew from the
	 * members of this structure. */
	struct http_fields fields;

	enum http_body body;
	bool has_length; /* `length` was stated, even if no body follows (0, HEAD, 304) */
	uint64_t length;

	struct slice upgrade;    /* the Upgrade fields' list, if there was one */
	bool connection_upgrade; /* Connection listed `upgrade` */
	bool closes;             /* the sender will not use its connection again */
	bool accepts_trailers;   /* TE: trailers */
};

MUST_CHECK bool http_fields_add(struct http_fields *fields, struct arena *arena, struct slice name,
				struct slice value);

/* Names are compared without case. */
struct http_field *http_fields_find(const struct http_fields *fields, struct slice name);
size_t http_fields_count(const struct http_fields *fields, struct slice name);
void http_fields_remove(struct http_fields *fields, struct slice name);

/* The first such field's value, or the empty slice. */
struct slice http_fields_get(const struct http_fields *fields, struct slice name);

/* Whether a comma-separated list holds `token`, without case and ignoring ";parameters". */
bool http_list_has(struct slice list, struct slice token);

/* The same over every field of that name. */
bool http_fields_list(const struct http_fields *fields, struct slice name, struct slice token);

/* The Content-Type without its parameters. */
struct slice http_media_type(const struct http_message *message);

/* Whether it asks for, or agrees to, another protocol on this connection. */
static inline bool http_message_upgrades(const struct http_message *message)
{
	return message->upgrade.len && message->connection_upgrade &&
	       (!message->status || message->status == 101);
}

/* Whether a server expects a body with this method. */
static inline bool http_method_takes_body(struct slice method)
{
	return slice_equal(method, SLICE("POST")) || slice_equal(method, SLICE("PUT")) ||
	       slice_equal(method, SLICE("PATCH"));
}

/* HTTP/2 has no reason phrases, but HTTP/1.1 clients show them. */
struct slice http_status_phrase(unsigned status);

/* HOST:PORT, with brackets for IPv6 and without a port of zero. Empty when the arena runs out. */
struct slice http_authority(struct slice host, uint16_t port, struct arena *arena);

/* RFC 9110 section 5.6.2 */
bool http_is_token(struct slice text);

/* For a parser, once `fields` holds everything as sent: moves the hop-by-hop fields into the members above.
 * Refuses what a second reader could understand differently. `body` becomes SIZED for a length,
 * UNSIZED for chunked, and otherwise NONE. */
MUST_CHECK bool http_message_settle(struct http_message *message, struct arena *arena, struct error *err);

/* Drops the fields that could pass for part of the head (RFC 9110 section 6.5.1). */
void http_trailers_settle(struct http_fields *trailers);

/* States that the body is now `length` bytes long. */
void http_message_set_length(struct http_message *message, uint64_t length);
