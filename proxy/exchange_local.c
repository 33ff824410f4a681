/* http://policy.local, where an agent reads its policy and denials, proposes a rule and waits. Nothing here
 * can approve one. */
#include "conf/emit.h"
#include "inspect/json_tree.h"
#include "inspect/target.h"
#include "proxy/exchange.h"

enum {
	MOST_OPERATIONS = 16,
	LONGEST_INTENT = 500,
	USUAL_DENIALS = 10,
	MOST_DENIALS = 100,
	USUAL_WAIT = 60,
	LONGEST_WAIT = 300
};

static struct docket *docket_of(const struct exchange *exchange)
{
	return exchange->connection->tenancy->tenant->docket;
}

/* Takes `answer`. */
static void reply(struct exchange *exchange, unsigned status, json_t *answer)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(4 * CONF_MAX_TEXT);
	struct http_message head = { .status = status };
	json_auto_t *owned = answer;
	conf_emit_flow(&text, answer, true);
	buffer_add_byte(&text, '\n');
	http_message_set_length(&head, buffer_len(&text));
	bool has_body = !slice_equal(exchange->request.head.method, SLICE("HEAD"));
	head.body = has_body ? head.body : HTTP_BODY_NONE;
	if (answer && !text.failed &&
	    http_fields_add(&head.fields, &exchange->arena, SLICE("content-type"), SLICE("application/json")))
		exchange_reply(exchange, &head, has_body ? buffer_slice(&text) : SLICE_EMPTY);
	else
		exchange_fail(exchange, DENIAL_INTERNAL, "out of memory");
}

static void refuse(struct exchange *exchange, unsigned status, const char *error, const char *detail)
{
	reply(exchange, status,
	      json_pack("{ss so}", "error", error, "detail", json_printable(slice_of_string(detail))));
}

static unsigned parameter(struct slice query, struct slice wanted, unsigned usual, unsigned most)
{
	uint64_t number;
	for (struct slice name, value; target_next_parameter(&query, &name, &value);)
		if (slice_equal(name, wanted) && slice_to_uint(value, UINT32_MAX, &number))
			return (unsigned)size_min(size_max(number, 1), most);
	return usual;
}

static void show_policy(struct exchange *exchange)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(2 * CONF_MAX_TEXT);
	json_auto_t *entries = draft_entries_of(exchange->connection->tenancy->rulebook->policy);
	draft_write_policy(&text, entries);
	reply(exchange, 200, json_pack("{ss ss}", "format", "yaml", "policy_yaml", buffer_string(&text)));
}

static bool propose(struct exchange *exchange, const json_t *operation, const char *intent,
		    char id[DRAFT_ID_SIZE], struct error *err)
{
	const json_t *addition = json_object_get(operation, "addRule"),
		     *rule = json_object_get(addition, "rule");
	const char *name = *json_text_at(addition, "ruleName") ? json_text_at(addition, "ruleName")
							       : json_text_at(rule, "name");
	if (!addition || json_object_size(operation) != 1)
		return error_invalid(err, "addRule is the only operation");
	if (!*name)
		return error_invalid(err, "addRule needs a `ruleName`");
	json_auto_t *entry = draft_from_proposal(rule, err);
	if (!entry)
		return false;
	json_t *item = docket_item(docket_of(exchange), "proposal", entry, "",
				   exchange->connection->tenancy->tenant->keyring);
	json_object_update_new(
		item, json_pack("{si so so}", "count", 1, "intent",
				json_printable(slice_first(slice_of_string(intent), LONGEST_INTENT)), "name",
				json_printable(slice_first(slice_of_string(name), LONGEST_INTENT))));
	return docket_propose(docket_of(exchange), item, id) ||
	       error_limit(err, "this sandbox has made too many proposals");
}

static void take_proposals(struct exchange *exchange)
{
	struct slice body = buffer_slice(&exchange->request.held);
	json_auto_t *proposal = body.len <= DRAFT_MAX_BODY ? json_tree(body) : NULL;
	const json_t *operations = json_object_get(proposal, "operations");
	json_auto_t *ids = json_array(), *reasons = json_array();
	if (!json_array_size(operations) || json_array_size(operations) > MOST_OPERATIONS) {
		refuse(exchange, 400, "invalid_proposal",
		       "the body must be JSON of at most 64 KiB, with 1 to 16 `operations`");
		return;
	}
	JSON_EACH (operation, operations) {
		char id[DRAFT_ID_SIZE];
		struct error err;
		if (propose(exchange, operation, json_text_at(proposal, "intent_summary"), id, &err))
			json_array_append_new(ids, json_string(id));
		else
			json_array_append_new(reasons, json_printable(slice_of_string(err.cause)));
	}
	if (!json_array_size(ids) && json_array_size(reasons))
		refuse(exchange, 400, "invalid_proposal", json_string_value(json_array_get(reasons, 0)));
	else
		reply(exchange, 202,
		      json_pack("{ss si si sO sO}", "status", "submitted", "accepted_chunks",
				(int)json_array_size(ids), "rejected_chunks", (int)json_array_size(reasons),
				"rejection_reasons", reasons, "accepted_chunk_ids", ids));
}

