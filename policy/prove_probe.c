/* Puts one witness before both policies, and keeps it if it shows an excess. */
#include "inspect/redact.h"
#include "policy/prove_search.h"

#include <stdio.h>

#define MAX_PADDED MIB /* a counterexample that would be longer names the setting instead */
#define SECRET "sk-0000000000000000"

void probe_add_header(struct prover *p, struct arena *arena, struct probe *probe, const char *name,
		      struct slice value)
{
	struct http_fields *headers = &probe->trial.headers;
	headers->capacity = headers->count;
	prover_check(p, http_fields_add(headers, arena, slice_of_string(name), value));
}

static bool has_code(const struct policy_decision *decision, const char *code)
{
	return strcmp(decision->code, code) == 0;
}

static bool lists_all(struct conf_list own, struct conf_list boundary,
		      bool (*equal)(struct slice, struct slice))
{
	size_t listed = 0;
	CONF_EACH (struct slice, name, own)
		CONF_EACH (struct slice, other, boundary)
			if (equal(*name, *other)) {
				listed++;
				break;
			}
	return listed == own.count;
}

/* Lists the settings by which more leaves with a request under the policy than under the boundary. */
static size_t wider_settings(const struct trial_result *own, const struct trial_result *boundary,
			     const char **settings)
{
	static const struct policy_credentials none;
	const struct policy_credentials *a = own->credentials ? own->credentials : &none,
					*b = boundary->credentials ? boundary->credentials : &none;
	size_t count = 0;
#define NOTE(key, is_wider) (settings[count] = #key, count += (is_wider))
#define NOTE_FLAG(key) NOTE(key, a->key && !b->key)
	NOTE(ask, boundary->is_asked && !own->is_asked);
	NOTE(network_middlewares, boundary->body_replaced && !own->body_replaced);
	NOTE(credential_binding, a->provider.len && !slice_equal(a->provider, b->provider));
	NOTE(credential_signing,
	     a->credential_signing && (a->credential_signing != b->credential_signing ||
				       !slice_equal(a->signing_service, b->signing_service) ||
				       !slice_equal(a->signing_region, b->signing_region)));
	NOTE(credential_headers,
	     !lists_all(a->credential_headers, b->credential_headers, slice_equal_nocase));
	NOTE(credential_query_params,
	     !lists_all(a->credential_query_params, b->credential_query_params, slice_equal));
	NOTE_FLAG(credential_in_path);
	NOTE_FLAG(request_body_credential_rewrite);
	NOTE_FLAG(websocket_credential_rewrite);
	NOTE_FLAG(allow_foreign_credentials);
	return count;
}

enum { MAX_SETTINGS = 10 };

static void keep_trial(struct prover *p, struct trial *trial)
{
	struct arena *arena = &p->proof->arena;
	struct conf_list images = { 0 }, addresses = { 0 }, headers = { 0 };
	struct slice *texts[] = { &trial->host, &trial->method, &trial->target, &trial->body,
				  &trial->message };
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		*texts[i] = prover_copy(p, arena, *texts[i]);
	for (size_t i = 0; i < trial->program.image_count; i++) {
		struct program_image image = trial->program.images[i];
		image.path = prover_copy(p, arena, image.path);
		PUSH(p, arena, &images, struct program_image, image);
	}
	for (size_t i = 0; i < trial->headers.count; i++)
		PUSH(p, arena, &headers, struct http_field,
		     { trial->headers.items[i].name, prover_copy(p, arena, trial->headers.items[i].value) });
	if (trial->address_count)
		PUSH(p, arena, &addresses, struct slice, prover_copy(p, arena, trial->addresses[0]));
	else if (ip_parse(trial->host, &(struct ip){ 0 }))
		PUSH(p, arena, &addresses, struct slice, trial->host);
	trial->program.images = images.items;
	trial->program.image_count = images.count;
	trial->headers = (struct http_fields){ headers.items, headers.count, headers.count };
	trial->addresses = addresses.items;
	trial->address_count = addresses.count;
	trial->has_addresses = addresses.count;
}

/* Runs it anew from the start, as `policy check` would. */
static bool confirm(struct prover *p, struct excess *excess)
{
	struct trial_result own, boundary;
	keep_trial(p, &excess->trial);
	if (excess->trial.program.identity == PROGRAM_KNOWN && !excess->trial.program.image_count)
		return false;
	trial_run(p->own.policy, &excess->trial, false, &p->proof->arena, &own);
	trial_run(p->boundary.policy, &excess->trial, false, &p->proof->arena, &boundary);
	excess->granted = own.decision;
	excess->refused = boundary.decision;
	return own.decision.verdict && !boundary.decision.verdict == (excess->kind == EXCESS_TRAFFIC) &&
	       !has_code(&boundary.decision, "out_of_memory");
}

