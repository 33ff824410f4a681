#include "credstore/capture.h"
#include "credstore/fill.h"
#include "inspect/content_coding.h"
#include "inspect/websocket.h"

/* Finds the providers that are bound to this host and to this path. True if that took reading the path. */
static bool locate(struct credential_use *use)
{
	size_t count;
	const struct keyring_provider *providers = keyring_providers(use->keyring, &count);
	bool reads_path = false;
	for (const struct keyring_provider *provider = providers; provider < providers + count; provider++) {
		enum binding_match match =
			binding_list_match(&provider->bindings, use->host, use->port, use->path);
		if (use->settings->provider.len && !provider->is_granted &&
		    slice_equal(use->settings->provider, slice_of_string(provider->name)))
			match = BINDING_EVERY_PATH;
		enum binding_match token_match =
			binding_list_match(&provider->token_urls, use->host, use->port, use->path);
		if (token_match == BINDING_THIS_PATH ||
		    (token_match && binding_list_resembles(&provider->token_urls, use->path)))
			use->token_issuer = provider;
		if (token_match > match)
			match = token_match;
		use->providers_here |= match ? provider->bit : 0;
		use->providers_fitting |= match >= BINDING_THIS_PATH ? provider->bit : 0;
		use->meets_grant |= match && provider->is_granted;
		reads_path |= match == BINDING_THIS_PATH;
	}
	return reads_path;
}

/* The policy is the user's, who could otherwise have a granted secret put where the server stores it. */
static bool ignore_further_places(struct fill *fill)
{
	const struct policy_credentials *wanted = fill->use->settings;
	struct policy_credentials *kept = arena_alloc(fill->use->arena, sizeof *kept);
	if (!kept)
		return fill_out_of_memory(fill);
	*kept = (struct policy_credentials){ .provider = wanted->provider,
					     .credential_signing = wanted->credential_signing,
					     .signing_service = wanted->signing_service,
					     .signing_region = wanted->signing_region };
	fill->use->settings = kept;
	return true;
}

static bool fill_target(struct fill *fill)
{
	struct slice target = fill->request.target, query = target, path;
	bool has_query = slice_cut(&query, '?', &path);
	struct slice new_path = path, new_query = query;
	if (!fill_path(fill, &new_path) || !fill_query(fill, &new_query))
		return false;
	if (new_path.at == path.at && new_query.at == query.at)
		return true;
	const char *joined = arena_printf(fill->use->arena, "%.*s%s%.*s", SLICE_ARGS(new_path),
					  has_query ? "?" : "", SLICE_ARGS(new_query));
	fill->request.target = slice_of_string(joined);
	return joined || fill_out_of_memory(fill);
}

static bool fill_parts(struct fill *fill)
{
	if (!fill_headers(fill) || !fill_target(fill) || !fill_body(fill))
		return false;
	if (fill->use->has_body && fill->body.at != fill->use->body.at)
		http_message_set_length(&fill->request, fill->body.len);
	return true;
}

/* So that the reply can be scrubbed. A part of a compressed body cannot be decoded. */
static void ask_for_readable_reply(struct http_message *request)
{
	struct http_fields *fields = &request->fields;
	content_coding_narrow(request);
	http_fields_remove(fields, SLICE("grpc-accept-encoding"));
	http_fields_remove(fields, SLICE("connect-accept-encoding"));
	struct http_field *accepted = http_fields_find(fields, SLICE("accept-encoding"));
	if (accepted && http_fields_find(fields, SLICE("range")))
		accepted->value = SLICE("identity");
}

/* A WebSocket message cannot wait, so its credentials are fetched with the upgrade. */
static bool fetch_for_messages(struct fill *fill)
{
	uint64_t wanted = fill->stale & fill->use->providers_fitting;
	if (!wanted || !credential_use_rewrites_messages(fill->use) ||
	    !websocket_is_requested(&fill->request) ||
	    !keyring_refresh(fill->use->keyring, wanted, fill->use))
		return true;
	fill->step = CREDENTIAL_WAIT;
	return false;
}

