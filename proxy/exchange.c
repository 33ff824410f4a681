#include "proxy/exchange.h"

#include "common/recycle.h"
#include "inspect/target.h"
#include "proxy/model_tap.h"

#define ARENA_LIMIT (4 * MIB)

/* Once the response is complete, for what the client is still sending. */
enum { LAST_WORD_SECONDS = 30 };

static struct flow *other_flow(struct exchange *exchange, const struct flow *flow)
{
	return flow == &exchange->request ? &exchange->response : &exchange->request;
}

static struct flow *flow_from(struct leg *leg)
{
	struct exchange *exchange = leg->exchange;
	return leg == exchange->request.from ? &exchange->request : &exchange->response;
}

void exchange_attach(struct exchange *exchange, struct flow *flow, struct leg *leg)
{
	flow->from = other_flow(exchange, flow)->to = leg;
	leg->exchange = exchange;
	leg->arena = &exchange->arena;
	leg->head = &flow->head;
	leg->trailers = &flow->trailers;
}

static struct leg *detach(struct exchange *exchange, struct flow *flow)
{
	struct leg *leg = MOVE(flow->from);
	other_flow(exchange, flow)->to = NULL;
	if (leg)
		leg->exchange = NULL;
	return leg;
}

static void release(struct exchange *exchange, struct flow *flow)
{
	struct leg *leg = detach(exchange, flow);
	if (leg)
		leg->ops->release(leg);
}

static void destroy(struct task *task)
{
	struct exchange *exchange = CONTAINER_OF(task, struct exchange, destroy);
	struct connection *connection = exchange->connection;
	flow_free(&exchange->request);
	flow_free(&exchange->response);
	model_tap_free(exchange->model);
	credential_use_end(&exchange->credentials);
	if (exchange->wake.run)
		loop_unpost(connection_loop(connection), &exchange->wake);
	if (exchange->sent_body.memory)
		loop_return(connection_loop(connection), &exchange->sent_body);
	if (exchange->arena.wipe)
		explicit_bzero(exchange->first_space,
			       size_min(exchange->arena.used, sizeof exchange->first_space));
	exchange_forget_reload(exchange);
	budget_update(&connection->tenancy->tenant->usage.budget, &exchange->budget_share, 0);
	arena_free(&exchange->arena);
	recycle_free(exchange);
	connection->tenancy->tenant->usage.requests--;
	connection_release(connection);
}

void exchange_finish(struct exchange *exchange)
{
	if (exchange->is_finished)
		return;
	exchange->is_finished = true;
	list_remove(&exchange->watcher.node);
	if (exchange->hold)
		exchange_drop_hold(exchange);
	route_cancel(&exchange->route);
	pool_cancel(&exchange->pool_request);
	deadline_clear(&exchange->deadline);
	release(exchange, &exchange->response);
	release(exchange, &exchange->request);

	struct audit_record *record = &exchange->report.record;
	record->bytes_sent = exchange->request.is_open ? exchange->request.bytes : 0;
	record->bytes_received = exchange->response.bytes;
	report_end(&exchange->report);
	loop_defer(connection_loop(exchange->connection), &exchange->destroy);
}

static void on_deadline(struct deadline *deadline)
{
	struct exchange *exchange = CONTAINER_OF(deadline, struct exchange, deadline);
	if (exchange->with_body || !exchange->is_judged) {
		report_deny(&exchange->report, "http", "request_timeout", "the request's %s stopped arriving",
			    exchange->is_judged ? "body" : "head");
		exchange_answer(exchange, DENIAL_MALFORMED, 408);
	} else {
		exchange_finish(exchange);
	}
}

void exchange_set_patience(struct exchange *exchange, unsigned seconds)
{
	deadline_set(connection_loop(exchange->connection), &exchange->deadline, seconds);
}

static void finish_if_complete(struct exchange *exchange)
{
	const struct flow *request = &exchange->request, *response = &exchange->response;
	if (!response->is_finished)
		return;
	/* A server that has agreed may still be reading; one that has refused is not. */
	if (request->is_finished || !request->to || response->head.status >= 300)
		exchange_finish(exchange);
	else
		exchange_set_patience(exchange, LAST_WORD_SECONDS);
}

static bool is_within_budget(struct exchange *exchange, struct error *err)
{
	struct budget *budget = &exchange->connection->tenancy->tenant->usage.budget;
	size_t held = flow_held_bytes(&exchange->request) + flow_held_bytes(&exchange->response) +
		      buffer_len(&exchange->sent_body) + exchange->arena.used;
	return budget_update(budget, &exchange->budget_share, held) || budget_error(budget, err);
}

