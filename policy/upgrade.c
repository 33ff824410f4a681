/* What a client sends once its connection has left HTTP. */
#include "inspect/websocket.h"
#include "policy/scope.h"

/* On a `rest` endpoint, sending is writing: whoever may POST to the path may send. */
static struct ruling ask_to_send(const struct policy_scope *scope, const struct question *question)
{
	if (!scope->chosen)
		return (struct ruling){ OUTCOME_ALLOWED, NULL, NULL };
	struct ruling ruling = scope_ask(scope, question);
	if (ruling.outcome != OUTCOME_UNMATCHED || scope->protocol != PROTOCOL_REST)
		return ruling;
	struct question post = scope_http_question(scope, SLICE("POST"), question->arena);
	return scope_ask(scope, &post);
}

static void judge_sending(const struct policy_scope *scope, struct arena *arena,
			  struct policy_decision *decision)
{
	struct question question = scope_http_question(scope, WEBSOCKET_TEXT, arena);
	scope_decide(scope, ask_to_send(scope, &question), &question, decision);
}

enum policy_stream upgrade_stream(const struct policy_scope *scope, struct arena *arena)
{
	const struct policy_connection *connection = scope->connection;
	struct question question = scope_http_question(scope, WEBSOCKET_TEXT, arena);
	struct error err;
	if (scope->protocol != PROTOCOL_WEBSOCKET && !connection->middleware_count &&
	    !connection->has_credentials && ask_to_send(scope, &question).outcome == OUTCOME_ALLOWED)
		return POLICY_STREAM_FREE;
	return websocket_check_request(scope->message, &err) ? POLICY_STREAM_MESSAGES : POLICY_STREAM_BYTES;
}

void policy_judge_stream(const struct policy_request *upgrade, struct arena *scratch,
			 struct policy_decision *out)
{
	*out = upgrade->decision;
	if (out->verdict)
		judge_sending(upgrade->scope, scratch, out);
	if (out->verdict)
		connection_may_go_unread(upgrade->scope->connection, scratch, out);
}

static void judge_graphql_message(const struct policy_scope *scope, struct slice text, struct arena *arena,
				  struct policy_message *out)
{
	struct graphql_request facts = { 0 };
	struct error err;
	if (!graphql_classify_message(text, arena, &facts, &err)) {
		decision_unreadable(&out->decision, arena, "bad_graphql", &err);
		return;
	}
	scope_judge_operations(scope, &facts, arena,
			       (struct operation_verdict){ &out->decision, &out->operation_type,
							   &out->operation_name, NULL });
	if (!facts.count)
		return;
	struct question question = scope_http_question(scope, WEBSOCKET_TEXT, arena);
	struct policy_decision by_path = out->decision;
	scope_decide(scope, scope_ask_denials(scope, &question), &question, &by_path);
	decision_tighten(&out->decision, &by_path);
}

static void judge_text(const struct policy_scope *scope, bool is_graphql, struct slice text,
		       struct arena *arena, struct policy_message *out)
{
	if (is_graphql)
		judge_graphql_message(scope, text, arena, out);
	else
		judge_sending(scope, arena, &out->decision);
	if (!out->decision.verdict ||
	    !middleware_run(scope->connection, &out->text, NULL, arena, &out->decision))
		return;
	out->replaced = out->text.at != text.at;
	if (out->replaced && is_graphql) {
		struct policy_decision first = out->decision;
		judge_graphql_message(scope, out->text, arena, out);
		decision_tighten(&out->decision, &first);
	}
}

void policy_judge_message(const struct policy_request *upgrade, bool is_text, struct slice payload,
			  struct arena *scratch, struct policy_message *out)
{
	*out = (struct policy_message){ .decision = upgrade->decision, .text = payload };
	if (!upgrade->decision.verdict)
		return;
	const struct policy_scope *scope = upgrade->scope;
	bool is_graphql = scope->chosen && scope->chosen->is_graphql_mode;
	if (payload.len > WEBSOCKET_MAX_MESSAGE)
		decision_deny(&out->decision, scratch, "message_too_large",
			      "the message is longer than %zu MiB", WEBSOCKET_MAX_MESSAGE / MIB);
	else if (is_text)
		judge_text(scope, is_graphql, payload, scratch, out);
	else if (is_graphql)
		decision_deny(&out->decision, scratch, "bad_graphql",
			      "a WebSocket that carries GraphQL takes no binary messages");
	else
		policy_judge_stream(upgrade, scratch, &out->decision);
	out->decision.layer = "websocket";
}