static bool copy_fields(struct fill *fill)
{
	struct http_fields *fields = &fill->request.fields;
	struct http_field *items = arena_alloc(fill->use->arena, fields->count * sizeof *items);
	if (!items)
		return fill_out_of_memory(fill);
	if (fields->count)
		memcpy(items, fields->items, fields->count * sizeof *items);
	*fields = (struct http_fields){ items, fields->count, fields->count };
	return true;
}

enum credential_step credential_use_request(struct credential_use *use)
{
	struct fill fill = { .use = use,
			     .request = *use->request,
			     .body = use->has_body ? use->body : SLICE_EMPTY };
	if (use->may_be_waiting)
		keyring_cancel(use->keyring, use);
	keyring_release(use->keyring, use->values);
	fill.values = use->values = keyring_hold(use->keyring, &fill.stale);
	fill.stale &= ~use->providers_awaited;
	use->name_count = 0;
	use->refresh_token = NULL;
	if (locate(use))
		fill.request.target = use->judged_target;
	use->watches_response = use->providers_here;
	if (use->meets_grant && !ignore_further_places(&fill))
		return fill.step;

	/* Where nothing is bound, nothing can change: a placeholder is only refused. */
	bool reads_messages = websocket_is_requested(use->request) &&
			      (use->providers_here || credential_use_rewrites_messages(use));
	if ((use->providers_here || reads_messages) && !(copy_fields(&fill) && fetch_for_messages(&fill)))
		return fill.step;
	if (reads_messages)
		websocket_narrow_request(&fill.request);
	if (use->providers_here)
		ask_for_readable_reply(&fill.request);
	if (!(fill_is_signed_for_aws(&fill) ? fill_and_sign_for_aws(&fill, fill_parts) : fill_parts(&fill)))
		return fill.step;
	*use->request = fill.request;
	use->body = fill.body;
	use->logs_in_stranger = fill.proves_other_identity || !use->name_count;
	return CREDENTIAL_READY;
}

static const struct scrubber *guard_of(const struct credential_use *use, const struct keyring_values *values)
{
	return use->meets_grant ? values->guard : NULL;
}

static bool scrub_text(const struct credential_use *use, struct slice *text)
{
	const struct scrubber *guard = guard_of(use, use->values);
	return (!guard || scrubber_replace(guard, text, use->arena)) &&
	       scrubber_replace(use->values->scrubber, text, use->arena);
}

bool credential_use_trailers(struct credential_use *use, struct http_fields *trailers)
{
	for (struct http_field *field = trailers->items; field && field < trailers->items + trailers->count;
	     field++)
		if (!scrub_text(use, &field->value) || !scrub_text(use, &field->name))
			return false;
	return true;
}

/* These describe the bytes that the server sent, which are not the ones that go on. */
static void forget_representation(struct http_message *response)
{
	static const struct slice names[] = { SLICE_INIT("content-encoding"), SLICE_INIT("content-md5"),
					      SLICE_INIT("content-digest"),   SLICE_INIT("repr-digest"),
					      SLICE_INIT("digest"),           SLICE_INIT("x-goog-hash"),
					      SLICE_INIT("x-amz-checksum-") };
	struct http_fields *fields = &response->fields;
	size_t kept = 0;
	for (size_t i = 0; i < fields->count; i++) {
		size_t name = 0;
		while (name < COUNT_OF(names) &&
		       !slice_starts_with_nocase(fields->items[i].name, names[name]))
			name++;
		if (name == COUNT_OF(names))
			fields->items[kept++] = fields->items[i];
	}
	fields->count = kept;
	response->body = HTTP_BODY_UNSIZED;
	response->has_length = false;
}

static enum scrub_pace pace_of(const struct http_message *response)
{
	struct slice type = http_media_type(response);
	bool has_binary_messages = slice_starts_with_nocase(type, SLICE("application/grpc")) ||
				   slice_starts_with_nocase(type, SLICE("application/connect+")) ||
				   slice_equal_nocase(type, SLICE("application/vnd.amazon.eventstream"));
	return has_binary_messages && response->body == HTTP_BODY_UNSIZED ? SCRUB_PASS_SHORT_START
									  : SCRUB_HOLD_ANY_START;
}

