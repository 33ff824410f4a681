#include "inspect/mcp.h"

#include "inspect/json_body.h"
#include "inspect/mcp_methods.h"
#include "inspect/target.h"

#include <openssl/evp.h>

enum { MAX_TOOL_NAME = 128 };

/* One request on its way through the checks. */
struct reading {
	const struct http_message *request;
	const struct mcp_options *options;
	struct arena *arena;
	struct jsonrpc_request *facts;
	struct error *err;
	struct slice revision_name;
	unsigned revision;
};

/* What a call's params hold. */
struct params {
	struct json_view meta, arguments, subject;
};

#define bad_headers(r, ...) ((r)->facts->has_bad_headers = true, error_invalid((r)->err, __VA_ARGS__))

struct slice mcp_revision_name(enum mcp_revision revision)
{
	static const struct slice names[] = {
		SLICE_INIT("2024-11-05"), SLICE_INIT("2025-03-26"), SLICE_INIT("2025-06-18"),
		SLICE_INIT("2025-11-25"), SLICE_INIT("2026-07-28"),
	};
	return names[__builtin_ctz(revision)];
}

unsigned mcp_revision_named(struct slice name)
{
	for (unsigned revision = 1; revision & MCP_EVERY_REVISION; revision <<= 1)
		if (slice_equal(mcp_revision_name(revision), name))
			return revision;
	return 0;
}

static const struct http_field *header(const struct reading *r, struct slice name)
{
	return http_fields_find(&r->request->fields, name);
}

static bool check_headers_are_single(const struct reading *r)
{
	const struct http_fields *fields = &r->request->fields;
	for (size_t i = 0; i < fields->count; i++) {
		struct slice name = fields->items[i].name;
		if (slice_starts_with_nocase(name, SLICE("mcp-")) && header(r, name) != &fields->items[i])
			return bad_headers(r, "the header %.*s is repeated", SLICE_ARGS(name));
	}
	return true;
}

static bool is_initialize(const struct jsonrpc_message *message)
{
	return slice_equal(message->method, SLICE("initialize"));
}

static bool read_revision(struct reading *r)
{
	const struct http_field *stated = header(r, SLICE("mcp-protocol-version"));
	r->revision_name = stated ? stated->value : SLICE("2025-03-26");
	r->revision = mcp_revision_named(r->revision_name);
	if (r->facts->count && !r->facts->is_batch && is_initialize(&r->facts->messages[0])) {
		/* It comes before a revision is agreed on. */
		if (!r->revision)
			r->revision = MCP_2025_03_26;
		return true;
	}
	if (!r->revision)
		return bad_headers(r, "the MCP revision \"%.*s\" is unknown", SLICE_ARGS(r->revision_name));
	if (!(r->revision & r->options->revisions))
		return bad_headers(r, "the MCP revision %.*s%s is not in the endpoint's mcp.versions",
				   SLICE_ARGS(r->revision_name),
				   stated ? "" : ", which a missing MCP-Protocol-Version stands for,");
	return true;
}

static bool revision_lacks(const struct reading *r, struct slice what)
{
	return error_invalid(r->err, "the MCP revision %.*s has no %.*s", SLICE_ARGS(r->revision_name),
			     SLICE_ARGS(what));
}

static bool accepts_events(const struct http_message *request)
{
	return http_fields_list(&request->fields, SLICE("accept"), SLICE("text/event-stream"));
}

/* The transport of 2024-11-05 has no mark of its own, and carries later revisions too. But the servers of
 * the SDKs put the session in the URL, and only the clients of the later transport accept events. */
static bool uses_first_transport(const struct http_message *request)
{
	struct slice query = request->target, name, value;
	slice_cut(&query, '?', &name);
	while (target_next_parameter(&query, &name, &value))
		if (slice_starts_with_nocase(name, SLICE("session")))
			return !accepts_events(request);
	return false;
}

