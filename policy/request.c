/* One request, from its head to its verdict. */
#include "inspect/content_coding.h"
#include "inspect/redact.h"
#include "inspect/websocket.h"
#include "policy/scope.h"

enum { STATUS_BAD_REQUEST = 400, STATUS_FORBIDDEN = 403 };

/* Denies a request that cannot be read safely, whatever the enforcement. Returns false. */
static bool request_reject(struct policy_request *request, struct arena *arena, const char *code,
			   const char *cause)
{
	request->is_malformed = true;
	decision_deny(&request->decision, arena, code, "%s", cause);
	return false;
}

bool request_unreadable(struct policy_request *request, struct arena *arena, const char *code,
			const struct error *err)
{
	request->is_malformed = err->kind != ERROR_MEMORY;
	decision_unreadable(&request->decision, arena, code, err);
	return false;
}

static bool check_authority(struct policy_request *request, struct slice authority, struct arena *arena)
{
	const struct policy_connection *connection = request->scope->connection;
	if (target_authority_names(authority, connection->host, connection->port))
		return true;
	if (slice_has_byte(authority, '@'))
		return request_reject(request, arena, "host_mismatch",
				      "the request's authority holds a user name");
	decision_deny(&request->decision, arena, "host_mismatch",
		      "the request names %.*s, but its connection is to %.*s:%u", QUOTED(authority),
		      QUOTED(connection->host), connection->port);
	return false;
}

static bool check_upgrade(struct policy_request *request, struct arena *arena)
{
	const struct policy_scope *scope = request->scope;
	struct error err;
	if (scope->protocol == PROTOCOL_WEBSOCKET && !websocket_check_request(scope->message, &err))
		return request_reject(request, arena, "bad_upgrade", err.cause);
	if (!scope->protocol || !scope->message->upgrade.len)
		return true;
	if (scope->protocol >= PROTOCOL_GRAPHQL || http_list_has(scope->message->upgrade, SLICE("h2c")))
		return request_reject(request, arena, "bad_upgrade",
				      "this upgrade would take the connection out of reach of its rules");
	return true;
}

static void judge_method(struct policy_scope *scope, struct slice method, struct arena *arena,
			 struct policy_decision *decision)
{
	struct question question = scope_http_question(scope, method, arena);
	struct ruling ruling = scope_ask(scope, &question);
	scope_decide(scope, ruling, &question, decision);
	if (ruling.outcome == OUTCOME_UNMATCHED)
		scope->unanswered = question;
}

/* Many servers take the method from one of these fields, and CGI reads an underscore as a hyphen. */
static bool overrides_method(struct slice name)
{
	static const struct slice names[] = { SLICE_INIT("x-http-method-override"),
					      SLICE_INIT("x-http-method"), SLICE_INIT("x-method-override") };
	for (const struct slice *known = names; known < names + COUNT_OF(names); known++) {
		size_t i = 0;
		while (name.len == known->len && i < name.len &&
		       (name.at[i] == '_' ? '-' : ascii_lower(name.at[i])) == known->at[i])
			i++;
		if (i == known->len)
			return true;
	}
	return false;
}

static void judge_methods(struct policy_request *request, struct arena *arena)
{
	const struct http_message *message = request->scope->message;
	judge_method(request->scope, message->method, arena, &request->decision);
	for (size_t i = 0; i < message->fields.count && request->decision.verdict != POLICY_DENY; i++) {
		const struct http_field *field = &message->fields.items[i];
		if (!overrides_method(field->name))
			continue;
		if (!http_is_token(field->value)) {
			request_reject(request, arena, "malformed_request",
				       "a method override is not one method");
			return;
		}
		struct policy_decision overridden = request->decision;
		judge_method(request->scope, field->value, arena, &overridden);
		decision_tighten(&request->decision, &overridden);
	}
}

static void reject_length(struct policy_request *request, struct arena *arena)
{
	decision_deny(&request->decision, arena, "body_too_large",
		      "the body is longer than the %zu bytes that the endpoint's %smax_body_bytes allows",
		      request->scope->chosen->body_limit, request->is_graphql ? "graphql_" : "");
}

static void judge_content(struct policy_request *request, struct slice body, struct arena *arena)
{
	const struct policy_scope *scope = request->scope;
	if (body.len > scope->chosen->body_limit) {
		reject_length(request, arena);
		return;
	}
	(request->is_graphql ? scope_judge_graphql : scope_judge_rpc)(request, body, arena);
	if (request->rpc && request->rpc->has_bad_headers)
		request->status = STATUS_BAD_REQUEST;

	struct question question = scope_http_question(scope, scope->message->method, arena);
	struct policy_decision by_path = request->decision;
	scope_decide(scope, scope_ask_denials(scope, &question), &question, &by_path);
	decision_tighten(&request->decision, &by_path);
}

static void judge_unread(struct policy_request *request)
{
	const struct policy_scope *scope = request->scope;
	const struct policy_decision *unlisted =
		scope->unlisted.code ? &scope->unlisted : &scope->connection->unlisted;
	if (!unlisted->code) {
		decision_allow(&request->decision, SLICE("the endpoint has no request rules"));
		return;
	}
	request->decision = *unlisted;
	request->decision.verdict = POLICY_AUDIT;
	request->is_unlisted = true;
}

