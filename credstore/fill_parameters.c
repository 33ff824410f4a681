/* Placeholders in the query and in bodies. */
#include "conf/json.h"
#include "credstore/fill.h"
#include "inspect/content_coding.h"
#include "inspect/json_tree.h"

#define MAX_REWRITTEN_BODY (256 * KIB)
#define MAX_FORM_WITH_CREDENTIAL (4 * MIB)

static struct slice usual_parameters[] = {
	SLICE_INIT("key"),   SLICE_INIT("api_key"),      SLICE_INIT("api-key"),       SLICE_INIT("apikey"),
	SLICE_INIT("token"), SLICE_INIT("access_token"), SLICE_INIT("private_token"),
};

/* A presigned URL brings its own key. Nothing can be filled in there without breaking its signature. */
static struct slice presigning_parameters[] = { SLICE_INIT("X-Amz-Credential"),
						SLICE_INIT("AWSAccessKeyId") };

/* Each tells a token endpoint whose token to issue (RFC 6749, 7521, 8628 and 8693). */
static struct slice identity_parameters[] = {
	SLICE_INIT("code"),
	SLICE_INIT("device_code"),
	SLICE_INIT("password"),
	SLICE_INIT("refresh_token"),
	SLICE_INIT("client_secret"),
	SLICE_INIT("assertion"),
	SLICE_INIT("client_assertion"),
	SLICE_INIT("subject_token"),
};

enum parameter_role {
	PARAMETER_TEXT,       /* a placeholder in it stays as it is */
	PARAMETER_FILLED,     /* a placeholder in it is filled in or refused */
	PARAMETER_CREDENTIAL, /* and it may hold nothing else */
};

/* Sets the place's providers. */
typedef enum parameter_role parameter_classifier(struct fill *fill, struct fill_place *place,
						 struct slice value);

static enum parameter_role classify_in_query(struct fill *fill, struct fill_place *place,
					     UNUSED struct slice value)
{
	bool is_for_all =
		fill_lists((struct conf_list){ usual_parameters, COUNT_OF(usual_parameters) }, place->name) ||
		fill_lists(fill->use->settings->credential_query_params, place->name);
	place->providers =
		is_for_all ? FILL_ALL_PROVIDERS
			   : fill_providers_listing(fill, offsetof(struct keyring_provider, query_params),
						    place->name);
	return place->providers ? PARAMETER_CREDENTIAL : PARAMETER_FILLED;
}

static bool declares(const struct fill *fill, const struct keyring_provider *provider, struct slice field)
{
	for (size_t i = 0; i < fill->values->count; i++)
		if (fill->values->entries[i].provider == provider &&
		    slice_equal(slice_of_string(fill->values->entries[i].field), field))
			return true;
	return false;
}

/* Notes which declared credential is being traded in, since the reply may hold its successor. */
static void note_refresh_token(struct fill *fill, struct slice value)
{
	struct placeholder_marker marker;
	const struct keyring_entry *entry = placeholder_find_marker(value, &marker)
						    ? keyring_values_at(fill->values, value, &marker)
						    : NULL;
	if (entry && entry->role == KEYRING_DECLARED && entry->provider == fill->use->token_issuer)
		fill->use->refresh_token = entry;
}

static enum parameter_role classify_in_body(struct fill *fill, struct fill_place *place, struct slice value)
{
	const struct keyring_provider *issuer = fill->use->token_issuer;
	place->providers =
		fill_providers_listing(fill, offsetof(struct keyring_provider, form_fields), place->name) &
		fill->use->providers_here;
	if (issuer && slice_equal(place->name, SLICE("refresh_token"))) {
		note_refresh_token(fill, value);
		place->providers |= issuer->bit;
	} else if (issuer && slice_equal(place->name, SLICE("client_secret")) &&
		   declares(fill, issuer, place->name)) {
		place->providers |= issuer->bit;
	}
	if (place->providers)
		return PARAMETER_CREDENTIAL;
	place->providers = FILL_ALL_PROVIDERS;
	return fill->use->settings->request_body_credential_rewrite ? PARAMETER_FILLED : PARAMETER_TEXT;
}

static bool is_whole_placeholder(const struct fill *fill, struct slice value,
				 struct placeholder_marker marker)
{
	return keyring_values_at(fill->values, value, &marker) && !marker.start && marker.end == value.len;
}

/* *filled stays empty if the decoded value is to stay as it is. */
static bool fill_parameter(struct fill *fill, struct fill_place *place, struct slice value,
			   parameter_classifier *classify, struct buffer *filled)
{
	struct placeholder_marker marker;
	enum parameter_role role = classify(fill, place, value);
	buffer_clear(filled);
	if (fill->use->token_issuer && (role == PARAMETER_TEXT || !placeholder_find_marker(value, &marker)))
		fill->proves_other_identity |=
			fill_lists((struct conf_list){ identity_parameters, COUNT_OF(identity_parameters) },
				   place->name);
	if (role == PARAMETER_TEXT || !value.len)
		return true;
	if (!placeholder_find_marker(value, &marker)) {
		if (!fill_lists((struct conf_list){ presigning_parameters, COUNT_OF(presigning_parameters) },
				place->name))
			return role != PARAMETER_CREDENTIAL || fill_meet_stranger(fill, place);
		place->providers = FILL_ALL_PROVIDERS;
		return fill_meet_stranger(fill, place);
	}
	return fill_text(fill, value, place, encoding_add_plain, filled) &&
	       (role != PARAMETER_CREDENTIAL || is_whole_placeholder(fill, value, marker) ||
		fill_meet_stranger(fill, place));
}

static struct slice decode(struct buffer *scratch, struct slice text)
{
	if (!slice_has_byte(text, '%') && !slice_has_byte(text, '+'))
		return text;
	buffer_truncate(scratch, 0);
	encoding_add_unform(scratch, text);
	return buffer_slice(scratch);
}

