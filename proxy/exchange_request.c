#include "inspect/content_coding.h"
#include "proxy/exchange.h"
#include "proxy/model_tap.h"

/* Judging a body takes up to this many times its size. */
enum { BODY_ARENA_FACTOR = 32, BODY_SECONDS = 60, MAX_ATTEMPTS = 4 };

#define RESENT_BODY (256 * KIB)

/* Postern answers Expect itself, once it wants the body. So a denial comes before the body does. */
static void invite_body(struct exchange *exchange)
{
	struct flow *request = &exchange->request;
	if (!request->head.expects_continue || exchange->has_continued ||
	    request->head.body == HTTP_BODY_NONE)
		return;
	exchange->has_continued = true;
	request->from->ops->send_head(request->from, &(struct http_message){ .status = 100 });
}

void exchange_gather_body(struct exchange *exchange, size_t limit,
			  void (*with_body)(struct exchange *exchange))
{
	exchange->with_body = with_body;
	exchange->body_limit = limit;
	exchange->request.hold_limit = size_max(exchange->request.hold_limit, limit);
	exchange->arena.limit += BODY_ARENA_FACTOR * limit;
	invite_body(exchange);
	exchange_move(exchange, &exchange->request, SLICE_EMPTY);
}

void exchange_check_body(struct exchange *exchange)
{
	if (!exchange->request.has_ended && buffer_len(&exchange->request.held) <= exchange->body_limit) {
		exchange_set_patience(exchange, BODY_SECONDS);
		return;
	}
	deadline_clear(&exchange->deadline);
	MOVE(exchange->with_body)(exchange);
}

bool exchange_replace_body(struct exchange *exchange, struct slice body)
{
	struct flow *request = &exchange->request;
	struct slice held = buffer_slice(&request->held);
	if (body.at == held.at && body.len == held.len)
		return true;
	struct buffer replacement = buffer_for_secrets(request->held.limit);
	if (!buffer_add(&replacement, body))
		return false;
	loop_return(request->loop, &request->held);
	request->held = replacement;
	http_message_set_length(&request->head, body.len);
	return true;
}

void exchange_keep_for_resending(struct exchange *exchange, struct slice data)
{
	struct loop *loop = connection_loop(exchange->connection);
	if (!exchange->can_resend || !data.len)
		return;
	exchange->can_resend = buffer_len(&exchange->sent_body) + data.len <= RESENT_BODY &&
			       buffer_add(loop_borrow(loop, &exchange->sent_body), data);
	if (!exchange->can_resend)
		loop_return(loop, &exchange->sent_body);
}

static void on_server(struct pool_request *pool_request, struct leg *server, const struct upstream *upstream,
		      const struct error *err)
{
	struct exchange *exchange = CONTAINER_OF(pool_request, struct exchange, pool_request);
	struct flow *request = &exchange->request;
	if (!server) {
		exchange_fail(exchange, DENIAL_UPSTREAM, err->cause);
		return;
	}
	if (upstream->has_address)
		report_address(&exchange->report, &upstream->address);
	exchange_attach(exchange, &exchange->response, server);
	if (!report_address_holds(&exchange->report)) {
		exchange_answer(exchange, DENIAL_POLICY, 403);
		return;
	}
	server->ops->send_head(server, &request->head);
	request->is_open = true;
	exchange->can_resend = !request->filter;
	exchange->sent_body.limit = request->held.limit;
	exchange_keep_for_resending(exchange, buffer_slice(&request->held));
	invite_body(exchange);
	exchange_move(exchange, request, SLICE_EMPTY);
}

static enum pool_protocol choose_protocol(const struct exchange *exchange)
{
	bool upgrades = http_message_upgrades(&exchange->request.head);
	if (exchange->connection->is_tls)
		return upgrades ? POOL_TLS_HTTP1 : POOL_TLS_ANY;
	/* Without TLS there is no negotiating, and the client knows what its server speaks. */
	return exchange->connection->is_http2 ? POOL_PLAIN_HTTP2
	       : upgrades                     ? POOL_PLAIN_UPGRADE
					      : POOL_PLAIN_HTTP1;
}

static void on_routed(struct route *route, const struct way *way)
{
	struct exchange *exchange = CONTAINER_OF(route, struct exchange, route);
	struct connection *connection = exchange->connection;
	if (!way) {
		bool is_denied = exchange->report.verdict == POLICY_DENY;
		if (is_denied)
			exchange_suggest(exchange, &exchange->report);
		exchange_answer(exchange, is_denied ? DENIAL_POLICY : DENIAL_UPSTREAM, is_denied ? 403 : 502);
		return;
	}
	const struct pool_destination destination = {
		.host = connection->host,
		.port = connection->port,
		.protocol = choose_protocol(exchange),
		.access = &connection_ruling(connection)->access,
	};
	exchange->pool_request.done = on_server;
	pool_acquire(&connection->tenancy->pool, &destination, way, &exchange->pool_request);
}

void exchange_find_server(struct exchange *exchange)
{
	exchange->attempts++;
	exchange->route.done = on_routed;
	report_watch(&exchange->report);
	route_find(&exchange->route, &exchange->report, !exchange->connection->is_tls);
}

/* RFC 9110 section 9.2.2 also counts PUT and DELETE, but APIs do not keep to that. */
static bool is_safe_to_repeat(struct slice method)
{
	return slice_equal(method, SLICE("GET")) || slice_equal(method, SLICE("HEAD")) ||
	       slice_equal(method, SLICE("OPTIONS"));
}

