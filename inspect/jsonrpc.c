#include "inspect/jsonrpc.h"

#include "inspect/json_body.h"

enum { VERSION, ID, METHOD, PARAMS, RESULT, ERROR, MEMBER_COUNT };

static const struct slice member_names[MEMBER_COUNT] = {
	[VERSION] = SLICE_INIT("jsonrpc"), [ID] = SLICE_INIT("id"),         [METHOD] = SLICE_INIT("method"),
	[PARAMS] = SLICE_INIT("params"),   [RESULT] = SLICE_INIT("result"), [ERROR] = SLICE_INIT("error"),
};

static bool is_id(struct json_view value)
{
	enum json_view_kind kind = json_view_kind(value);
	return kind == JSON_VIEW_STRING || kind == JSON_VIEW_NUMBER || kind == JSON_VIEW_NULL;
}

static bool check_response(const struct json_view *members, struct error *err)
{
	bool has_result = members[RESULT].raw.len, has_error = members[ERROR].raw.len;
	if (has_result == has_error)
		return error_invalid(err,
				     "a JSON-RPC message needs just one of `method`, `result` and `error`");
	if (has_error && json_view_kind(members[ERROR]) != JSON_VIEW_OBJECT)
		return error_invalid(err, "a JSON-RPC `error` must be an object");
	return is_id(members[ID]) || error_invalid(err, "a JSON-RPC response needs an `id`");
}

static bool read_message(struct json_view object, struct arena *arena, struct jsonrpc_message *message,
			 struct error *err)
{
	struct json_view members[MEMBER_COUNT];
	if (!json_view_pick(object, member_names, MEMBER_COUNT, members, err))
		return false;
	message->is_call = members[METHOD].raw.len;
	message->id = members[ID];
	message->params = members[PARAMS];
	if (!json_view_equals(members[VERSION], SLICE("2.0")))
		return error_invalid(err, "a JSON-RPC message needs \"jsonrpc\": \"2.0\"");
	if (!message->is_call)
		return check_response(members, err);
	if (members[RESULT].raw.len || members[ERROR].raw.len)
		return error_invalid(err, "a JSON-RPC call cannot have `result` or `error`");
	return json_body_name(members[METHOD], "the JSON-RPC `method`", arena, &message->method, err);
}

bool jsonrpc_read(const struct http_message *request, struct slice body, struct arena *arena,
		  struct jsonrpc_request *facts, struct error *err)
{
	*facts = (struct jsonrpc_request){ 0 };
	if (!slice_equal(request->method, SLICE("POST")))
		return error_invalid(err, "JSON-RPC messages are sent with POST, not %.*s",
				     SLICE_ARGS(request->method));
	struct json_view root;
	size_t count;
	if (!json_body_parse(request, body, &root, err) || !json_body_count(root, &count, err))
		return false;
	facts->messages = arena_array(arena, count, sizeof *facts->messages);
	if (!facts->messages)
		return error_memory(err);
	facts->is_batch = json_view_kind(root) == JSON_VIEW_ARRAY;

	/* The messages after a bad one are read too, as the client waits for an answer to each id. */
	bool is_valid = true;
	struct error later;
	for (struct json_view object = { 0 }; json_body_next(root, &object); facts->count++)
		is_valid &=
			read_message(object, arena, &facts->messages[facts->count], is_valid ? err : &later);
	return is_valid;
}

bool jsonrpc_classify(const struct http_message *request, struct slice body, struct arena *arena,
		      struct jsonrpc_request *facts, struct error *err)
{
	if (!jsonrpc_read(request, body, arena, facts, err))
		return false;
	for (size_t i = 0; i < facts->count; i++)
		if (!facts->messages[i].is_call)
			return error_invalid(err, "a JSON-RPC client may send only calls, not responses");
	return true;
}
