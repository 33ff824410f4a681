/* A client signs with placeholders. The proxy drops that signature and signs again with the real keys. */
#include "credstore/fill.h"
#include "credstore/sigv4.h"

#define AUTHORIZATION SLICE("Authorization")
#define CONTENT_HASH SLICE("X-Amz-Content-Sha256")
#define SESSION_TOKEN SLICE("X-Amz-Security-Token")
#define UNSIGNED_PAYLOAD SLICE("UNSIGNED-PAYLOAD")
#define SIGNED_CHUNKS SLICE("STREAMING-AWS4-HMAC-SHA256-PAYLOAD")

/* A body is held only when the client did not state its hash. The second is more than any service but S3
 * takes, and S3 does without the hash. */
#define MAX_HELD_FOR_S3 (10 * MIB)
#define MAX_HELD (128 * MIB)

static const struct fill_place signature_place = { "signature", .providers = FILL_ALL_PROVIDERS,
						   .only_signs = true };

/* KEY/DATE/REGION/SERVICE/aws4_request, or empty. */
static struct slice client_credential(const struct http_message *request)
{
	struct slice rest = http_fields_get(&request->fields, AUTHORIZATION), credential;
	if (!slice_skip(&rest, SLICE("AWS4-HMAC-SHA256 Credential=")))
		return SLICE_EMPTY;
	slice_cut(&rest, ',', &credential);
	return credential;
}

bool fill_is_signed_for_aws(const struct fill *fill)
{
	struct placeholder_marker marker;
	return fill->use->settings->credential_signing != POLICY_UNSIGNED ||
	       placeholder_find_marker(client_credential(&fill->request), &marker);
}

static bool find_key(struct fill *fill, const char *variable, bool is_required, struct slice *secret)
{
	const struct keyring_entry *entry =
		keyring_values_of_variable(fill->values, slice_of_string(variable));
	if (!entry)
		return !is_required ||
		       fill_refuse(fill, 500, "credential_unavailable",
				   "signing needs the credential %s, which this sandbox was not given",
				   variable);
	*secret = entry->secret;
	return fill_admit(fill, entry, &signature_place);
}

/* The endpoint's word comes first, then the host's, then the client's. */
static bool choose_scope(struct fill *fill, struct sigv4_signer *signer)
{
	const struct policy_credentials *settings = fill->use->settings;
	struct slice scope = client_credential(&fill->request), key, date, region, service;
	struct placeholder_marker marker;
	slice_cut(&scope, '/', &key);
	slice_cut(&scope, '/', &date);
	slice_cut(&scope, '/', &region);
	slice_cut(&scope, '/', &service);
	if (placeholder_find_marker(key, &marker) && !fill_resolve(fill, key, &marker, &signature_place))
		return false;
	signer->service = settings->signing_service.len ? settings->signing_service : service;
	signer->region = settings->signing_region.len ? settings->signing_region
						      : sigv4_region_of_host(fill->use->host);
	if (!signer->region.len)
		signer->region = region;
	signer->keeps_segments = signer->encodes_once =
		slice_starts_with(signer->service, SLICE("s3")) &&
		(signer->service.len == 2 || signer->service.at[2] == '-' ||
		 slice_equal(signer->service, SLICE("s3express")));
	return (http_is_token(signer->region) && http_is_token(signer->service)) ||
	       fill_refuse(fill, 500, "credential_unavailable",
			   "cannot sign for %.*s: set signing_region and signing_service on the endpoint",
			   SLICE_ARGS(fill->use->host));
}

static bool may_stay_unsigned(const struct fill *fill, const struct sigv4_signer *signer,
			      struct slice claimed)
{
	enum policy_signing mode = fill->use->settings->credential_signing;
	bool is_s3 = signer->encodes_once, is_unsized = fill->request.body == HTTP_BODY_UNSIZED;
	if (mode == POLICY_SIGV4_BODY)
		return is_s3 && fill->request.length > MAX_HELD;
	return slice_equal(claimed, UNSIGNED_PAYLOAD) || (is_unsized && (is_s3 || mode == POLICY_SIGV4)) ||
	       (is_s3 && fill->request.length > MAX_HELD_FOR_S3);
}

/* *payload is the client's claim at first. A false hash only spoils the signature, so the server checks it.
 */
static bool choose_payload(struct fill *fill, const struct sigv4_signer *signer, struct slice *payload)
{
	if (slice_starts_with(*payload, SLICE("STREAMING-")))
		return slice_equal(*payload, SLICE("STREAMING-UNSIGNED-PAYLOAD-TRAILER")) ||
		       slice_equal(*payload, SIGNED_CHUNKS) ||
		       fill_refuse(fill, 400, "credential_signing_unsupported",
				   "cannot sign a body sent as %.*s", SLICE_ARGS(*payload));
	bool wants_hash = fill->use->settings->credential_signing != POLICY_SIGV4_NO_BODY;
	if (wants_hash && payload->len == SIGV4_HEX_SIZE - 1 && !fill->use->has_body)
		return true;
	if (!wants_hash || may_stay_unsigned(fill, signer, *payload)) {
		*payload = UNSIGNED_PAYLOAD;
		return true;
	}
	char hash[SIGV4_HEX_SIZE];
	return fill_need_body(fill, MAX_HELD) &&
	       ((sigv4_hash(fill->body, hash) &&
		 arena_copy(fill->use->arena, slice_of_string(hash), payload)) ||
		fill_out_of_memory(fill));
}

bool fill_and_sign_for_aws(struct fill *fill, bool (*fill_rest)(struct fill *))
{
	struct arena *arena = fill->use->arena;
	struct http_fields *fields = &fill->request.fields;
	struct slice payload = http_fields_get(fields, CONTENT_HASH), token = SLICE_EMPTY;
	struct sigv4_signer *signer = arena_array(arena, 1, sizeof *signer);
	if (!signer)
		return fill_out_of_memory(fill);
	signer->time = time(NULL);
	if (!find_key(fill, "AWS_ACCESS_KEY_ID", true, &signer->access_key_id) ||
	    !find_key(fill, "AWS_SECRET_ACCESS_KEY", true, &signer->secret_access_key) ||
	    !find_key(fill, "AWS_SESSION_TOKEN", false, &token) || !choose_scope(fill, signer))
		return false;
	if (!http_is_token(signer->access_key_id) || slice_has_byte(token, '\r') ||
	    slice_has_byte(token, '\n'))
		return fill_refuse(
			fill, 500, "credential_unavailable",
			"AWS_ACCESS_KEY_ID or AWS_SESSION_TOKEN has characters that cannot go in a header");
	http_fields_remove(fields, AUTHORIZATION);
	http_fields_remove(fields, SLICE("X-Amz-Date"));
	http_fields_remove(fields, SESSION_TOKEN);
	http_fields_remove(fields, CONTENT_HASH);
	if (!fill_rest(fill) || !choose_payload(fill, signer, &payload))
		return false;
	if (!http_fields_add(fields, arena, CONTENT_HASH, payload) ||
	    (token.len && !http_fields_add(fields, arena, SESSION_TOKEN, token)) ||
	    !sigv4_sign(signer, &fill->request, payload, arena))
		return fill_out_of_memory(fill);
	return !slice_equal(payload, SIGNED_CHUNKS) ||
	       (fill->use->request_filter = sigv4_chunk_filter_new(signer, arena)) ||
	       fill_out_of_memory(fill);
}