static bool check_bodyless(const struct reading *r)
{
	struct slice method = r->request->method;
	if (r->revision == MCP_2026_07_28)
		return revision_lacks(r, SLICE("request but POST"));
	if (slice_equal(method, SLICE("GET")) && accepts_events(r->request)) {
		r->facts->may_list_tools = true;
		return true;
	}
	if (slice_equal(method, SLICE("DELETE")) &&
	    http_fields_get(&r->request->fields, SLICE("mcp-session-id")).len)
		return true;
	return error_invalid(r->err, "an MCP request without a body must be a GET that accepts "
				     "text/event-stream, or a DELETE with Mcp-Session-Id");
}

static bool check_no_call_headers(const struct reading *r)
{
	if (header(r, SLICE("mcp-method")) || header(r, SLICE("mcp-name")))
		return bad_headers(r, "Mcp-Method or Mcp-Name names a call that the body lacks");
	return true;
}

static bool is_valid_id(struct json_view id)
{
	if (json_view_kind(id) != JSON_VIEW_NUMBER)
		return !id.raw.len || json_view_kind(id) == JSON_VIEW_STRING;
	return !slice_has_byte(id.raw, '.') && !slice_has_byte(id.raw, 'e') && !slice_has_byte(id.raw, 'E');
}

static bool is_object_or_unset(struct json_view value)
{
	return !json_view_is_set(value) || json_view_kind(value) == JSON_VIEW_OBJECT;
}

static bool read_params(const struct reading *r, const struct jsonrpc_message *call,
			const struct mcp_method *method, struct params *params)
{
	enum { META, ARGUMENTS, REQUIRED };
	struct slice names[REQUIRED + MCP_MAX_REQUIRED] = { SLICE("_meta"), SLICE("arguments") };
	struct json_view values[REQUIRED + MCP_MAX_REQUIRED] = { 0 };
	size_t count = 0;
	for (; method && count < MCP_MAX_REQUIRED && method->required[count].name.len; count++)
		names[REQUIRED + count] = method->required[count].name;
	if (method && !is_object_or_unset(call->params))
		return error_invalid(r->err, "the params of %.*s must be an object",
				     SLICE_ARGS(call->method));
	if (!json_view_pick(call->params, names, REQUIRED + count, values, r->err))
		return false;
	for (size_t i = 0; i < count; i++) {
		struct json_view value = values[REQUIRED + i];
		enum json_view_kind kind = method->required[i].kind;
		if (kind ? json_view_kind(value) != kind : !json_view_is_set(value))
			return error_invalid(r->err, "params.%.*s of %.*s is missing or has the wrong type",
					     SLICE_ARGS(names[REQUIRED + i]), SLICE_ARGS(call->method));
	}
	*params = (struct params){ values[META], values[ARGUMENTS], values[REQUIRED] };
	return true;
}

static bool is_strict_tool_name(struct slice name)
{
	for (size_t i = 0; i < name.len; i++)
		if (!ascii_is_alphanumeric(name.at[i]) && !slice_has_byte(SLICE("_.-"), name.at[i]))
			return false;
	return name.len >= 1 && name.len <= MAX_TOOL_NAME;
}

static bool read_tool_call(const struct reading *r, struct jsonrpc_message *call, const struct params *params)
{
	if (!json_body_name(params->subject, "the tool's name", r->arena, &call->tool, r->err))
		return false;
	call->is_tool_call = true;
	if (!call->id.raw.len)
		return error_invalid(r->err, "tools/call needs an id");
	if (r->options->strict_tool_names && !is_strict_tool_name(call->tool))
		return error_invalid(r->err,
				     "the tool's name is not 1 to %d of A-Za-z0-9_.- (mcp.strict_tool_names)",
				     MAX_TOOL_NAME);
	if (!is_object_or_unset(params->arguments))
		return error_invalid(r->err, "the arguments of tools/call must be an object");
	if (json_view_is_set(params->arguments))
		call->arguments = params->arguments;
	return true;
}

static bool check_meta(const struct reading *r, struct json_view meta, bool is_required)
{
	static const struct slice names[] = { SLICE_INIT(MCP_VERSION_KEY), SLICE_INIT(MCP_CAPABILITIES_KEY) };
	struct json_view values[COUNT_OF(names)];
	if (!json_view_pick(meta, names, COUNT_OF(names), values, r->err))
		return false;
	if ((is_required || values[0].raw.len) && !json_view_equals(values[0], r->revision_name))
		return bad_headers(r, "MCP-Protocol-Version does not agree with " MCP_VERSION_KEY
				      " in params._meta");
	if (is_required && json_view_kind(values[1]) != JSON_VIEW_OBJECT)
		return error_invalid(r->err, "params._meta lacks " MCP_CAPABILITIES_KEY);
	return true;
}

