#include "policy/trial.h"

#include "common/text.h"
#include "inspect/http1.h"
#include "policy/decision.h"

static void judge_addresses(const struct trial *trial, const struct policy_connection *connection,
			    struct arena *arena, struct policy_decision *decision)
{
	struct ip asked, ip;
	bool is_literal = ip_parse(connection->host, &asked);
	if (!trial->address_count)
		decision_deny(decision, arena, "no_address", "%.*s has no address", QUOTED(connection->host));
	for (size_t i = 0; decision->verdict && i < trial->address_count; i++) {
		struct slice text = trial->addresses[i];
		const struct address_refusal *refusal;
		if (!ip_parse(text, &ip) ||
		    (is_literal && !connection->addresses.ranges && memcmp(&ip, &asked, sizeof ip) != 0))
			decision_deny(decision, arena, "no_address", "%.*s cannot be an address of %.*s",
				      QUOTED(text), QUOTED(connection->host));
		else if (!connection->host_loopback && (refusal = address_check(connection->addresses, &ip)))
			decision_deny(decision, arena, refusal->code, "%.*s leads to %.*s, which %s",
				      QUOTED(connection->host), QUOTED(text), refusal->reason);
	}
}

static bool breaks_line(struct slice text)
{
	return slice_has_byte(text, '\r') || slice_has_byte(text, '\n');
}

/* Fails on a part that would end its line, and so put something else on the wire than was asked about. */
static bool write_head(const struct trial *trial, struct buffer *wire, struct error *err)
{
	bool is_v6 = slice_has_byte(trial->host, ':');
	bool is_broken = !http_is_token(trial->method) || breaks_line(trial->target);
	buffer_add(wire, trial->method);
	buffer_add_byte(wire, ' ');
	buffer_add(wire, trial->target);
	buffer_add_string(wire, " HTTP/1.1\r\n");
	if (!http_fields_find(&trial->headers, SLICE("host")))
		buffer_printf(wire, "Host: %s%.*s%s:%u\r\n", is_v6 ? "[" : "", SLICE_ARGS(trial->host),
			      is_v6 ? "]" : "", trial->port);
	if (trial->body.len && !http_fields_find(&trial->headers, SLICE("content-length")))
		buffer_printf(wire, "Content-Length: %zu\r\n", trial->body.len);
	for (size_t i = 0; i < trial->headers.count; i++) {
		const struct http_field *field = &trial->headers.items[i];
		is_broken |= !http_is_token(field->name) || breaks_line(field->value);
		buffer_add(wire, field->name);
		buffer_add_string(wire, ": ");
		buffer_add(wire, field->value);
		buffer_add_string(wire, "\r\n");
	}
	if (!buffer_add_string(wire, "\r\n"))
		return error_memory(err);
	return !is_broken ||
	       error_invalid(
		       err, "the method, the target or a header holds a byte that HTTP does not allow there");
}

static bool parse_request(const struct trial *trial, struct arena *arena, struct http_message *message,
			  struct error *err)
{
	AUTO(buffer_free) struct buffer wire = buffer_with_limit(TRIAL_MEMORY);
	struct http1_reader reader = { 0 };
	if (!write_head(trial, &wire, err))
		return false;
	struct slice in = buffer_slice(&wire), head;
	return http1_find_head(&reader, &in, HTTP_MAX_REQUEST_HEAD, &head, err) == HTTP1_DONE &&
	       http1_parse_request(&reader, head, arena, message, err) &&
	       (message->length == trial->body.len ||
		error_invalid(err, "Content-Length is not the length of the body"));
}

static void judge_request(const struct trial *trial, const struct policy_connection *connection,
			  bool explains, struct arena *arena, struct trial_result *result)
{
	struct http_message message = { 0 };
	struct policy_request request;
	struct error err;
	if (!parse_request(trial, arena, &message, &err)) {
		result->decision.layer = "http";
		decision_deny(&result->decision, arena, "bad_request", "%s", err.cause);
		return;
	}
	policy_judge_request(connection, &message, arena, &request);
	if (request.body_limit)
		policy_judge_body(&request, trial->body, arena);
	*result = (struct trial_result){ request.decision, explains ? policy_nearest_rule(&request) : NULL,
					 request.target,   request.body_replaced,
					 request.body,     request.credentials,
					 request.is_asked };
	if (!(trial->has_message || trial->has_bytes) || !request.decision.verdict)
		return;
	if (!http_message_upgrades(&message)) {
		decision_deny(&result->decision, arena, "bad_request",
			      "a message can only follow an upgrade");
		return;
	}
	struct policy_message judged;
	policy_judge_message(&request, trial->has_message, trial->message, arena, &judged);
	*result = (struct trial_result){ judged.decision, NULL,        request.target,
					 judged.replaced, judged.text, request.credentials,
					 request.is_asked };
}