void exchange_move(struct exchange *exchange, struct flow *flow, struct slice data)
{
	struct error err;
	if (exchange->is_finished)
		return;
	if (!flow_move(flow, data, &err)) {
		if (exchange->upgrade)
			exchange_end_upgrade(exchange, &err);
		else
			exchange_fail(exchange,
				      flow == &exchange->response ? DENIAL_UPSTREAM : DENIAL_INTERNAL,
				      err.cause);
	} else if (!is_within_budget(exchange, &err)) {
		if (exchange->attempts)
			report_error(&exchange->report, false, err.cause);
		else
			report_deny(&exchange->report, "http", "too_many_bytes", "%s", err.cause);
		exchange_answer(exchange, DENIAL_INTERNAL, 503);
	} else if (exchange->with_body) {
		exchange_check_body(exchange);
	} else {
		if (exchange->upgrade && flow == &exchange->request)
			exchange_upgrade_after_move(exchange);
		if (!exchange->is_finished)
			finish_if_complete(exchange);
	}
}

void exchange_head(struct leg *leg)
{
	if (flow_from(leg) == &leg->exchange->request)
		exchange_judge(leg->exchange);
	else
		exchange_respond(leg->exchange);
}

void exchange_data(struct leg *leg, struct slice data)
{
	struct exchange *exchange = leg->exchange;
	struct flow *flow = flow_from(leg);
	if (flow == &exchange->request && flow->is_open)
		exchange_keep_for_resending(exchange, data);
	exchange_move(exchange, flow, data);
}

void exchange_end(struct leg *leg)
{
	struct exchange *exchange = leg->exchange;
	struct flow *flow = flow_from(leg);
	flow->has_ended = true;
	if (flow == &exchange->response && flow->trailers.count && !exchange_scrub_trailers(exchange))
		exchange_fail(exchange, DENIAL_INTERNAL, "out of memory");
	exchange_move(exchange, flow, SLICE_EMPTY);
}

void exchange_drained(struct leg *leg)
{
	exchange_move(leg->exchange, other_flow(leg->exchange, flow_from(leg)), SLICE_EMPTY);
}

void exchange_malformed(struct leg *leg, const struct error *err)
{
	struct exchange *exchange = leg->exchange;
	struct report *report = &exchange->report;
	if (flow_from(leg) == &exchange->response) {
		struct error cause = *err;
		error_prefix(&cause, "the server's response is not valid");
		exchange_fail(exchange, DENIAL_UPSTREAM, cause.cause);
		return;
	}
	bool is_judged = exchange->is_judged;
	if (!is_judged) {
		report->record.method = exchange->request.head.method;
		report->record.path = target_bare_path(exchange->request.head.target);
	}
	if (!connection_is_allowed(exchange->connection)) {
		exchange_answer(exchange, DENIAL_POLICY, 403);
		return;
	}
	report_deny(report, "http", report_code(err, "request_too_large", "malformed_request"), "%s",
		    err->cause);
	exchange_answer(exchange, DENIAL_MALFORMED, err->kind == ERROR_LIMIT && !is_judged ? 431 : 400);
}

void exchange_lost(struct leg *leg, enum leg_loss loss, const char *cause)
{
	struct exchange *exchange = leg->exchange;
	struct flow *flow = flow_from(leg);
	detach(exchange, flow);
	if (flow == &exchange->response) {
		if (flow->has_ended)
			finish_if_complete(exchange);
		else if (!exchange_resend(exchange, loss))
			exchange_fail(exchange, DENIAL_UPSTREAM, cause);
		return;
	}
	if (!exchange->is_judged || exchange->with_body)
		report_deny(&exchange->report, "http", "incomplete_request",
			    "the request was not completed: %s", cause);
	else if (!exchange->response.is_finished)
		report_error(&exchange->report, false, cause);
	exchange_finish(exchange);
}

bool exchange_begin(struct connection *connection, struct leg *client)
{
	struct exchange *exchange = recycle_alloc(sizeof *exchange);
	if (!exchange) {
		report_out_of_memory(connection);
		return false;
	}
	memset(exchange, 0, offsetof(struct exchange, first_space));
	exchange->connection = connection_hold(connection);
	exchange->arena = arena_on(exchange->first_space, sizeof exchange->first_space, ARENA_LIMIT);
	exchange->destroy.run = destroy;
	exchange->deadline.expire = on_deadline;
	flow_init(&exchange->request, connection_loop(connection));
	flow_init(&exchange->response, connection_loop(connection));
	report_begin(&exchange->report, connection);
	exchange_attach(exchange, &exchange->request, client);
	connection->tenancy->tenant->usage.requests++;
	return true;
}
