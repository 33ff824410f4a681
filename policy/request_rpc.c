/* MCP and JSON-RPC. */
#include "policy/scope.h"

/* Streams, responses and the end of a session need no rule, only an endpoint that applies. */
static void judge_transport(struct policy_request *request, struct arena *arena)
{
	const struct policy_scope *scope = request->scope;
	struct question question = scope_http_question(scope, scope->message->method, arena);
	struct ruling ruling = { OUTCOME_UNMATCHED, scope->chosen, NULL };
	for (size_t i = 0; i < scope->count; i++)
		if (scope->endpoints[i].allows)
			ruling.outcome = OUTCOME_ALLOWED;
	scope_decide(scope, ruling, &question, &request->decision);
}

/* False if there is none. */
static bool judge_calls(struct policy_request *request, struct arena *arena)
{
	struct policy_scope *scope = request->scope;
	bool has_call = false;
	for (size_t i = 0; i < request->rpc->count && (!has_call || request->decision.verdict); i++) {
		struct question question = { RULE_CALL, arena, .call = &request->rpc->messages[i] };
		struct policy_decision decision = request->decision;
		if (!question.call->is_call)
			continue;
		struct ruling ruling = { OUTCOME_UNMATCHED, scope->chosen, NULL };
		scope_decide(scope, question.call->method.len ? scope_ask(scope, &question) : ruling,
			     &question, &decision);
		if (!has_call)
			request->decision = decision;
		else if (!decision_tighten(&request->decision, &decision))
			continue;
		has_call = true;
		request->rpc_method = question.call->method;
		request->tool = question.call->tool;
		scope->unanswered = question;
	}
	return has_call;
}

void scope_judge_rpc(struct policy_request *request, struct slice body, struct arena *arena)
{
	const struct policy_scope *scope = request->scope;
	struct jsonrpc_request *facts = arena_array(arena, 1, sizeof *facts);
	bool is_mcp = scope->protocol == PROTOCOL_MCP;
	struct error err;
	request->rpc = facts;
	if (!facts)
		decision_out_of_memory(&request->decision);
	else if (is_mcp ? !mcp_classify(scope->message, body, &scope->chosen->mcp_options, arena, facts, &err)
			: !jsonrpc_classify(scope->message, body, arena, facts, &err))
		request_unreadable(request, arena, is_mcp ? "bad_mcp" : "bad_json_rpc", &err);
	else if (!judge_calls(request, arena))
		judge_transport(request, arena);
	request->filters_tools =
		facts && facts->may_list_tools && !scope->audits && !scope->connection->leniency;
}

bool policy_lists_tool(const struct policy_request *request, struct slice name)
{
	struct jsonrpc_message call = {
		.is_call = true, .method = SLICE("tools/call"), .is_tool_call = true, .tool = name
	};
	struct question question = { RULE_CALL, .call = &call, .any_details = true };
	return scope_ask(request->scope, &question).outcome == OUTCOME_ALLOWED;
}