bool exchange_resend(struct exchange *exchange, enum leg_loss loss)
{
	struct flow *request = &exchange->request;
	bool is_safe = loss == LEG_REFUSED || (loss == LEG_STALE && is_safe_to_repeat(request->head.method));
	if (!is_safe || !exchange->can_resend || exchange->attempts == MAX_ATTEMPTS)
		return false;
	loop_return(request->loop, &request->held);
	request->held = exchange->sent_body;
	exchange->sent_body = buffer_with_limit(0);
	request->is_open = request->is_finished = false;
	exchange->response.head = (struct http_message){ 0 };
	exchange_find_server(exchange);
	return true;
}

/* Only an HTTP/1.0 client may leave it out. */
static bool supply_authority(struct exchange *exchange)
{
	const struct connection *connection = exchange->connection;
	uint16_t port = connection->port == (connection->is_tls ? 443 : 80) ? 0 : connection->port;
	exchange->request.head.authority = http_authority(connection->host, port, &exchange->arena);
	return exchange->request.head.authority.len;
}

/* Makes the head say what was judged. */
static bool prepare(struct exchange *exchange)
{
	const struct policy_request *verdict = &exchange->judgement.own;
	struct http_message *head = &exchange->request.head;
	head->target = verdict->target;
	if (head->body == HTTP_BODY_NONE && http_method_takes_body(head->method))
		http_message_set_length(head, 0);
	if (verdict->filters_tools)
		content_coding_narrow(head);
	if (head->upgrade.len)
		exchange_prepare_upgrade(exchange);
	exchange->model = model_tap_new(exchange->connection, &exchange->request, verdict->log_path);
	return (head->authority.len || supply_authority(exchange)) &&
	       (!verdict->body_replaced || exchange_replace_body(exchange, verdict->body));
}

static void note_details(struct exchange *exchange)
{
	const struct policy_request *verdict = &exchange->judgement.own;
	struct audit_record *record = &exchange->report.record;
	record->path = verdict->log_path;
	record->rpc_method = verdict->rpc_method;
	record->tool = verdict->tool;
	record->operation_type = verdict->operation_type;
	record->operation_name = verdict->operation_name;
}

static void act_on_verdict(struct exchange *exchange)
{
	const struct policy_request *verdict = &exchange->judgement.own;
	note_details(exchange);
	report_decide(&exchange->report, &verdict->decision);
	if ((verdict->decision.verdict != POLICY_ALLOW || verdict->is_asked || exchange->hold) &&
	    exchange_review(exchange))
		return;
	if (verdict->decision.verdict == POLICY_DENY)
		exchange_answer(exchange, verdict->is_malformed ? DENIAL_MALFORMED : DENIAL_POLICY,
				verdict->status);
	else if (!report_check_log(&exchange->report))
		exchange_answer(exchange, DENIAL_INTERNAL, 503);
	else if (!prepare(exchange))
		exchange_fail(exchange, DENIAL_INTERNAL, "out of memory");
	else
		exchange_add_credentials(exchange);
}

static void judge_head(struct exchange *exchange)
{
	report_refresh(&exchange->report);
	judgement_begin(&exchange->judgement, &exchange->report.ruling->access, &exchange->request.head,
			&exchange->arena);
	exchange->report.record.path = exchange->judgement.own.log_path;
}

static void judge_body(struct exchange *exchange);

static void judge_or_gather(struct exchange *exchange)
{
	if (exchange->judgement.body_limit)
		exchange_gather_body(exchange, exchange->judgement.body_limit, judge_body);
	else
		act_on_verdict(exchange);
}

void exchange_judge_again(struct exchange *exchange)
{
	judge_head(exchange);
	judge_or_gather(exchange);
}

static void judge_body(struct exchange *exchange)
{
	if (exchange->report.ruling != connection_ruling(exchange->connection)) {
		exchange_judge_again(exchange);
		return;
	}
	/* The verdict points into the body, so it gets a copy that lasts as long as it does. */
	struct slice body = slice_first(buffer_slice(&exchange->request.held), exchange->body_limit + 1);
	if (!arena_copy(&exchange->arena, body, &exchange->judged_body)) {
		report_deny(&exchange->report, "http", "out_of_memory", "out of memory");
		exchange_answer(exchange, DENIAL_INTERNAL, 500);
		return;
	}
	exchange->has_judged_whole_body = body.len <= exchange->body_limit;
	judgement_add_body(&exchange->judgement, exchange->judged_body, &exchange->arena);
	act_on_verdict(exchange);
}

static bool is_within_limits(struct exchange *exchange)
{
	struct tenancy *tenancy = exchange->connection->tenancy;
	struct usage *usage = &tenancy->tenant->usage;
	const struct limits *limits = tenancy_limits(tenancy);
	if (usage->requests > limits->requests)
		report_deny(&exchange->report, "http", "too_many_requests",
			    "the sandbox has reached its limit of %zu requests at once", limits->requests);
	else if (!usage_admits_request(usage, limits, tenancy->worker->loop.now_ms))
		report_deny(&exchange->report, "http", "rate_limited", TOO_FAST, limits->requests_per_second);
	else
		return true;
	return false;
}

void exchange_judge(struct exchange *exchange)
{
	exchange->is_judged = true;
	deadline_clear(&exchange->deadline);
	exchange->sent_target = exchange->request.head.target;
	exchange->report.record.method = exchange->request.head.method;
	tenancy_watch(exchange->connection->tenancy, &exchange->watcher, exchange_reload);
	judge_head(exchange);
	if (is_within_limits(exchange))
		judge_or_gather(exchange);
	else
		exchange_answer(exchange, DENIAL_INTERNAL, 429);
}