/* Only the values that change are encoded anew. */
static bool fill_pairs(struct fill *fill, struct slice *pairs, const char *kind,
		       parameter_classifier *classify)
{
	AUTO(buffer_free) struct buffer name = buffer_with_limit(FILL_MAX_TEXT);
	AUTO(buffer_free) struct buffer value = buffer_with_limit(FILL_MAX_TEXT);
	AUTO(buffer_free) struct buffer filled = buffer_for_secrets(FILL_MAX_TEXT);
	AUTO(buffer_free) struct buffer out = buffer_for_secrets(FILL_MAX_TEXT);
	size_t copied = 0;
	for (struct slice rest = *pairs; rest.len;) {
		struct slice raw_name, raw_value;
		slice_cut(&rest, '&', &raw_value);
		slice_cut(&raw_value, '=', &raw_name);
		struct fill_place place = { kind, decode(&name, raw_name), .providers = 0 };
		struct placeholder_marker marker;
		if (classify == classify_in_query && placeholder_find_marker(place.name, &marker))
			return fill_resolve(fill, place.name, &marker,
					    &(struct fill_place){ .kind = "query" });
		if (!fill_parameter(fill, &place, decode(&value, raw_value), classify, &filled))
			return false;
		if (!buffer_len(&filled))
			continue;
		size_t value_at = (size_t)(raw_value.at - pairs->at);
		buffer_add(&out, slice_after(slice_first(*pairs, value_at), copied));
		encoding_add_percent(&out, buffer_slice(&filled));
		copied = value_at + raw_value.len;
	}
	if (name.failed || value.failed)
		return fill_out_of_memory(fill);
	if (!copied)
		return true;
	buffer_add(&out, slice_after(*pairs, copied));
	return fill_keep(fill, &out, pairs);
}

bool fill_query(struct fill *fill, struct slice *query)
{
	return fill_pairs(fill, query, "query parameter", classify_in_query);
}

/* Token endpoints also take their parameters as a JSON object. */
static bool fill_members(struct fill *fill)
{
	AUTO(secret_json_freep) json_t *object = json_tree(fill->body);
	AUTO(buffer_free) struct buffer filled = buffer_for_secrets(FILL_MAX_TEXT);
	const char *name;
	json_t *value;
	if (!json_is_object(object))
		return fill_refuse(fill, 400, "credential_body_unreadable",
				   "the body of a request to a token endpoint is not a JSON object");
	json_object_foreach (object, name, value) {
		struct fill_place place = { "member", slice_of_string(name), .providers = 0 };
		if (!fill_parameter(fill, &place, json_slice(value), classify_in_body, &filled))
			return false;
		struct slice text = buffer_slice(&filled);
		if (text.len && json_string_setn(value, (const char *)text.at, text.len) != 0)
			return fill_out_of_memory(fill);
	}
	buffer_clear(&filled);
	json_write(&filled, object);
	return fill_keep(fill, &filled, &fill->body);
}

/* In a body of a type that cannot be filled, `providers` is none: a placeholder is refused. */
static bool fill_whole_body(struct fill *fill, uint64_t providers, encoding_writer *escape)
{
	AUTO(buffer_free) struct buffer filled = buffer_for_secrets(FILL_MAX_TEXT);
	struct placeholder_marker marker;
	struct fill_place place = { providers ? "body" : "body of type", .providers = providers };
	if (!providers)
		place.name = http_media_type(&fill->request);
	return !placeholder_find_marker(fill->body, &marker) ||
	       (fill_text(fill, fill->body, &place, escape, &filled) &&
		fill_keep(fill, &filled, &fill->body));
}

static bool takes_form_fields(const struct fill *fill)
{
	size_t count;
	const struct keyring_provider *providers = keyring_providers(fill->use->keyring, &count);
	for (size_t i = 0; i < count; i++)
		if (providers[i].form_fields.count && (fill->use->providers_here & providers[i].bit))
			return true;
	return fill->use->token_issuer;
}

bool fill_body(struct fill *fill)
{
	const struct http_message *request = &fill->request;
	bool rewrites = fill->use->settings->request_body_credential_rewrite;
	if (request->body == HTTP_BODY_NONE || (!rewrites && !takes_form_fields(fill)))
		return true;
	struct slice type = content_coding_of(request) == CONTENT_CODING_IDENTITY ? http_media_type(request)
										  : SLICE_EMPTY;
	bool is_json =
		slice_equal_nocase(type, SLICE("application/json")) || slice_ends_with(type, SLICE("+json"));
	if (slice_equal_nocase(type, SLICE("application/x-www-form-urlencoded")))
		return fill_need_body(fill, rewrites ? MAX_REWRITTEN_BODY : MAX_FORM_WITH_CREDENTIAL) &&
		       fill_pairs(fill, &fill->body, "form field", classify_in_body);
	if (is_json && fill->use->token_issuer)
		return fill_need_body(fill, MAX_REWRITTEN_BODY) && fill_members(fill);
	fill->proves_other_identity = true;
	if (!rewrites)
		return true;
	if (is_json || slice_starts_with_nocase(type, SLICE("text/")))
		return fill_need_body(fill, MAX_REWRITTEN_BODY) &&
		       fill_whole_body(fill, FILL_ALL_PROVIDERS,
				       is_json ? encoding_add_json : encoding_add_plain);
	/* Large uploads of other types stream through unread. */
	return request->body == HTTP_BODY_UNSIZED || request->length > MAX_REWRITTEN_BODY ||
	       (fill_need_body(fill, MAX_REWRITTEN_BODY) && fill_whole_body(fill, 0, encoding_add_plain));
}