/* Excesses with the same key have one cause, so only the first is kept. */
static void write_key(const struct prover *p, const struct probe *probe, const struct excess *excess,
		      struct buffer *key)
{
	const struct program *program = &probe->trial.program;
	if (!p->boundary.connection.decision.verdict) {
		buffer_printf(key, "connection %p %u %.*s", (void *)excess->endpoint, probe->trial.port,
			      SLICE_ARGS(program->image_count ? program->images->path : SLICE_EMPTY));
	} else if (excess->setting) {
		buffer_printf(key, "setting %p %s", (void *)excess->endpoint, excess->setting);
	} else {
		buffer_printf(key, "traffic %p %p %s", (void *)excess->granted.origin,
			      (void *)excess->refused.origin, excess->refused.code);
	}
}

/* The endpoint of the entry that lets the probe through. */
static const struct policy_endpoint *granting_endpoint(const struct prover *p, const struct excess *excess)
{
	const struct policy_scope *scope = p->own.scope;
	if (!scope || !scope->chosen)
		return p->own.connection.endpoints[0];
	for (size_t i = 0; scope->chosen->entry->name.at != excess->granted.entry.at && i < scope->count; i++)
		if (scope->endpoints[i].allows &&
		    scope->endpoints[i].endpoint->entry->name.at == excess->granted.entry.at)
			return scope->endpoints[i].endpoint;
	return scope->chosen;
}

static bool is_new_facet(struct prover *p, const struct excess *excess, struct slice facet)
{
	char key[256];
	snprintf(key, sizeof key, "facet %p %.*s", (void *)excess, SLICE_ARGS(facet));
	return facet.len && prover_visit(p, &p->arena, &p->visited, slice_of_string(key));
}

static void add_facet(struct prover *p, struct excess *excess, struct slice facet)
{
	enum { MAX_LISTED = 200 };
	struct slice listed = slice_of_string(excess->also);
	if (slice_ends_with(listed, SLICE("...")))
		return;
	excess->also =
		arena_printf(&p->proof->arena, "%.*s%s%.*s", SLICE_ARGS(listed), listed.len ? ", " : "",
			     QUOTED(listed.len < MAX_LISTED ? facet : SLICE("...")));
	prover_check(p, excess->also);
}

static void keep_excess(struct prover *p, const struct probe *probe, struct excess excess, struct slice key)
{
	if (!confirm(p, &excess)) {
		prover_doubt(p, "a wildcard host matches IP addresses that cannot be told apart");
		return;
	}
	excess.words = probe_words(probe, &excess, &p->proof->arena);
	struct excess *kept = prover_add_excess(p, excess);
	if (kept && prover_check(p, table_put(&p->reported, prover_copy(p, &p->arena, key), kept)))
		is_new_facet(p, kept, probe->facet);
}

static void report_excess(struct prover *p, const struct probe *probe, struct excess excess)
{
	AUTO(buffer_free) struct buffer key = buffer_with_limit(MIB);
	bool is_connection = !p->boundary.connection.decision.verdict;
	excess.trial = probe->trial;
	if (is_connection || excess.setting)
		excess.endpoint = granting_endpoint(p, &excess);
	write_key(p, probe, &excess, &key);
	p->has_shown_connection = true;
	if (is_connection && p->own.connection.endpoint_count == 1 && p->pace == PROVER_GOING)
		p->pace = PROVER_LEAVING;
	if (!prover_check(p, !key.failed))
		return;
	struct excess *earlier = table_get(&p->reported, buffer_slice(&key));
	if (!earlier)
		keep_excess(p, probe, excess, buffer_slice(&key));
	else if (!excess.endpoint && is_new_facet(p, earlier, probe->facet))
		add_facet(p, earlier, probe->facet);
}

void probe_report_traffic(struct prover *p, const struct probe *probe)
{
	report_excess(p, probe, (struct excess){ .granted = p->own.connection.decision, .refused.code = "" });
}

void probe_report_setting(struct prover *p, const struct probe *probe, const char *setting)
{
	report_excess(p, probe, (struct excess){ .kind = EXCESS_SETTING, .setting = setting });
}