/* Takes `source`. A token endpoint that the user names sees only what the guard has let through. */
static struct filter *scrub_body(struct credential_use *use, struct filter *source,
				 const struct keyring_provider *issuer, enum scrub_pace pace)
{
	const struct scrubber *guard = guard_of(use, use->values);
	if ((issuer && issuer->is_granted && !(source = capture_filter_new(use, source))) ||
	    (guard && !(source = scrubber_filter_new(guard, source, pace, use->arena))) ||
	    (issuer && !issuer->is_granted && !(source = capture_filter_new(use, source))))
		return NULL;
	return scrubber_filter_new(use->values->scrubber, source, pace, use->arena);
}

bool credential_use_response(struct credential_use *use, struct http_message *response,
			     struct filter **filter, struct error *err)
{
	*filter = NULL;
	if (!credential_use_trailers(use, &response->fields) || !scrub_text(use, &response->reason))
		return error_memory(err);
	if (response->status == 101)
		return (*filter = scrub_body(use, NULL, NULL, SCRUB_PASS_SHORT_START)) || error_memory(err);
	if (response->body == HTTP_BODY_NONE)
		return true;
	enum content_coding coding = content_coding_of(response);
	if (coding == CONTENT_CODING_OTHER)
		return error_invalid(
			err, "the reply cannot be checked for secrets: its Content-Encoding is %.*s",
			SLICE_ARGS(http_fields_get(&response->fields, SLICE("content-encoding"))));
	struct filter *source = NULL;
	if (coding != CONTENT_CODING_IDENTITY && !(source = content_coding_decoder_new(coding)))
		return error_memory(err);
	if (source || use->token_issuer)
		forget_representation(response);
	*filter = scrub_body(use, source, use->token_issuer, pace_of(response));
	return *filter || error_memory(err);
}

bool credential_use_is_withdrawn(const struct credential_use *use)
{
	return use->providers_used && (use->providers_used & keyring_withdrawn(use->keyring));
}

bool credential_use_rewrites_messages(const struct credential_use *use)
{
	return use->settings->websocket_credential_rewrite;
}

/* Escapes for JSON whatever begins as JSON does. */
static encoding_writer *escape_for_message(struct slice text)
{
	while (text.len && slice_has_byte(SLICE(" \t\r\n"), text.at[0]))
		text = slice_after(text, 1);
	return text.len && slice_has_byte(SLICE("{[\""), text.at[0]) ? encoding_add_json : encoding_add_plain;
}

bool credential_use_client_message(struct credential_use *use, struct slice text, struct buffer *out)
{
	uint64_t stale;
	struct keyring_values *values = keyring_hold(use->keyring, &stale);
	struct fill fill = { .use = use, .values = values, .cannot_wait = true };
	/* This message makes do with the values at hand, unless no newer ones can ever come. */
	stale &= use->providers_fitting;
	if (stale && !keyring_refresh(use->keyring, stale, NULL))
		fill.stale = stale;
	out->wipe = true;
	bool is_filled =
		fill_text(&fill, text, &(struct fill_place){ "message", .providers = FILL_ALL_PROVIDERS },
			  escape_for_message(text), out);
	keyring_release(use->keyring, values);
	return is_filled;
}

void credential_use_server_message(struct credential_use *use, struct slice message, struct buffer *out)
{
	if (!message.len || !buffer_add(out, message))
		return;
	uint64_t stale;
	struct keyring_values *values = keyring_hold(use->keyring, &stale);
	uint8_t *copy = out->memory + out->end - message.len;
	const struct keyring_values *older = values == use->values ? NULL : use->values;
	const struct scrubber *scrubbers[] = { guard_of(use, values), older ? guard_of(use, older) : NULL,
					       values->scrubber, older ? older->scrubber : NULL };
	for (size_t i = 0; i < COUNT_OF(scrubbers); i++)
		if (scrubbers[i])
			scrubber_overwrite(scrubbers[i], copy, message.len, false);
	keyring_release(use->keyring, values);
}

void credential_use_end(struct credential_use *use)
{
	if (!use->values)
		return;
	if (use->may_be_waiting)
		keyring_cancel(use->keyring, use);
	if (use->request_filter)
		use->request_filter->free(use->request_filter);
	use->request_filter = NULL;
	keyring_release(use->keyring, MOVE(use->values));
}