static void judge_rules(struct policy_request *request, struct slice body, struct arena *arena)
{
	if (request->scope->protocol >= PROTOCOL_GRAPHQL)
		judge_content(request, body, arena);
	else if (request->scope->protocol)
		judge_methods(request, arena);
	else
		judge_unread(request);
	if (request->is_asked && request->decision.verdict == POLICY_ALLOW)
		request->decision.reason = SLICE("an `ask` rule holds it for a reviewer");
}

static void run_middlewares(struct policy_request *request, struct slice body, const char *unreadable,
			    struct arena *arena)
{
	struct slice text = body;
	if (!middleware_run(request->scope->connection, &text, unreadable, arena, &request->decision) ||
	    text.at == body.at)
		return;
	request->body_replaced = true;
	request->body = text;
	if (request->scope->protocol >= PROTOCOL_GRAPHQL) {
		struct policy_decision first = request->decision;
		judge_content(request, text, arena);
		decision_tighten(&request->decision, &first);
	}
}

/* Why the middlewares could not read the body, if the head already shows it. */
static const char *unreadable_body(const struct http_message *message)
{
	if (message->body == HTTP_BODY_NONE)
		return NULL;
	if (content_coding_of(message) != CONTENT_CODING_IDENTITY)
		return "the body is compressed";
	return message->length > REDACT_MAX_TEXT ? "the body is longer than 256 KiB" : NULL;
}

void policy_judge_body(struct policy_request *request, struct slice body, struct arena *arena)
{
	request->body_limit = 0;
	request->scope->holdable = request;
	judge_rules(request, body, arena);
	if (request->decision.verdict && request->scope->connection->middleware_count)
		run_middlewares(request, body, unreadable_body(request->scope->message), arena);
	request->scope->holdable = NULL;
}

static void await_body(struct policy_request *request, size_t limit)
{
	request->body_limit = limit;
	request->decision.verdict = POLICY_DENY;
	request->decision.code = "body_unread";
	request->decision.reason = SLICE("the body that the decision needs has not been read");
}

/* For a request whose rules need no body. */
static void judge_for_middlewares(struct policy_request *request, struct arena *arena)
{
	const struct policy_connection *connection = request->scope->connection;
	const char *unreadable = unreadable_body(request->scope->message);
	bool reads = false;
	request->scope->holdable = request;
	judge_rules(request, SLICE_EMPTY, arena);
	request->scope->holdable = NULL;
	if (!request->decision.verdict || !connection->middleware_count)
		return;
	run_middlewares(request, SLICE_EMPTY, unreadable, arena);
	for (size_t i = 0; i < connection->middleware_count; i++)
		reads |= connection->middlewares[i]->is_redactor;
	if (request->decision.verdict && reads && !unreadable)
		await_body(request, REDACT_MAX_TEXT);
}

static bool read_head(struct policy_request *request, struct arena *arena)
{
	struct policy_scope *scope = request->scope;
	const struct target *target = &scope->target;
	struct error err;
	if (!target_parse(scope->message->target, arena, &scope->target, &err))
		return request_unreadable(request, arena, "bad_target", &err);
	request->log_path = request->path = target->path;
	request->judged_target = target->normalised;
	request->target = scope->connection->reads_path ? target->normalised : target->sent;
	return (!scope->message->authority.len ||
		check_authority(request, scope->message->authority, arena)) &&
	       (!target->scheme.len || check_authority(request, target->authority, arena));
}

static void judge_head(struct policy_request *request, struct arena *arena)
{
	const struct policy_scope *scope = request->scope;
	const struct http_message *message = scope->message;
	if (!read_head(request, arena) || !scope_choose(request->scope, request, arena))
		return;
	request->is_graphql = scope->protocol == PROTOCOL_GRAPHQL;
	if (scope->protocol > PROTOCOL_REST)
		request->decision.layer = protocol_name(scope->protocol);
	if (!check_upgrade(request, arena))
		return;
	if (http_message_upgrades(message))
		request->stream = upgrade_stream(scope, arena);
	if (message->body == HTTP_BODY_NONE)
		policy_judge_body(request, SLICE_EMPTY, arena);
	else if (scope->protocol < PROTOCOL_GRAPHQL)
		judge_for_middlewares(request, arena);
	else if (message->length > scope->chosen->body_limit)
		reject_length(request, arena);
	else
		await_body(request, scope->chosen->body_limit);
}

void policy_judge_request(const struct policy_connection *connection, const struct http_message *message,
			  struct arena *arena, struct policy_request *out)
{
	*out = (struct policy_request){ .decision = connection->decision, .status = STATUS_FORBIDDEN };
	if (connection->decision.verdict) {
		out->decision.layer = "http";
		decision_out_of_memory(&out->decision); /* stands if no step gets to say anything else */
		out->scope = arena_alloc(arena, sizeof *out->scope + connection->endpoint_count *
									     sizeof *out->scope->endpoints);
	}
	if (out->scope) {
		*out->scope = (struct policy_scope){ .connection = connection, .message = message };
		judge_head(out, arena);
	}
	if (!out->path.len)
		out->log_path = target_bare_path(message->target);
}
