/* After a 101 the two flows carry the new protocol. Two filters guard it: one judges what the client sends,
 * and one follows what the server sends, so that a refusal can be told to the client between two frames. */
#include "inspect/websocket.h"
#include "proxy/exchange.h"

#define SCRATCH_LIMIT (32 * WEBSOCKET_MAX_MESSAGE)
#define REWRITE_LIMIT (4 * WEBSOCKET_MAX_MESSAGE)

/* For a server to finish the frame that a close must follow. */
enum { CLOSING_SECONDS = 10 };

struct upgrade {
	struct exchange *exchange;
	struct filter from_client, from_server;
	struct filter *client_messages, *server_messages; /* NULL where frames are not read */
	struct websocket_tracker server_frames;
	struct arena scratch;
	struct buffer rewritten;
	bool has_judged_bytes;

	bool is_closing, has_told_client, has_reported;
	enum websocket_close_code close_code;
	struct buffer close_reason;
};

static bool reads_client_messages(const struct exchange *exchange)
{
	return exchange->judgement.own.stream == POLICY_STREAM_MESSAGES ||
	       credential_use_rewrites_messages(&exchange->credentials);
}

/* After one of these the client could send requests for any host, unjudged. */
static bool leads_to_more_http(struct slice protocols)
{
	while (protocols.len) {
		struct slice protocol;
		slice_cut(&protocols, ',', &protocol);
		protocol = slice_trim(protocol);
		if (slice_starts_with_nocase(protocol, SLICE("h2")) ||
		    slice_starts_with_nocase(protocol, SLICE("http")) ||
		    slice_starts_with_nocase(protocol, SLICE("tls")))
			return true;
	}
	return false;
}

void exchange_prepare_upgrade(struct exchange *exchange)
{
	struct http_message *request = &exchange->request.head;
	if (!http_message_upgrades(request) || request->body != HTTP_BODY_NONE)
		request->upgrade = SLICE_EMPTY;
	else if (websocket_is_requested(request) && exchange->judgement.own.stream != POLICY_STREAM_FREE)
		websocket_narrow_request(request);
	else if (leads_to_more_http(request->upgrade))
		request->upgrade = websocket_is_requested(request) ? SLICE("websocket") : SLICE_EMPTY;
}

static void begin_report(struct upgrade *upgrade, struct report *report)
{
	const struct exchange *exchange = upgrade->exchange;
	report_begin(report, exchange->connection);
	report->record.layer = "websocket";
	report->record.path = exchange->judgement.own.log_path;
	report->record.address = exchange->report.record.address;
}

/* Ends the report, and returns whether it lets the bytes through. `kind` words its denial, if it is one. */
static bool end_report(struct upgrade *upgrade, struct report *report, enum denial_kind kind,
		       struct error *err)
{
	bool is_denied = report->verdict == POLICY_DENY, is_allowed = !is_denied && report_check_log(report);
	if (!is_allowed) {
		const struct denial denial = {
			.kind = is_denied ? kind : DENIAL_INTERNAL,
			.id = audit_id_slice(&report->record.id),
			.code = slice_of_string(report->record.code),
			.reason = report->record.reason,
		};
		denial_add_brief(&upgrade->close_reason, &denial);
		upgrade->has_reported = true;
		error_invalid(err, "%.*s", SLICE_ARGS(denial.reason));
	}
	report_end(report);
	return is_allowed;
}

static void fill_in_credentials(struct upgrade *upgrade, struct websocket_message *message,
				struct report *report)
{
	struct credential_use *use = &upgrade->exchange->credentials;
	if (!message->is_text || !credential_use_rewrites_messages(use))
		return;
	buffer_clear(&upgrade->rewritten);
	if (credential_use_client_message(use, message->payload, &upgrade->rewritten)) {
		message->payload = buffer_slice(&upgrade->rewritten);
	} else {
		report_deny(report, "websocket", use->refusal.code, "%s", use->refusal.reason);
		report->record.is_finding = use->refusal.is_finding;
	}
	report->record.credentials = use->names;
	report->record.credential_count = use->name_count;
}

