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
		if (use->settings->provider.len &&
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
		reads_path |= match == BINDING_THIS_PATH;
	}
	return reads_path;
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

bool credential_use_trailers(struct credential_use *use, struct http_fields *trailers)
{
	const struct scrubber *scrubber = use->values->scrubber;
	for (struct http_field *field = trailers->items; field && field < trailers->items + trailers->count;
	     field++)
		if (!scrubber_replace(scrubber, &field->value, use->arena) ||
		    !scrubber_replace(scrubber, &field->name, use->arena))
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

bool credential_use_response(struct credential_use *use, struct http_message *response,
			     struct filter **filter, struct error *err)
{
	const struct scrubber *scrubber = use->values->scrubber;
	*filter = NULL;
	if (!credential_use_trailers(use, &response->fields) ||
	    !scrubber_replace(scrubber, &response->reason, use->arena))
		return error_memory(err);
	if (response->status == 101)
		return (*filter = scrubber_filter_new(scrubber, NULL, SCRUB_PASS_SHORT_START, use->arena)) ||
		       error_memory(err);
	if (response->body == HTTP_BODY_NONE)
		return true;
	enum content_coding coding = content_coding_of(response);
	if (coding == CONTENT_CODING_OTHER)
		return error_invalid(
			err, "the reply cannot be checked for secrets: its Content-Encoding is %.*s",
			SLICE_ARGS(http_fields_get(&response->fields, SLICE("content-encoding"))));
	struct filter *source = NULL;
	if ((coding != CONTENT_CODING_IDENTITY && !(source = content_coding_decoder_new(coding))) ||
	    (use->token_issuer && !(source = capture_filter_new(use, source))))
		return error_memory(err);
	if (source)
		forget_representation(response);
	*filter = scrubber_filter_new(scrubber, source, pace_of(response), use->arena);
	return *filter || error_memory(err);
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
	scrubber_overwrite(values->scrubber, copy, message.len, false);
	if (values != use->values)
		scrubber_overwrite(use->values->scrubber, copy, message.len, false);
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
