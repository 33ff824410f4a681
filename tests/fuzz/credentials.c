/* Placeholders on the way out, and secrets on the way back. In an input, ^ stands for the placeholder. */
#include "tests/fuzz/fuzz.h"

#include "credstore/scrub.h"
#include "credstore/use.h"
#include "inspect/http1.h"
#include "inspect/target.h"
#include "policy/policy.h"

#define SECRET "made-up+key=0123"
#define HEAD " HTTP/1.1\r\nHost: a.test\r\n"

static struct keyring *keyring_of_one_secret(void)
{
	json_auto_t *order =
		json_pack("{s{} s[{ss s[{ss si}] s[{ss s[s] ss si ss}]}]}", "environment", "providers",
			  "name", "p", "bindings", "host", "a.test", "port", 443, "credentials", "field", "f",
			  "variables", "T", "prefix", "", "length", 16, "value", SECRET);
	return keyring_new(order, (uint8_t[KEYRING_KEY_SIZE]){ 0 }, -1, (struct keyring_grants){ 0 },
			   &fuzz_err);
}

static struct slice with_placeholders(struct keyring *keyring, struct slice in)
{
	json_auto_t *environment = keyring_environment(keyring);
	struct buffer *out = fuzz_buffer();
	struct slice piece;
	while (slice_cut(&in, '^', &piece)) {
		buffer_add(out, piece);
		buffer_add_string(out, json_string_value(json_object_get(environment, "T")));
	}
	buffer_add(out, piece);
	return fuzz_copy(buffer_slice(out));
}

/* Writes the request as it would be sent to that host. */
static bool fill(struct keyring *keyring, struct slice host, struct slice in, struct buffer *out)
{
	static const struct slice key = SLICE_INIT("key");
	static const struct policy_credentials settings = { .request_body_credential_rewrite = true,
							    .websocket_credential_rewrite = true,
							    .credential_query_params = { (void *)&key, 1 },
							    .credential_in_path = true };
	struct http_message request, again;
	struct target target;
	if (!fuzz_take_request(&in, &request) ||
	    !target_parse(request.target, &fuzz_arena, &target, &fuzz_err))
		return false;
	request.target = target.sent;
	request.authority = host;
	http_message_set_length(&request, in.len);
	AUTO(credential_use_end)
	struct credential_use use = { keyring,
				      &fuzz_arena,
				      &request,
				      host,
				      443,
				      .is_verified_tls = true,
				      .path = target.path,
				      .judged_target = target.normalised,
				      .settings = &settings,
				      .body = in,
				      .has_body = true };
	if (credential_use_request(&use) != CREDENTIAL_READY)
		return error_invalid(&fuzz_err, "%s", use.refusal.reason);
	http1_write_request(out, &request);
	struct slice head = buffer_slice(out);
	REQUIRE(fuzz_take_request(&head, &again) ? !head.len : fuzz_err.kind == ERROR_LIMIT);
	REQUIRE(request.length == use.body.len);
	if (use.request_filter)
		fuzz_filter(MOVE(use.request_filter), use.body, SIZE_MAX, out);
	else
		buffer_add(out, use.body);
	return !credential_use_rewrites_messages(&use) || !credential_use_client_message(&use, in, out) ||
	       !out->failed;
}

FUZZ_TARGET(placeholders, SEED("GET /bot^/a?key=^&b" HEAD "Authorization: Bearer ^\r\nX-Api-Key: ^\r\n\r\n"),
	    SEED("POST /" HEAD
		 "Content-Type: application/json\r\n\r\n{\"a\": \"^\", \"b\": \"openshell:resolve:env:T\"}"),
	    SEED("POST /" HEAD "Content-Type: application/x-www-form-urlencoded\r\n\r\na=^&b=%41"),
	    SEED("GET /" HEAD
		 "Authorization: Basic dTpvcGVuc2hlbGw6cmVzb2x2ZTplbnY6VA==\r\nCookie: a=^\r\n\r\n"),
	    SEED("GET /" HEAD "Authorization: AWS4-HMAC-SHA256 Credential=^/20260101/r/s3/aws4_request, "
		 "SignedHeaders=host, Signature=0\r\nX-Amz-Date: 20260101T000000Z\r\n\r\n"))
{
	AUTO(keyring_freep) struct keyring *keyring = keyring_of_one_secret();
	struct buffer *elsewhere = fuzz_buffer();
	REQUIRE(keyring);
	in = with_placeholders(keyring, in);
	fill(keyring, SLICE("b.test"), in, elsewhere);
	REQUIRE(!slice_find(buffer_slice(elsewhere), SLICE(SECRET), NULL) ||
		slice_find(in, SLICE("made"), NULL));
	return fill(keyring, SLICE("a.test"), in, fuzz_buffer());
}

static bool scrub(const void *scrubber, struct slice in, size_t piece_size, struct buffer *out)
{
	return fuzz_filter(scrubber_filter_new(scrubber, NULL, SCRUB_HOLD_ANY_START, &fuzz_arena), in,
			   piece_size, out);
}

/* Two secrets, each on a line, and then a reply. */
FUZZ_TARGET(scrubbing,
	    SEED("made/up+key=0123\nmade/up\n"
		 "made/up+key=0123"
		 " made%2Fup made\\/up+key\\u003d0123 dTptYWRlL3Vw made/u"),
	    SEED("aabaabaac\nbaacaab\naabaabaabaacaabaab"))
{
	struct scrubber *scrubber = scrubber_new(&fuzz_arena);
	struct slice secrets[2], out;
	for (size_t i = 0; i < COUNT_OF(secrets); i++) {
		slice_cut(&in, '\n', &secrets[i]);
		/* What overwrites a secret must not spell one. */
		if (slice_has_byte(secrets[i], '*') || secrets[i].len < SCRUB_MIN_SECRET)
			return false;
		REQUIRE(scrubber_add(scrubber, secrets[i], SLICE("********")));
	}
	REQUIRE(scrubber_finish(scrubber));
	REQUIRE(fuzz_split(scrub, scrubber, in, &out) && out.len == in.len);
	REQUIRE(scrubber_replace(scrubber, &in, &fuzz_arena));
	for (size_t i = 0; i < COUNT_OF(secrets); i++)
		REQUIRE(!slice_find(out, secrets[i], NULL) && !slice_find(in, secrets[i], NULL));
	return true;
}
