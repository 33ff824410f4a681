#include "proxy/exchange.h"

static void on_woken(struct task *task)
{
	struct exchange *exchange = CONTAINER_OF(task, struct exchange, wake);
	if (!exchange->is_finished)
		exchange_add_credentials(exchange);
}

static void wake(struct credential_use *use)
{
	struct exchange *exchange = CONTAINER_OF(use, struct exchange, credentials);
	loop_post(connection_loop(exchange->connection), &exchange->wake);
}

static void with_body(struct exchange *exchange)
{
	if (buffer_len(&exchange->request.held) > exchange->body_limit) {
		report_deny(&exchange->report, "http", "request_too_large",
			    "the body is larger than the limit of %zu bytes for filling in or signing",
			    exchange->body_limit);
		exchange_answer(exchange, DENIAL_CREDENTIAL, 413);
	} else {
		exchange_add_credentials(exchange);
	}
}

static void describe_request(struct exchange *exchange)
{
	const struct connection *connection = exchange->connection;
	struct credential_use *use = &exchange->credentials;
	struct keyring *keyring = connection->tenancy->tenant->keyring;
	use->keyring = keyring ? keyring : keyring_empty();
	use->arena = &exchange->arena;
	use->request = &exchange->request.head;
	use->host = connection->host;
	use->port = connection->port;
	use->path = exchange->judgement.own.path;
	use->judged_target = exchange->judgement.own.judged_target;
	use->is_verified_tls = connection->is_tls;
	use->program = &connection->call->program;
	use->settings = exchange->judgement.own.credentials;
	use->wake = wake;
	use->has_body = exchange->request.has_ended;
	use->body = buffer_slice(&exchange->request.held);
}

static void send_on(struct exchange *exchange)
{
	struct credential_use *use = &exchange->credentials;
	if ((use->has_body && !exchange_replace_body(exchange, use->body)) ||
	    (use->request_filter && !flow_add_filter(&exchange->request, MOVE(use->request_filter))))
		exchange_fail(exchange, DENIAL_INTERNAL, "out of memory");
	else
		exchange_find_server(exchange);
}

void exchange_add_credentials(struct exchange *exchange)
{
	struct credential_use *use = &exchange->credentials;
	struct report *report = &exchange->report;
	describe_request(exchange);
	exchange->wake.run = on_woken;
	enum credential_step step = credential_use_request(use);
	report->record.credentials = use->names;
	report->record.credential_count = use->name_count;
	switch (step) {
	case CREDENTIAL_READY:
		send_on(exchange);
		break;
	case CREDENTIAL_NEED_BODY:
		exchange_gather_body(exchange, use->body_limit, with_body);
		break;
	case CREDENTIAL_WAIT:
		break;
	case CREDENTIAL_REFUSE:
		report_deny(report, "http", use->refusal.code, "%s", use->refusal.reason);
		report->record.is_finding = use->refusal.is_finding;
		exchange_answer(exchange, DENIAL_CREDENTIAL, use->refusal.status);
		break;
	}
}

bool exchange_scrub_response(struct exchange *exchange, struct error *err)
{
	struct filter *filter = NULL;
	if (!exchange->credentials.watches_response)
		return true;
	return credential_use_response(&exchange->credentials, &exchange->response.head, &filter, err) &&
	       (!filter || flow_add_filter(&exchange->response, filter) || error_memory(err));
}

bool exchange_scrub_trailers(struct exchange *exchange)
{
	return !exchange->credentials.watches_response ||
	       credential_use_trailers(&exchange->credentials, &exchange->response.trailers);
}