void trial_run_on(const struct policy_connection *connection, const struct trial *trial, bool explains,
		  struct arena *arena, struct trial_result *result)
{
	*result = (struct trial_result){ .decision = connection->decision };
	if (result->decision.verdict && trial->has_addresses)
		judge_addresses(trial, connection, arena, &result->decision);
	if (!result->decision.verdict || connection->handling != POLICY_PARSE)
		return;
	if (trial->has_request)
		judge_request(trial, connection, explains, arena, result);
	else if (trial->has_bytes)
		result->decision = connection->other_bytes;
}

void trial_run(const struct policy *policy, const struct trial *trial, bool explains, struct arena *arena,
	       struct trial_result *result)
{
	struct policy_connection connection;
	policy_judge_connection(policy, &trial->program, trial->host, trial->port, arena, &connection);
	trial_run_on(&connection, trial, explains, arena, result);
}

static void add_line(struct buffer *out, const char *name, const struct conf_node *node)
{
	if (node && node->line)
		buffer_printf(out, ", \"%s\": %u", name, node->line);
}

void trial_write_json(const struct trial_result *result, struct buffer *out)
{
	const struct policy_decision *decision = &result->decision;
	buffer_printf(out, "{\"decision\": \"%s\"", policy_verdict_name(decision->verdict));
	text_add_json_member(out, "reason", decision->reason);
	text_add_json_member(out, "code", slice_of_string(decision->code));
	text_add_json_member(out, "layer", slice_of_string(decision->layer));
	text_add_json_member(out, "policy", decision->entry);
	add_line(out, "line", decision->origin);
	add_line(out, "nearest_line", result->nearest_rule);
	if (decision->verdict)
		text_add_json_member(out, "target", result->upstream_target);
	if (decision->verdict && result->body_replaced)
		text_add_json_member(out, "body", result->body);
	buffer_add_string(out, "}\n");
}

static void write_program(const struct program *program, struct buffer *out)
{
	size_t count = program->identity == PROGRAM_KNOWN ? program->image_count : 0;
	for (size_t i = 0; i < count; i++) {
		const struct program_image *image = &program->images[i];
		buffer_add_string(out, !i ? ", \"binary\": " : i == 1 ? ", \"ancestors\": [" : ", ");
		buffer_add_string(out, i && image->hashed ? "{\"binary\": " : "");
		text_add_json(out, image->path);
		if (image->hashed) {
			buffer_add_string(out, ", \"sha256\": \"");
			text_add_hex(out, slice_of(image->sha256, SHA256_SIZE));
			buffer_add_string(out, i ? "\"}" : "\"");
		}
		buffer_add_string(out, image->trust == IMAGE_TRUSTED ? "" : ", \"tainted\": true");
	}
	buffer_add_string(out, count > 1 ? "]" : "");
}

static void write_request(const struct trial *trial, struct buffer *out)
{
	buffer_add_string(out, ", \"request\": {\"method\": ");
	text_add_json(out, trial->method);
	text_add_json_member(out, "target", trial->target);
	for (size_t i = 0; i < trial->headers.count; i++) {
		buffer_add_string(out, i ? ", " : ", \"headers\": {");
		text_add_json(out, trial->headers.items[i].name);
		buffer_add_string(out, ": ");
		text_add_json(out, trial->headers.items[i].value);
	}
	buffer_add_string(out, trial->headers.count ? "}" : "");
	text_add_json_member(out, "body", trial->body);
	buffer_add_byte(out, '}');
}

void trial_write_input(const struct trial *trial, struct buffer *out)
{
	buffer_add_string(out, "{\"host\": ");
	text_add_json(out, trial->host);
	buffer_printf(out, ", \"port\": %u", trial->port);
	write_program(&trial->program, out);
	for (size_t i = 0; i < trial->address_count; i++) {
		buffer_add_string(out, i ? ", " : ", \"addresses\": [");
		text_add_json(out, trial->addresses[i]);
	}
	buffer_add_string(out, trial->address_count ? "]" : "");
	if (trial->has_request)
		write_request(trial, out);
	text_add_json_member(out, "message", trial->message);
	buffer_add_string(out, trial->has_bytes ? ", \"bytes\": true}" : "}");
}
