#include "policy/ceiling.h"

static const struct policy_decision out_of_memory = {
	.layer = "connect",
	.code = "out_of_memory",
	.reason = SLICE_INIT("out of memory"),
};

/* Returns whether the ceiling's decision replaced the sandbox's own. */
static bool narrow(struct policy_decision *own, const struct policy_decision *ceiling, struct arena *arena)
{
	bool is_stricter = own->verdict == POLICY_ALLOW
				   ? ceiling->verdict != POLICY_ALLOW
				   : own->verdict == POLICY_AUDIT && ceiling->verdict == POLICY_DENY;
	if (!is_stricter)
		return false;
	const char *reason = arena_printf(arena, "the organisation's ceiling policy forbids it: %.*s",
					  SLICE_ARGS(ceiling->reason));
	*own = *ceiling;
	own->code = "above_ceiling";
	if (reason)
		own->reason = slice_of_string(reason);
	return true;
}

void access_judge(const struct policy *own, const struct policy *ceiling, const struct program *program,
		  struct slice host, uint16_t port, struct arena *arena, struct access *out)
{
	policy_judge_connection(own, program, host, port, arena, &out->own);
	out->ceiling = NULL;
	if (!ceiling || out->own.decision.verdict != POLICY_ALLOW)
		return;
	struct policy_connection *above = arena_alloc(arena, sizeof *above);
	if (!above) {
		out->own.decision = out_of_memory;
		return;
	}
	policy_judge_connection(ceiling, program, host, port, arena, above);
	out->ceiling = above;
	if (narrow(&out->own.decision, &above->decision, arena))
		return;
	/* The handlings are in order, from the one that reads most. */
	if (above->handling < out->own.handling) {
		if (above->handling == POLICY_PARSE)
			out->own.other_bytes = above->decision;
		out->own.handling = above->handling;
	}
	if (above->handling == POLICY_PARSE)
		narrow(&out->own.other_bytes, &above->other_bytes, arena);
	out->own.host_loopback &= above->host_loopback;
	out->own.allow_uninspected_credentials &= above->allow_uninspected_credentials;
}

const struct address_refusal *access_check_address(const struct access *access, const struct ip *address)
{
	const struct address_refusal *refusal = address_check(access->own.addresses, address);
	return refusal || !access->ceiling ? refusal : address_check(access->ceiling->addresses, address);
}

static void settle(struct judgement *judgement, struct arena *arena)
{
	struct policy_request *own = &judgement->own;
	const struct policy_request *above = judgement->ceiling;
	judgement->body_limit = 0;
	judgement->own_stream = own->stream;
	judgement->own_filters_tools = own->filters_tools;
	if (!above || own->decision.verdict == POLICY_DENY)
		return;
	if (narrow(&own->decision, &above->decision, arena)) {
		own->status = above->status;
		own->is_malformed = above->is_malformed;
	}
	if (!own->rpc && !own->is_graphql) {
		own->rpc = above->rpc;
		own->is_graphql = above->is_graphql;
		own->rpc_method = above->rpc_method;
		own->tool = above->tool;
		own->operation_type = above->operation_type;
		own->operation_name = above->operation_name;
	}
	if (own->decision.verdict == POLICY_DENY)
		return;
	/* Whichever read the path, the server must get the path that it read. */
	if (slice_equal(above->target, above->judged_target))
		own->target = own->judged_target;
	if (above->body_replaced) {
		own->body_replaced = true;
		own->body = above->body;
	}
	if (own->stream == POLICY_STREAM_FREE || above->stream == POLICY_STREAM_MESSAGES)
		own->stream = above->stream;
	own->filters_tools |= above->filters_tools;
	own->is_asked |= above->is_asked;
}

void judgement_begin(struct judgement *judgement, const struct access *access,
		     const struct http_message *request, struct arena *arena)
{
	struct policy_request *own = &judgement->own;
	policy_judge_request(&access->own, request, arena, own);
	judgement->ceiling = NULL;
	judgement->body_limit = own->body_limit;
	if (access->ceiling && (own->body_limit || own->decision.verdict != POLICY_DENY)) {
		judgement->ceiling = arena_alloc(arena, sizeof *judgement->ceiling);
		if (judgement->ceiling) {
			policy_judge_request(access->ceiling, request, arena, judgement->ceiling);
			judgement->body_limit = size_max(own->body_limit, judgement->ceiling->body_limit);
		} else {
			*own = (struct policy_request){ .decision = out_of_memory,
							.status = 500,
							.log_path = own->log_path };
			judgement->body_limit = 0;
		}
	}
	if (!judgement->body_limit)
		settle(judgement, arena);
}

void judgement_add_body(struct judgement *judgement, struct slice body, struct arena *arena)
{
	struct policy_request *own = &judgement->own;
	if (own->body_limit)
		policy_judge_body(own, body, arena);
	if (judgement->ceiling && judgement->ceiling->body_limit)
		policy_judge_body(judgement->ceiling, own->body_replaced ? own->body : body, arena);
	settle(judgement, arena);
}

bool judgement_lists_tool(const struct judgement *judgement, struct slice name)
{
	const struct policy_request *own = &judgement->own, *above = judgement->ceiling;
	return (!judgement->own_filters_tools || policy_lists_tool(own, name)) &&
	       (!above || !above->filters_tools || policy_lists_tool(above, name));
}

static struct policy_decision allowed_as_before(const struct judgement *judgement)
{
	struct policy_decision decision = judgement->own.decision;
	decision.layer = "websocket";
	return decision;
}

void judgement_on_message(const struct judgement *judgement, bool is_text, struct slice payload,
			  struct arena *scratch, struct policy_message *out)
{
	*out = (struct policy_message){ .decision = allowed_as_before(judgement) };
	if (judgement->own_stream != POLICY_STREAM_FREE)
		policy_judge_message(&judgement->own, is_text, payload, scratch, out);
	if (!judgement->ceiling || judgement->ceiling->stream == POLICY_STREAM_FREE ||
	    out->decision.verdict == POLICY_DENY)
		return;
	struct policy_message above;
	policy_judge_message(judgement->ceiling, is_text, out->replaced ? out->text : payload, scratch,
			     &above);
	narrow(&out->decision, &above.decision, scratch);
	if (above.replaced) {
		out->replaced = true;
		out->text = above.text;
	}
}

void judgement_on_stream(const struct judgement *judgement, struct arena *scratch,
			 struct policy_decision *out)
{
	*out = allowed_as_before(judgement);
	if (judgement->own_stream != POLICY_STREAM_FREE)
		policy_judge_stream(&judgement->own, scratch, out);
	if (!judgement->ceiling || judgement->ceiling->stream == POLICY_STREAM_FREE)
		return;
	struct policy_decision above;
	policy_judge_stream(judgement->ceiling, scratch, &above);
	narrow(out, &above, scratch);
}
