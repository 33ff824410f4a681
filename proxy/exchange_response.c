#include "inspect/content_coding.h"
#include "inspect/tool_filter.h"
#include "proxy/exchange.h"
#include "proxy/model_tap.h"

enum { MAX_INTERIM_RESPONSES = 256 };

static bool keeps_tool(void *context, struct slice tool)
{
	return judgement_lists_tool(exchange_judgement(context), tool);
}

static bool filter_tools(struct exchange *exchange, struct error *err)
{
	struct flow *response = &exchange->response;
	struct http_message *head = &response->head;
	if (!exchange->judgement.own.filters_tools || !tool_filter_applies(head))
		return true;
	enum content_coding coding = content_coding_of(head);
	if (coding == CONTENT_CODING_OTHER)
		return error_invalid(err, "the server used a Content-Encoding that it was not offered");
	if ((coding != CONTENT_CODING_IDENTITY &&
	     !flow_add_filter(response, content_coding_decoder_new(coding))) ||
	    !flow_add_filter(response, tool_filter_new(head, keeps_tool, exchange)))
		return error_memory(err);
	http_fields_remove(&head->fields, SLICE("content-encoding"));
	head->body = HTTP_BODY_UNSIZED;
	head->has_length = false;
	return true;
}

static void note_redirect(struct exchange *exchange)
{
	const struct connection *connection = exchange->connection;
	redirects_note(&connection->tenancy->tenant->redirects,
		       http_fields_get(&exchange->response.head.fields, SLICE("location")),
		       exchange->request.head.method, connection->host, exchange->judgement.own.log_path);
}

void exchange_respond(struct exchange *exchange)
{
	struct flow *response = &exchange->response;
	unsigned status = response->head.status;
	struct error err;
	exchange->can_resend = false;
	/* Interim responses are hints, which a proxy that answers Expect itself has no need to pass on. */
	if (status < 200 && status != 101) {
		if (++exchange->interim_count > MAX_INTERIM_RESPONSES &&
		    !error_limit(&err, "the server sent over %d interim responses", MAX_INTERIM_RESPONSES))
			exchange_fail(exchange, DENIAL_UPSTREAM, err.cause);
		return;
	}
	if (!exchange_scrub_response(exchange, &err) ||
	    !(status == 101 ? exchange_start_upgrade(exchange, &err) : filter_tools(exchange, &err))) {
		exchange_fail(exchange, DENIAL_UPSTREAM, err.cause);
		return;
	}
	if (exchange->model)
		model_tap_read_response(exchange->model, response);
	if (status >= 300 && status < 400)
		note_redirect(exchange);
	exchange->report.record.status = status;
	response->to->ops->send_head(response->to, &response->head);
	response->is_open = true;
}

void exchange_reply(struct exchange *exchange, const struct http_message *head, struct slice body)
{
	struct leg *client = exchange->response.to;
	exchange->report.record.status = head->status;
	client->ops->send_head(client, head);
	if (body.len)
		client->ops->send_data(client, body);
	client->ops->send_end(client, &(struct http_fields){ 0 });
	exchange_finish(exchange);
}

void exchange_answer(struct exchange *exchange, enum denial_kind kind, unsigned status)
{
	struct audit_record *record = &exchange->report.record;
	struct leg *client = exchange->response.to;
	bool is_denied = exchange->report.verdict == POLICY_DENY;
	/* Neither the request nor the policy is to blame, so the client may try again. */
	if (is_denied && strcmp(record->code, "out_of_memory") == 0) {
		kind = DENIAL_INTERNAL;
		status = 500;
	}
	const struct denial denial = {
		.kind = kind,
		.status = status,
		.id = audit_id_slice(&record->id),
		.code = slice_of_string(is_denied                 ? record->code
					: kind == DENIAL_UPSTREAM ? "upstream_failed"
								  : "internal_error"),
		.reason = is_denied ? record->reason : record->error,
		.rpc = exchange->judgement.own.rpc,
		.is_graphql = exchange->judgement.own.is_graphql,
		.may_propose = docket_takes_proposals(exchange->connection->tenancy->tenant->docket) &&
			       draft_could_lift(record->code),
	};
	struct http_message head = { 0 };
	struct slice body;
	if (client && !exchange->response.is_open &&
	    denial_answer(&denial, &exchange->request.head, &exchange->arena, &head, &body))
		exchange_reply(exchange, &head, body);
	else
		exchange_finish(exchange);
}

void exchange_fail(struct exchange *exchange, enum denial_kind kind, const char *cause)
{
	report_error(&exchange->report, kind == DENIAL_UPSTREAM, cause);
	exchange_answer(exchange, kind, kind == DENIAL_UPSTREAM ? 502 : 500);
}