/* A denial for its length or its spelling says nothing of the rest of the witness's class. */
static void doubt_denial(struct prover *p, const struct probe *probe, const struct trial_result *own)
{
	const struct policy_decision *denial = &own->decision;
	prover_check(p, !has_code(denial, "out_of_memory"));
	if (probe->may_be_refused || slice_equal(probe->trial.method, SLICE("CONNECT")))
		return;
	if (has_code(denial, "body_too_large"))
		prover_doubt(p, "a limit on bodies is so low that it cuts through what the rules allow");
	else if (has_code(denial, "bad_request") || has_code(denial, "bad_target"))
		prover_doubt(p, "a rule asks for more than fits in a request's head");
	else if (own->body_replaced)
		prover_doubt(p, "a rule names something that a middleware would redact");
}

bool probe_try(struct prover *p, const struct probe *probe)
{
	const struct trial *trial = &probe->trial;
	max_align_t space[8 * KIB / sizeof(max_align_t)];
	AUTO(arena_free) struct arena arena = arena_on(space, sizeof space, PROOF_MAX_MEMORY / 16);
	struct trial_result own, boundary;
	const char *settings[MAX_SETTINGS];
	size_t length = trial->target.len + trial->body.len + trial->message.len;
	if (!prover_spend(p, 20 + length / 8 + p->rules_in_play * (1 + trial->target.len / 64)))
		return false;
	trial_run_on(&p->own.connection, trial, false, &arena, &own);
	if (!own.decision.verdict) {
		doubt_denial(p, probe, &own);
		return false;
	}
	trial_run_on(&p->boundary.connection, trial, false, &arena, &boundary);
	if (!boundary.decision.verdict)
		report_excess(p, probe,
			      (struct excess){ .granted = own.decision, .refused = boundary.decision });
	else
		for (size_t i = 0, count = wider_settings(&own, &boundary, settings); i < count; i++)
			probe_report_setting(p, probe, settings[i]);
	return true;
}

static struct slice *content_of(struct probe *probe)
{
	return probe->trial.has_message ? &probe->trial.message : &probe->trial.body;
}

static void try_secret(struct prover *p, struct probe probe, struct arena *arena)
{
	struct slice *content = content_of(&probe);
	const char *text = slice_skip(content, SLICE("{"))
				   ? arena_printf(arena, "{\"x\":\"" SECRET "\",%.*s", SLICE_ARGS(*content))
				   : SECRET;
	*content = slice_of_string(text);
	if (prover_check(p, text))
		probe_try(p, &probe);
}

static void try_longer_than(struct prover *p, struct probe probe, size_t limit, struct arena *arena)
{
	struct slice *content = content_of(&probe);
	if (content->len > limit)
		return;
	uint8_t *padded = arena_alloc(arena, limit + 1);
	probe.remark = arena_printf(arena, "at a length of %zu bytes", limit + 1);
	if (!prover_check(p, padded && probe.remark))
		return;
	memset(padded, ' ', limit + 1);
	memcpy(padded, content->at, content->len);
	*content = slice_of(padded, limit + 1);
	probe.may_be_refused = true;
	probe_try(p, &probe);
}

static const struct policy_endpoint *chosen_by(const struct side *side)
{
	return side->scope ? side->scope->chosen : NULL;
}

/* Limits and middlewares treat all that two endpoints let through alike, so once for each pair is enough. */
static bool is_first_content(struct prover *p, const struct probe *probe)
{
	AUTO(buffer_free) struct buffer key = buffer_with_limit(MIB);
	buffer_printf(&key, "content %d", probe->trial.has_message);
	EACH_SIDE (side, p) {
		buffer_printf(&key, " %p %zu ", (void *)chosen_by(side), side->connection.middleware_count);
		buffer_add(&key, slice_of(side->connection.middlewares,
					  side->connection.middleware_count * sizeof(void *)));
	}
	return prover_check(p, !key.failed) && prover_visit(p, &p->arena, &p->visited, buffer_slice(&key));
}

bool probe_try_content(struct prover *p, const struct probe *probe)
{
	if (!probe_try(p, probe))
		return false;
	const struct policy_endpoint *own = chosen_by(&p->own), *boundary = chosen_by(&p->boundary);
	bool is_longer = own && boundary && boundary->body_limit && own->body_limit > boundary->body_limit;
	bool has_middlewares = p->boundary.connection.middleware_count;
	if ((!is_longer && !has_middlewares) || !prover_spend(p, 5) || !is_first_content(p, probe))
		return true;
	AUTO(arena_free) struct arena arena = PROVER_ARENA;
	if (is_longer && boundary->body_limit > MAX_PADDED)
		probe_report_setting(p, probe, "max_body_bytes");
	else if (is_longer)
		try_longer_than(p, *probe, boundary->body_limit, &arena);
	if (has_middlewares) {
		try_secret(p, *probe, &arena);
		try_longer_than(p, *probe, REDACT_MAX_TEXT, &arena);
	}
	return true;
}
