#include "inspect/denial.h"

#include "common/text.h"
#include "inspect/json_body.h"

#define JSON_TYPE SLICE("application/json")
#define MAX_REASON KIB
#define MAX_BODY MIB
#define PROPOSAL_ADVICE \
	"Do not try another way to get this through. If it is needed, propose the narrowest rule, wait for " \
	"the answer and try again; GET http://policy.local/ tells how."

/* Past this many errors in a batch, the rest only point to the first. */
enum { MAX_FULL_ERRORS = 64 };

enum { GRPC_PERMISSION_DENIED = 7, GRPC_INTERNAL = 13, GRPC_UNAVAILABLE = 14, GRPC_UNAUTHENTICATED = 16 };
enum { JSONRPC_INVALID_REQUEST = -32600 };

static const struct wording {
	const char *opening, *advice, *brief;
	unsigned grpc_status;
} wordings[] = {
	[DENIAL_POLICY] = { "Postern's network policy refused this request",
			    "Do not try another way to get this through. If it is needed, ask the user to "
			    "allow it.",
			    "refused by policy", GRPC_PERMISSION_DENIED },
	[DENIAL_MALFORMED] = { "Postern could not read this request, so it was not sent",
			       "Correct the request and send it again.", "unreadable", GRPC_INTERNAL },
	[DENIAL_CREDENTIAL] = { "Postern could not supply a credential for this request, so it was not sent",
				"Do not look for another credential. Ask the user to check how this one is "
				"set up.",
				"credential error", GRPC_UNAUTHENTICATED },
	[DENIAL_UPSTREAM] = { "Postern allowed this request, but got no usable answer from the server",
			      "The fault is in the server or the network, and may pass.", "server fault",
			      GRPC_UNAVAILABLE },
	[DENIAL_INTERNAL] = { "Postern failed while handling this request",
			      "If it happens again, tell the user.", "internal error", GRPC_INTERNAL },
};

/* An answer being made. */
struct answer {
	const struct denial *denial;
	const struct http_message *request;
	struct slice sentence;
	struct buffer body;
	struct slice type;
	unsigned status;
};

static void add_sentence(struct buffer *out, const struct denial *denial)
{
	const struct wording *wording = &wordings[denial->kind];
	buffer_printf(out, "%s: ", wording->opening);
	text_add_printable(out, slice_first(denial->reason, MAX_REASON));
	buffer_printf(out, "%s %s", denial->reason.len > MAX_REASON ? "..." : ".",
		      denial->may_propose ? PROPOSAL_ADVICE : wording->advice);
	if (denial->id.len)
		buffer_printf(out, " (Decision %.*s)", SLICE_ARGS(denial->id));
}

void denial_add_brief(struct buffer *out, const struct denial *denial)
{
	buffer_printf(out, "Postern %.*s: %s: %.*s", SLICE_ARGS(denial->id), wordings[denial->kind].brief,
		      SLICE_ARGS(slice_first(denial->reason, MAX_REASON)));
}

/* `before` is the punctuation and the key. */
static void add_string(struct answer *a, const char *before, struct slice value)
{
	buffer_add_string(&a->body, before);
	text_add_json(&a->body, value);
}

static void add_details(struct answer *a)
{
	add_string(a, "\"id\":", a->denial->id);
	add_string(a, ",\"code\":", a->denial->code);
	add_string(a, ",\"reason\":", slice_first(a->denial->reason, MAX_REASON));
}

/* npm shows `error`, and most other clients `message`. */
static void write_json(struct answer *a)
{
	add_string(a, "{\"error\":", a->sentence);
	add_string(a, ",\"message\":", a->sentence);
	buffer_add_byte(&a->body, ',');
	add_details(a);
	if (a->denial->may_propose)
		buffer_add_string(&a->body, ",\"next_steps\":["
					    "{\"action\":\"inspect_policy\",\"method\":\"GET\",\"url\":"
					    "\"http://policy.local/v1/policy/current\"},"
					    "{\"action\":\"inspect_recent_denials\",\"method\":\"GET\","
					    "\"url\":\"http://policy.local/v1/denials?last=5\"},"
					    "{\"action\":\"submit_proposal\",\"method\":\"POST\",\"url\":"
					    "\"http://policy.local/v1/proposals\"}]");
	buffer_add_byte(&a->body, '}');
}

static void write_graphql(struct answer *a)
{
	add_string(a, "{\"errors\":[{\"message\":", a->sentence);
	buffer_add_string(&a->body, ",\"extensions\":{");
	add_details(a);
	buffer_add_string(&a->body, "}}]}");
}

/* Codes of our own must lie outside JSON-RPC's reserved range, so they are the HTTP statuses. */
static void add_rpc_error(struct answer *a, struct slice id, bool in_full)
{
	int code = a->denial->kind == DENIAL_MALFORMED ? JSONRPC_INVALID_REQUEST : (int)a->denial->status;
	buffer_printf(&a->body, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"error\":{\"code\":%d", SLICE_ARGS(id),
		      code);
	add_string(a, ",\"message\":", in_full ? a->sentence : SLICE("See the first error of this batch."));
	if (in_full) {
		buffer_add_string(&a->body, ",\"data\":{");
		add_details(a);
		buffer_add_byte(&a->body, '}');
	}
	buffer_add_string(&a->body, "}}");
}