/* Encoding the subject, instead of decoding the header, leaves only one spelling that agrees. */
static bool header_names(const struct reading *r, struct slice value, struct json_view subject)
{
	struct slice inner = value, text;
	if (!slice_skip(&inner, SLICE("=?base64?")) || !slice_ends_with(inner, SLICE("?=")))
		return json_view_equals(subject, value);
	inner.len -= 2;
	if (!json_view_text(subject, r->arena, &text) || inner.len != (text.len + 2) / 3 * 4)
		return false;
	uint8_t *encoded = arena_alloc(r->arena, inner.len + 1);
	return encoded &&
	       slice_equal(inner, slice_of(encoded, EVP_EncodeBlock(encoded, text.at, (int)text.len)));
}

/* Gateways route by these headers while servers act on the body, so they must agree in every revision. */
static bool check_call_headers(const struct reading *r, const struct jsonrpc_message *call,
			       const struct mcp_method *method, const struct params *params)
{
	bool is_notification = !call->id.raw.len && slice_starts_with(call->method, SLICE("notifications/"));
	bool is_required = r->revision == MCP_2026_07_28 && !is_notification;
	const struct http_field *field = header(r, SLICE("mcp-method"));
	if (field ? !slice_equal(field->value, call->method) : is_required)
		return bad_headers(r, "Mcp-Method is missing or does not agree with the body's method");
	field = header(r, SLICE("mcp-name"));
	if (method && (field ? !method->has_subject || !header_names(r, field->value, params->subject)
			     : is_required && method->has_subject))
		return bad_headers(r, "Mcp-Name is missing or does not agree with the body's params");
	return check_meta(r, params->meta, is_required);
}

static bool read_call(const struct reading *r, struct jsonrpc_message *call)
{
	const struct mcp_method *method = mcp_method_named(call->method);
	call->is_extension = !method;
	if (method && !(method->revisions & r->revision))
		return revision_lacks(r, call->method);
	if (r->facts->is_batch && is_initialize(call))
		return error_invalid(r->err, "initialize cannot be part of a batch");
	if (!is_valid_id(call->id))
		return error_invalid(r->err, "an MCP call's id must be a string or an integer");
	struct params params;
	if (!read_params(r, call, method, &params))
		return false;
	if (slice_equal(call->method, SLICE("tools/call")) && !read_tool_call(r, call, &params))
		return false;
	r->facts->may_list_tools |= slice_equal(call->method, SLICE("tools/list"));
	return check_call_headers(r, call, method, &params);
}

static bool read_message(const struct reading *r, struct jsonrpc_message *message)
{
	if (message->is_call)
		return read_call(r, message);
	if (r->revision == MCP_2026_07_28)
		return revision_lacks(r, SLICE("responses from the client"));
	return check_no_call_headers(r);
}

bool mcp_classify(const struct http_message *request, struct slice body, const struct mcp_options *options,
		  struct arena *arena, struct jsonrpc_request *facts, struct error *err)
{
	struct reading r = {
		.request = request, .options = options, .arena = arena, .facts = facts, .err = err
	};
	*facts = (struct jsonrpc_request){ 0 };
	bool is_read = !body.len || jsonrpc_read(request, body, arena, facts, err);
	facts->ignores_reply = uses_first_transport(request);
	if (!is_read || !check_headers_are_single(&r) || !read_revision(&r))
		return false;
	if (!body.len)
		return check_bodyless(&r) && check_no_call_headers(&r);
	if (facts->is_batch && r.revision != MCP_2025_03_26)
		return revision_lacks(&r, SLICE("batches"));
	if (facts->count > MCP_MAX_BATCH)
		return error_limit(err, "an MCP batch holds at most %d messages", MCP_MAX_BATCH);
	for (size_t i = 0; i < facts->count; i++)
		if (!read_message(&r, &facts->messages[i]))
			return false;
	return true;
}
