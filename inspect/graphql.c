/* The envelopes that carry GraphQL documents. */
#include "inspect/graphql.h"

#include "inspect/content_coding.h"
#include "inspect/json_body.h"
#include "inspect/json_scalar.h"
#include "inspect/target.h"

enum member { QUERY, OPERATION_NAME, EXTENSIONS, ID, DOCUMENT_ID, QUERY_ID, MEMBER_COUNT };

static const struct slice member_names[MEMBER_COUNT] = {
	[QUERY] = SLICE_INIT("query"),
	[OPERATION_NAME] = SLICE_INIT("operationName"),
	[EXTENSIONS] = SLICE_INIT("extensions"),
	[ID] = SLICE_INIT("id"),
	[DOCUMENT_ID] = SLICE_INIT("documentId"),
	[QUERY_ID] = SLICE_INIT("queryId"),
};

/* Decoded. What is empty is absent. */
struct envelope {
	struct slice members[MEMBER_COUNT];
	struct json_view extensions;
};

static bool is_blank(struct slice text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!json_scalar_is_space(text.at[i]))
			return false;
	return true;
}

static bool read_hash(struct json_view extensions, struct arena *arena, struct slice *hash, struct error *err)
{
	struct json_view persisted, value;
	if (!json_view_member(extensions, SLICE("persistedQuery"), &persisted, err) ||
	    !json_view_member(persisted, SLICE("sha256Hash"), &value, err))
		return false;
	return !json_view_is_set(value) || json_body_name(value, "sha256Hash", arena, hash, err);
}

/* Servers differ in which they run when an envelope names two things, so it may name only one. A hash beside
 * a query is how the query gets registered. */
static bool classify_envelope(const struct envelope *envelope, struct arena *arena,
			      struct graphql_operation *operation, struct error *err)
{
	bool has_query = !is_blank(envelope->members[QUERY]);
	struct slice key = SLICE_EMPTY;
	if (!read_hash(envelope->extensions, arena, &key, err))
		return false;
	for (enum member i = ID; i <= QUERY_ID; i++) {
		struct slice id = envelope->members[i];
		if (id.len && (has_query || (key.len && !slice_equal(key, id))))
			return error_invalid(err, "the GraphQL request has `%.*s` beside %s",
					     SLICE_ARGS(member_names[i]),
					     has_query ? "`query`" : "another persisted query's key");
		if (id.len)
			key = id;
	}
	if (has_query)
		return graphql_parse(envelope->members[QUERY], envelope->members[OPERATION_NAME], arena,
				     operation, err);
	*operation = (struct graphql_operation){ .persisted_key = key };
	return key.len ||
	       error_invalid(err, "the GraphQL request has neither a query nor a persisted query's key");
}

static bool classify_object(struct json_view object, struct arena *arena, struct graphql_operation *operation,
			    struct error *err)
{
	struct json_view values[MEMBER_COUNT];
	if (!json_view_pick(object, member_names, MEMBER_COUNT, values, err))
		return false;
	struct envelope envelope = { .extensions = values[EXTENSIONS] };
	/* Some servers parse a string here as JSON once more. */
	if (json_view_is_set(envelope.extensions) && json_view_kind(envelope.extensions) != JSON_VIEW_OBJECT)
		return error_invalid(err, "extensions must be an object");
	for (enum member i = 0; i < MEMBER_COUNT; i++)
		if (i != EXTENSIONS && json_view_is_set(values[i]) &&
		    !json_body_name(values[i], (const char *)member_names[i].at, arena, &envelope.members[i],
				    err))
			return false;
	return classify_envelope(&envelope, arena, operation, err);
}

static bool make_operations(size_t count, struct arena *arena, struct graphql_request *facts,
			    struct error *err)
{
	facts->operations = arena_array(arena, count, sizeof *facts->operations);
	facts->count = facts->operations ? count : 0;
	return facts->operations || error_memory(err);
}

/* The member that some server would take a parameter for: in any case, or followed by [brackets]. */
static enum member member_like(struct slice parameter)
{
	struct slice name;
	slice_cut(&parameter, '[', &name);
	enum member i = 0;
	while (i < MEMBER_COUNT && json_scalar_compare_loosely(member_names[i], name, false) != 0)
		i++;
	return i;
}

/* Parameters that are no part of an envelope, such as a key, are left alone. */
static bool read_parameters(const struct http_message *request, struct arena *arena,
			    struct envelope *envelope, bool *has_any, struct error *err)
{
	struct slice query = request->target, path, name, value;
	slice_cut(&query, '?', &path);
	bool is_seen[MEMBER_COUNT] = { false };
	while (target_next_parameter(&query, &name, &value)) {
		if (!target_decode(name, true, arena, &name))
			return error_invalid(err, "a parameter's name has a bad escape");
		enum member i = member_like(name);
		if (i == MEMBER_COUNT)
			continue;
		if (is_seen[i] || !slice_equal(name, member_names[i]))
			return error_invalid(err,
					     "the parameter `%.*s` is repeated or spelled in another way",
					     SLICE_ARGS(member_names[i]));
		*has_any = is_seen[i] = true;
		if (!target_decode(value, true, arena, &envelope->members[i]) ||
		    slice_has_byte(envelope->members[i], 0))
			return error_invalid(err, "the parameter `%.*s` has a bad escape", SLICE_ARGS(name));
	}
	return true;
}

