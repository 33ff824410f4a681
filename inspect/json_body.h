/* A request's body as JSON that every server reads the same way. */
#pragma once

#include "inspect/http_message.h"
#include "inspect/json_view.h"

/* `application/json`, or a type that ends in `+json`. */
bool json_body_is_announced(const struct http_message *message);

/* Refuses a compressed body, a character set other than UTF-8, and what json_view_parse_strict does. */
MUST_CHECK bool json_body_parse(const struct http_message *request, struct slice body, struct json_view *root,
				struct error *err);

/* A batch is a non-empty array of objects; a lone object counts as one. */
MUST_CHECK bool json_body_count(struct json_view root, size_t *count, struct error *err);

/* Steps *object, absent at first, through those objects. */
bool json_body_next(struct json_view root, struct json_view *object);

/* Decodes a string that rules will match, refusing NUL. `what` is for the message. */
MUST_CHECK bool json_body_name(struct json_view value, const char *what, struct arena *arena,
			       struct slice *name, struct error *err);