static bool judge_client_message(void *context, struct websocket_message *message, struct error *err)
{
	struct upgrade *upgrade = context;
	struct report report;
	begin_report(upgrade, &report);
	report.record.method = message->is_text ? SLICE("WEBSOCKET_TEXT") : SLICE("WEBSOCKET_BINARY");
	report.record.bytes_sent = message->payload.len;
	arena_free(&upgrade->scratch);
	if (upgrade->exchange->judgement.own.stream == POLICY_STREAM_MESSAGES) {
		struct policy_message verdict;
		judgement_on_message(exchange_judgement(upgrade->exchange), message->is_text,
				     message->payload, &upgrade->scratch, &verdict);
		report_decide(&report, &verdict.decision);
		report.record.operation_type = verdict.operation_type;
		report.record.operation_name = verdict.operation_name;
		if (verdict.replaced)
			message->payload = verdict.text;
	}
	if (report.verdict == POLICY_DENY && !report.record.operation_type.len)
		exchange_suggest(upgrade->exchange, &report);
	if (report.verdict == POLICY_DENY)
		return end_report(upgrade, &report, DENIAL_POLICY, err);
	fill_in_credentials(upgrade, message, &report);
	return end_report(upgrade, &report, DENIAL_CREDENTIAL, err);
}

static bool scrub_server_message(void *context, struct websocket_message *message, struct error *err)
{
	struct upgrade *upgrade = context;
	buffer_clear(&upgrade->rewritten);
	credential_use_server_message(&upgrade->exchange->credentials, message->payload, &upgrade->rewritten);
	message->payload = buffer_slice(&upgrade->rewritten);
	return !upgrade->rewritten.failed || error_memory(err);
}

static void release_scratch(struct upgrade *upgrade)
{
	arena_free(&upgrade->scratch);
	buffer_free(&upgrade->rewritten);
}

/* The server is told at once, as its side is always between frames. */
static void refuse_client(struct upgrade *upgrade, struct buffer *to_server, struct error *err)
{
	if (!upgrade->has_reported) {
		struct report report;
		begin_report(upgrade, &report);
		report_deny(&report, "websocket", report_code(err, "message_too_large", "malformed_message"),
			    "%s", err->cause);
		end_report(upgrade, &report, DENIAL_MALFORMED, err);
	}
	upgrade->is_closing = true;
	upgrade->close_code = websocket_filter_close_code(upgrade->client_messages);
	if (!websocket_filter_has_closed(upgrade->client_messages))
		websocket_write_close(to_server, WEBSOCKET_TO_SERVER, upgrade->close_code,
				      SLICE("closed by Postern"));
	exchange_set_patience(upgrade->exchange, CLOSING_SECONDS);
}

static bool step_client_messages(struct filter *filter, struct slice *in, bool last, struct buffer *out,
				 struct error *err)
{
	struct upgrade *upgrade = CONTAINER_OF(filter, struct upgrade, from_client);
	if (!upgrade->is_closing &&
	    !upgrade->client_messages->step(upgrade->client_messages, in, last, out, err))
		refuse_client(upgrade, out, err);
	if (upgrade->is_closing)
		*in = SLICE_EMPTY;
	release_scratch(upgrade);
	return true;
}

static bool step_client_bytes(struct filter *filter, struct slice *in, UNUSED bool last, struct buffer *out,
			      struct error *err)
{
	struct upgrade *upgrade = CONTAINER_OF(filter, struct upgrade, from_client);
	if (in->len && !upgrade->has_judged_bytes) {
		struct policy_decision decision;
		struct report report;
		judgement_on_stream(exchange_judgement(upgrade->exchange), &upgrade->scratch, &decision);
		begin_report(upgrade, &report);
		report_decide(&report, &decision);
		if (!end_report(upgrade, &report, DENIAL_POLICY, err))
			return false;
		upgrade->has_judged_bytes = true;
	}
	buffer_add(out, *in);
	*in = SLICE_EMPTY;
	return true;
}