static bool classify_get(struct envelope *envelope, struct arena *arena, struct graphql_request *facts,
			 struct error *err)
{
	const struct slice *members = envelope->members;
	if (!!members[ID].len + !!members[DOCUMENT_ID].len + !!members[QUERY_ID].len > 1)
		return error_invalid(err, "only one of `id`, `documentId` and `queryId` may be set");
	if (members[EXTENSIONS].len &&
	    !json_view_parse_strict(members[EXTENSIONS], &envelope->extensions, err))
		return error_prefix(err, "the parameter `extensions`");
	if (!make_operations(1, arena, facts, err) ||
	    !classify_envelope(envelope, arena, facts->operations, err))
		return false;
	return facts->operations->type != GRAPHQL_MUTATION ||
	       error_invalid(err, "a GraphQL mutation cannot be sent with GET");
}

static bool classify_post(const struct http_message *request, struct slice body, struct arena *arena,
			  struct graphql_request *facts, struct error *err)
{
	if (!json_body_is_announced(request))
		return error_invalid(err, "a GraphQL POST needs Content-Type: application/json");
	struct json_view root, object = { 0 };
	size_t count;
	if (!json_body_parse(request, body, &root, err) || !json_body_count(root, &count, err) ||
	    !make_operations(count, arena, facts, err))
		return false;
	facts->is_batch = json_view_kind(root) == JSON_VIEW_ARRAY;
	for (size_t i = 0; json_body_next(root, &object); i++)
		if (!classify_object(object, arena, &facts->operations[i], err))
			return false;
	return true;
}

bool graphql_classify_http(const struct http_message *request, struct slice body, struct arena *arena,
			   struct graphql_request *facts, struct error *err)
{
	*facts = (struct graphql_request){ .is_get = slice_equal(request->method, SLICE("GET")) };
	if (!facts->is_get && !slice_equal(request->method, SLICE("POST")))
		return error_invalid(err, "GraphQL is sent with GET or POST, not %.*s",
				     SLICE_ARGS(request->method));
	struct envelope in_url = { 0 };
	bool is_in_url = false;
	if (!read_parameters(request, arena, &in_url, &is_in_url, err))
		return false;
	if (!facts->is_get)
		return is_in_url
			       ? error_invalid(err,
					       "a GraphQL POST cannot have GraphQL parameters in its URL too")
			       : classify_post(request, body, arena, facts, err);
	if (body.len || content_coding_of(request) != CONTENT_CODING_IDENTITY ||
	    slice_starts_with_nocase(http_media_type(request), SLICE("multipart/")))
		return error_invalid(err, "a GraphQL GET cannot have or announce a body");
	return classify_get(&in_url, arena, facts, err);
}

static bool only_manages_connection(struct json_view type)
{
	static const struct slice types[] = {
		SLICE_INIT("connection_init"),
		SLICE_INIT("connection_terminate"),
		SLICE_INIT("ping"),
		SLICE_INIT("pong"),
		SLICE_INIT("complete"),
		SLICE_INIT("stop"),
	};
	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (json_view_equals(type, types[i]))
			return true;
	return false;
}

bool graphql_classify_message(struct slice text, struct arena *arena, struct graphql_request *facts,
			      struct error *err)
{
	static const struct slice names[] = { SLICE_INIT("type"), SLICE_INIT("id"), SLICE_INIT("payload") };
	struct json_view root, values[COUNT_OF(names)];
	*facts = (struct graphql_request){ 0 };
	if (!json_view_parse_strict(text, &root, err) ||
	    !json_view_pick(root, names, COUNT_OF(names), values, err))
		return false;
	struct json_view type = values[0], id = values[1], payload = values[2];
	if (only_manages_connection(type))
		return true;
	if (!json_view_equals(type, SLICE("subscribe")) && !json_view_equals(type, SLICE("start")))
		return error_invalid(err, "the message has no `type` that a GraphQL client may send");
	if (json_view_kind(id) != JSON_VIEW_STRING || json_view_equals(id, SLICE_EMPTY) ||
	    json_view_kind(payload) != JSON_VIEW_OBJECT)
		return error_invalid(
			err,
			"a message that starts an operation needs a string `id` and an object `payload`");
	return make_operations(1, arena, facts, err) &&
	       classify_object(payload, arena, facts->operations, err);
}