static bool awaits_answer(const struct jsonrpc_message *message)
{
	enum json_view_kind kind = json_view_kind(message->id);
	return message->is_call && (kind == JSON_VIEW_STRING || kind == JSON_VIEW_NUMBER);
}

static size_t add_rpc_errors(struct answer *a, const struct jsonrpc_request *rpc)
{
	size_t count = 0;
	for (size_t i = 0; i < rpc->count; i++) {
		if (!awaits_answer(&rpc->messages[i]))
			continue;
		if (rpc->is_batch)
			buffer_add_byte(&a->body, count ? ',' : '[');
		add_rpc_error(a, rpc->messages[i].id.raw, count++ < MAX_FULL_ERRORS);
	}
	if (count && rpc->is_batch)
		buffer_add_byte(&a->body, ']');
	return count;
}

/* SDKs hand a call's error to the agent only with status 200. A fault of the server or of Postern keeps its
 * status, as clients retry by that. */
static void write_rpc(struct answer *a, const struct jsonrpc_request *rpc)
{
	enum denial_kind kind = a->denial->kind;
	if (!add_rpc_errors(a, rpc) || a->body.failed) {
		buffer_clear(&a->body);
		add_rpc_error(a, SLICE("null"), true);
	} else if (kind != DENIAL_UPSTREAM && kind != DENIAL_INTERNAL && !rpc->ignores_reply) {
		a->status = 200;
	}
	if (rpc->has_bad_headers)
		a->status = 400;
}

/* git and Go ask for no type and show only plain text. */
static bool wants_json(const struct http_message *request)
{
	static const struct slice json_agents[] = { SLICE_INIT("npm/"), SLICE_INIT("pnpm/"),
						    SLICE_INIT("yarn/") };
	struct slice agent = http_fields_get(&request->fields, SLICE("user-agent"));
	if (slice_starts_with(agent, SLICE("git/")))
		return false;
	for (size_t i = 0; i < COUNT_OF(json_agents); i++)
		if (slice_starts_with(agent, json_agents[i]))
			return true;
	return slice_find(http_fields_get(&request->fields, SLICE("accept")), SLICE("json"), NULL) ||
	       json_body_is_announced(request);
}

static void write_body(struct answer *a)
{
	a->type = JSON_TYPE;
	if (a->denial->rpc) {
		write_rpc(a, a->denial->rpc);
	} else if (a->denial->is_graphql) {
		write_graphql(a);
	} else if (wants_json(a->request)) {
		write_json(a);
	} else {
		a->type = SLICE("text/plain; charset=utf-8");
		buffer_add(&a->body, a->sentence);
	}
	buffer_add_byte(&a->body, '\n');
}

/* Trailers-only: the status and its percent-encoded message go in the head. */
static bool write_grpc(struct answer *a, struct arena *arena, struct http_fields *fields)
{
	for (size_t i = 0; i < a->sentence.len; i++) {
		uint8_t byte = a->sentence.at[i];
		if (byte > '~' || byte == '%')
			buffer_printf(&a->body, "%%%02X", byte);
		else
			buffer_add_byte(&a->body, byte);
	}
	struct slice message;
	const char *status = arena_printf(arena, "%u", wordings[a->denial->kind].grpc_status);
	if (a->body.failed || !status || !arena_copy(arena, buffer_slice(&a->body), &message))
		return false;
	buffer_clear(&a->body);
	a->status = 200;
	a->type = http_media_type(a->request);
	return http_fields_add(fields, arena, SLICE("grpc-status"), slice_of_string(status)) &&
	       http_fields_add(fields, arena, SLICE("grpc-message"), message);
}

bool denial_answer(const struct denial *denial, const struct http_message *request, struct arena *arena,
		   struct http_message *response, struct slice *body)
{
	AUTO(buffer_free) struct buffer sentence = buffer_with_limit(MAX_BODY);
	add_sentence(&sentence, denial);
	struct answer a = { denial, request, buffer_slice(&sentence), buffer_with_limit(MAX_BODY),
			    .status = denial->status };
	*response = (struct http_message){ 0 };
	bool is_grpc = slice_starts_with_nocase(http_media_type(request), SLICE("application/grpc"));
	if (!is_grpc)
		write_body(&a);
	bool is_written = (!is_grpc || write_grpc(&a, arena, &response->fields)) && !sentence.failed &&
			  !a.body.failed && arena_copy(arena, buffer_slice(&a.body), body);
	buffer_free(&a.body);
	if (!is_written)
		return false;
	response->status = a.status;
	http_message_set_length(response, body->len);
	if (slice_equal(request->method, SLICE("HEAD"))) {
		response->body = HTTP_BODY_NONE;
		*body = SLICE_EMPTY;
	}
	struct slice id;
	return http_fields_add(&response->fields, arena, SLICE("content-type"), a.type) &&
	       http_fields_add(&response->fields, arena, SLICE("cache-control"), SLICE("no-store")) &&
	       arena_copy(arena, denial->id, &id) &&
	       (!id.len || http_fields_add(&response->fields, arena, SLICE("postern-decision"), id));
}