/* The id in /v1/proposals/ID or /v1/proposals/ID/wait. */
static bool read_route(const struct exchange *exchange, char id[DRAFT_ID_SIZE], bool *waits)
{
	struct slice rest = exchange->report.record.path, segment;
	if (!slice_skip(&rest, SLICE("/v1/proposals/")))
		return false;
	*waits = slice_cut(&rest, '/', &segment);
	if (!slice_to_string(segment, id, DRAFT_ID_SIZE))
		*id = 0;
	return !*waits || slice_equal(rest, SLICE("wait"));
}

void exchange_answer_proposal(struct exchange *exchange)
{
	char id[DRAFT_ID_SIZE];
	bool waits = false;
	json_auto_t *item = read_route(exchange, id, &waits) ? docket_find(docket_of(exchange), id) : NULL;
	const char *status = json_says(item, "status", "muted") ? "rejected" : json_text_at(item, "status");
	if (!*status) {
		refuse(exchange, 404, "chunk_not_found", "this sandbox has made no such proposal");
		return;
	}
	reply(exchange, 200,
	      json_pack("{ss ss ss ss ss ss so* so*}", "chunk_id", id, "status", status, "rule_name",
			json_text_at(item, "name"), "binary", json_text_at(item, "binary"),
			"rejection_reason", json_text_at(item, "answer"), "validation_result",
			json_text_at(item, "validation"), "policy_reloaded",
			strcmp(status, "approved") == 0 ? json_true() : NULL, "timed_out",
			waits && strcmp(status, "pending") == 0 ? json_true() : NULL));
}

static void on_impatience(struct deadline *deadline)
{
	exchange_answer_proposal(CONTAINER_OF(deadline, struct exchange, deadline));
}

static void route(struct exchange *exchange)
{
	struct slice method = exchange->request.head.method, query = exchange->sent_target, path;
	bool is_get = slice_equal(method, SLICE("GET")), waits;
	char id[DRAFT_ID_SIZE];
	slice_cut(&query, '?', &path);
	path = exchange->report.record.path;
	if (is_get && slice_equal(path, SLICE("/v1/policy/current"))) {
		show_policy(exchange);
	} else if (is_get && slice_equal(path, SLICE("/v1/denials"))) {
		size_t count = parameter(query, SLICE("last"), USUAL_DENIALS, MOST_DENIALS);
		reply(exchange, 200,
		      json_pack("{so sb}", "denials", docket_denials(docket_of(exchange), count),
				"log_available", true));
	} else if (slice_equal(method, SLICE("POST")) && slice_equal(path, SLICE("/v1/proposals"))) {
		exchange_gather_body(exchange, DRAFT_MAX_BODY, take_proposals);
	} else if (!is_get || !read_route(exchange, id, &waits)) {
		refuse(exchange, 404, "not_found",
		       "the routes are GET /v1/policy/current, GET /v1/denials?last=N, POST /v1/proposals, "
		       "GET /v1/proposals/ID and "
		       "GET /v1/proposals/ID/wait?timeout=SECONDS. A proposal reads "
		       "{\"intent_summary\":WHY,\"operations\":[{\"addRule\":"
		       "{\"ruleName\":NAME,\"rule\":{\"binaries\":[{\"path\":PROGRAM}],\"endpoints\":[{"
		       "\"host\":HOST,\"port\":443,"
		       "\"protocol\":\"rest\",\"rules\":[{\"allow\":{\"method\":METHOD,\"path\":PATH}}]}]}}}]"
		       "}");
	} else if (waits && exchange_await_proposal(exchange, id)) {
		exchange->deadline.expire = on_impatience;
		exchange_set_patience(exchange, parameter(query, SLICE("timeout"), USUAL_WAIT, LONGEST_WAIT));
	} else {
		exchange_answer_proposal(exchange);
	}
}

void exchange_serve_locally(struct exchange *exchange)
{
	static const struct policy_decision served = { .verdict = POLICY_ALLOW,
						       .layer = "http",
						       .code = "policy_local" };
	static const char disabled[] = "policy.local is off; `postern run --proposals manual` turns it on";
	list_remove(&exchange->watcher.node);
	if (docket_takes_proposals(docket_of(exchange))) {
		report_decide(&exchange->report, &served);
		route(exchange);
	} else {
		report_deny(&exchange->report, "http", "feature_disabled", "%s", disabled);
		refuse(exchange, 404, "feature_disabled", disabled);
	}
}