static bool step_server(struct filter *filter, struct slice *in, bool last, struct buffer *out,
			struct error *err)
{
	struct upgrade *upgrade = CONTAINER_OF(filter, struct upgrade, from_server);
	struct websocket_tracker *frames = &upgrade->server_frames;
	struct filter *messages = upgrade->server_messages;
	if (messages && !upgrade->is_closing) {
		bool ok = messages->step(messages, in, last, out, err);
		release_scratch(upgrade);
		return ok;
	}
	if (!messages) {
		size_t len = upgrade->is_closing ? websocket_tracker_finish_frame(frames, *in) : in->len;
		if (!upgrade->is_closing)
			websocket_tracker_follow(frames, *in);
		buffer_add(out, slice_first(*in, len));
	}
	*in = SLICE_EMPTY;
	if (!upgrade->is_closing || !websocket_tracker_at_border(frames))
		return true;
	if (!(messages ? websocket_filter_has_closed(messages) : frames->has_closed))
		websocket_write_close(out, WEBSOCKET_TO_CLIENT, upgrade->close_code,
				      buffer_slice(&upgrade->close_reason));
	upgrade->has_told_client = true;
	return error_invalid(err, "a message was refused");
}

static void free_from_client(struct filter *filter)
{
	struct upgrade *upgrade = CONTAINER_OF(filter, struct upgrade, from_client);
	if (upgrade->client_messages)
		upgrade->client_messages->free(upgrade->client_messages);
	buffer_free(&upgrade->close_reason);
	release_scratch(upgrade);
}

static void free_from_server(struct filter *filter)
{
	struct upgrade *upgrade = CONTAINER_OF(filter, struct upgrade, from_server);
	if (upgrade->server_messages)
		upgrade->server_messages->free(upgrade->server_messages);
}

static bool guard_websocket(struct upgrade *upgrade, struct error *err)
{
	struct exchange *exchange = upgrade->exchange;
	bool reads_client = reads_client_messages(exchange),
	     reads_server = exchange->credentials.watches_response;
	if (!reads_client && !reads_server)
		return true;
	if (!websocket_check_response(&exchange->request.head, &exchange->response.head, err))
		return false;
	/* Scrubbing goes by whole messages here, in place of any filter for a body. */
	if (exchange->response.filter)
		exchange->response.filter->free(exchange->response.filter);
	exchange->response.filter = &upgrade->from_server;
	if (reads_server && !(upgrade->server_messages = websocket_filter_new(WEBSOCKET_TO_CLIENT,
									      scrub_server_message, upgrade)))
		return error_memory(err);
	if (!reads_client)
		return true;
	upgrade->from_client.step = step_client_messages;
	upgrade->client_messages = websocket_filter_new(WEBSOCKET_TO_SERVER, judge_client_message, upgrade);
	return (upgrade->client_messages && flow_add_filter(&exchange->request, &upgrade->from_client)) ||
	       error_memory(err);
}

bool exchange_start_upgrade(struct exchange *exchange, struct error *err)
{
	struct flow *request = &exchange->request;
	if (!http_message_upgrades(&request->head) || !request->is_finished)
		return error_invalid(err, "the server switched protocols without being asked to");
	struct upgrade *upgrade = arena_alloc(&exchange->arena, sizeof *upgrade);
	if (!upgrade)
		return error_memory(err);
	*upgrade = (struct upgrade){
		.exchange = exchange,
		.from_client = { .step = step_client_bytes, .free = free_from_client },
		.from_server = { .step = step_server, .free = free_from_server },
		.scratch = arena_with_limit(SCRATCH_LIMIT),
		.rewritten = buffer_for_secrets(REWRITE_LIMIT),
		.close_reason = buffer_with_limit(MIB),
	};
	exchange->upgrade = upgrade;
	request->has_ended = request->is_finished = false;
	if (websocket_is_requested(&request->head) && exchange->judgement.own.stream != POLICY_STREAM_BYTES)
		return guard_websocket(upgrade, err);
	return exchange->judgement.own.stream == POLICY_STREAM_FREE ||
	       flow_add_filter(request, &upgrade->from_client) || error_memory(err);
}

void exchange_upgrade_after_move(struct exchange *exchange)
{
	if (exchange->upgrade->is_closing)
		exchange_move(exchange, &exchange->response, SLICE_EMPTY);
}

static void end_in_good_order(struct flow *flow)
{
	if (flow->to && !flow->is_finished)
		flow->to->ops->send_end(flow->to, &flow->trailers);
}

void exchange_end_upgrade(struct exchange *exchange, const struct error *err)
{
	if (exchange->upgrade->has_told_client) {
		end_in_good_order(&exchange->request);
		end_in_good_order(&exchange->response);
	} else if (!exchange->upgrade->has_reported) {
		report_error(&exchange->report, true, err->cause);
	}
	exchange_finish(exchange);
}
