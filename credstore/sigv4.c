#include "credstore/sigv4.h"

#include "credstore/encoding.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdio.h>

#define MAX_CANONICAL_REQUEST MIB
#define MAX_CHUNK (16 * MIB)
#define MAX_CHUNK_LINE ((size_t)128)
#define CHUNK_SIGNATURE SLICE("chunk-signature=")

static void write_hex(const uint8_t digest[SIGV4_DIGEST_SIZE], char hex[SIGV4_HEX_SIZE])
{
	for (size_t i = 0; i < SIGV4_DIGEST_SIZE; i++)
		snprintf(hex + 2 * i, 3, "%02x", digest[i]);
}

bool sigv4_hash(struct slice bytes, char hex[SIGV4_HEX_SIZE])
{
	uint8_t digest[SIGV4_DIGEST_SIZE];
	if (!EVP_Digest(bytes.at, bytes.len, digest, NULL, EVP_sha256(), NULL))
		return false;
	write_hex(digest, hex);
	return true;
}

static bool hmac(struct slice key, struct slice text, uint8_t digest[SIGV4_DIGEST_SIZE])
{
	return EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, key.at, key.len, text.at, text.len, digest,
			 SIGV4_DIGEST_SIZE, NULL);
}

static bool derive_key(struct sigv4_signer *signer)
{
	AUTO(buffer_free) struct buffer key = buffer_for_secrets(MIB);
	buffer_add(&key, SLICE("AWS4"));
	buffer_add(&key, signer->secret_access_key);
	struct slice part;
	for (struct slice scope = slice_of_string(signer->scope); scope.len;) {
		slice_cut(&scope, '/', &part);
		if (key.failed || !hmac(buffer_slice(&key), part, signer->key))
			return false;
		buffer_clear(&key);
		buffer_add(&key, slice_of(signer->key, sizeof signer->key));
	}
	return true;
}

/* Signs ALGORITHM, the time, the scope, `lines` and the hash of `content`. */
static bool sign(struct sigv4_signer *signer, const char *algorithm, const char *lines, struct slice content)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(MAX_CANONICAL_REQUEST);
	char hash[SIGV4_HEX_SIZE];
	uint8_t digest[SIGV4_DIGEST_SIZE];
	if (!sigv4_hash(content, hash) ||
	    !buffer_printf(&text, "%s\n%s\n%s\n%s%s", algorithm, signer->timestamp, signer->scope, lines,
			   hash) ||
	    !hmac(slice_of(signer->key, sizeof signer->key), buffer_slice(&text), digest))
		return false;
	write_hex(digest, signer->signature);
	return true;
}

static void add_normalized_path(struct buffer *out, struct slice path)
{
	struct slice segment = SLICE_EMPTY;
	for (bool more = true; more;) {
		more = slice_cut(&path, '/', &segment);
		if (slice_equal(segment, SLICE(".."))) {
			struct slice kept = buffer_slice(out);
			const uint8_t *slash = memrchr(kept.at, '/', kept.len);
			buffer_truncate(out, slash ? (size_t)(slash - kept.at) : 0);
		} else if (segment.len && !slice_equal(segment, SLICE("."))) {
			buffer_add_byte(out, '/');
			buffer_add(out, segment);
		}
	}
	if (!segment.len || !buffer_len(out))
		buffer_add_byte(out, '/');
}

static void add_canonical_path(struct buffer *out, struct slice path, const struct sigv4_signer *signer)
{
	AUTO(buffer_free) struct buffer normalized = buffer_with_limit(MAX_CANONICAL_REQUEST);
	AUTO(buffer_free) struct buffer decoded = buffer_with_limit(MAX_CANONICAL_REQUEST);
	if (!signer->keeps_segments) {
		add_normalized_path(&normalized, path);
		path = buffer_slice(&normalized);
	}
	if (signer->encodes_once) {
		encoding_add_unpercent(&decoded, path);
		path = buffer_slice(&decoded);
	}
	encoding_add_percent_sparing(out, path, SLICE("/"));
	out->failed |= normalized.failed || decoded.failed;
}

static int compare_slices(struct slice a, struct slice b)
{
	int order = memcmp(a.at, b.at, size_min(a.len, b.len));
	return order ? order : (a.len > b.len) - (a.len < b.len);
}

static int compare_parameters(const void *first, const void *second)
{
	const struct http_field *a = first, *b = second;
	int order = compare_slices(a->name, b->name);
	return order ? order : compare_slices(a->value, b->value);
}

static bool encode_anew(struct slice *text, struct arena *arena)
{
	AUTO(buffer_free) struct buffer decoded = buffer_with_limit(MAX_CANONICAL_REQUEST);
	AUTO(buffer_free) struct buffer encoded = buffer_with_limit(MAX_CANONICAL_REQUEST);
	encoding_add_unform(&decoded, *text);
	encoding_add_percent(&encoded, buffer_slice(&decoded));
	return !decoded.failed && !encoded.failed && arena_copy(arena, buffer_slice(&encoded), text);
}

static bool add_canonical_query(struct buffer *out, struct slice query, struct arena *arena)
{
	struct http_fields parameters = { 0 };
	while (query.len) {
		struct slice name, value;
		slice_cut(&query, '&', &value);
		if (!value.len)
			continue;
		slice_cut(&value, '=', &name);
		if (!encode_anew(&name, arena) || !encode_anew(&value, arena) ||
		    !http_fields_add(&parameters, arena, name, value))
			return false;
	}
	if (parameters.count)
		qsort(parameters.items, parameters.count, sizeof *parameters.items, compare_parameters);
	for (size_t i = 0; i < parameters.count; i++)
		buffer_printf(out, "%s%.*s=%.*s", i ? "&" : "", SLICE_ARGS(parameters.items[i].name),
			      SLICE_ARGS(parameters.items[i].value));
	return true;
}

/* Others on the way may change these. */
static bool is_left_unsigned(struct slice name)
{
	return slice_equal(name, SLICE("accept-encoding")) || slice_equal(name, SLICE("user-agent")) ||
	       slice_equal(name, SLICE("x-amzn-trace-id")) || slice_starts_with(name, SLICE("amz-sdk-"));
}

struct signed_field {
	struct http_field field; /* the name in lower case */
	size_t position;         /* repeats keep their order */
};

static int compare_signed_fields(const void *first, const void *second)
{
	const struct signed_field *a = first, *b = second;
	int order = compare_slices(a->field.name, b->field.name);
	return order ? order : (a->position > b->position) - (a->position < b->position);
}

static struct signed_field *sort_fields(const struct http_message *request, size_t *count,
					struct arena *arena)
{
	struct signed_field *fields = arena_array(arena, request->fields.count + 2, sizeof *fields);
	const char *length = arena_printf(arena, "%ju", (uintmax_t)request->length);
	if (!fields || !length)
		return NULL;
	size_t n = 0;
	fields[n++].field = (struct http_field){ SLICE("host"), request->authority };
	if (request->body == HTTP_BODY_SIZED)
		fields[n++].field = (struct http_field){ SLICE("content-length"), slice_of_string(length) };
	for (size_t i = 0; i < request->fields.count; i++) {
		struct http_field field = request->fields.items[i];
		char *name = arena_string(arena, field.name);
		if (!name)
			return NULL;
		for (size_t j = 0; j < field.name.len; j++)
			name[j] = (char)ascii_lower(field.name.at[j]);
		field.name.at = (const uint8_t *)name;
		if (!is_left_unsigned(field.name))
			fields[n++] = (struct signed_field){ field, i };
	}
	qsort(fields, n, sizeof *fields, compare_signed_fields);
	*count = n;
	return fields;
}

static void add_collapsed(struct buffer *out, struct slice value)
{
	value = slice_trim(value);
	for (size_t i = 0; i < value.len; i++)
		if (!isblank(value.at[i]))
			buffer_add_byte(out, value.at[i]);
		else if (!isblank(value.at[i - 1]))
			buffer_add_byte(out, ' ');
}

static bool add_canonical_fields(struct buffer *out, struct buffer *names, const struct http_message *request,
				 struct arena *arena)
{
	size_t count;
	const struct signed_field *fields = sort_fields(request, &count, arena);
	if (!fields)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct slice name = fields[i].field.name;
		if (i && slice_equal(name, fields[i - 1].field.name)) {
			buffer_add_byte(out, ',');
		} else {
			buffer_printf(out, "\n%.*s:", SLICE_ARGS(name));
			buffer_printf(names, "%s%.*s", i ? ";" : "", SLICE_ARGS(name));
		}
		add_collapsed(out, fields[i].field.value);
	}
	return !names->failed;
}

static bool set_time(struct sigv4_signer *signer, struct http_message *request, struct arena *arena)
{
	struct tm utc;
	struct slice timestamp;
	if (!gmtime_r(&signer->time, &utc) ||
	    !strftime(signer->timestamp, sizeof signer->timestamp, "%Y%m%dT%H%M%SZ", &utc))
		return false;
	signer->scope = arena_printf(arena, "%.8s/%.*s/%.*s/aws4_request", signer->timestamp,
				     SLICE_ARGS(signer->region), SLICE_ARGS(signer->service));
	return signer->scope && arena_copy(arena, slice_of_string(signer->timestamp), &timestamp) &&
	       http_fields_add(&request->fields, arena, SLICE("X-Amz-Date"), timestamp);
}

bool sigv4_sign(struct sigv4_signer *signer, struct http_message *request, struct slice payload,
		struct arena *arena)
{
	AUTO(buffer_free) struct buffer canonical = buffer_for_secrets(MAX_CANONICAL_REQUEST);
	AUTO(buffer_free) struct buffer names = buffer_with_limit(MAX_CANONICAL_REQUEST);
	struct slice query = request->target, path;
	slice_cut(&query, '?', &path);
	buffer_printf(&canonical, "%.*s\n", SLICE_ARGS(request->method));
	add_canonical_path(&canonical, path, signer);
	buffer_add_byte(&canonical, '\n');
	if (!set_time(signer, request, arena) || !add_canonical_query(&canonical, query, arena) ||
	    !add_canonical_fields(&canonical, &names, request, arena) ||
	    !buffer_printf(&canonical, "\n\n%.*s\n%.*s", SLICE_ARGS(buffer_slice(&names)),
			   SLICE_ARGS(payload)) ||
	    !derive_key(signer) || !sign(signer, "AWS4-HMAC-SHA256", "", buffer_slice(&canonical)))
		return false;
	const char *authorization =
		arena_printf(arena, "AWS4-HMAC-SHA256 Credential=%.*s/%s, SignedHeaders=%.*s, Signature=%s",
			     SLICE_ARGS(signer->access_key_id), signer->scope,
			     SLICE_ARGS(buffer_slice(&names)), signer->signature);
	return authorization && http_fields_add(&request->fields, arena, SLICE("Authorization"),
						slice_of_string(authorization));
}

static bool looks_like_region(struct slice label)
{
	for (size_t i = 1; i < label.len; i++)
		if (label.at[i - 1] == '-' && isdigit(label.at[i]))
			return true;
	return false;
}

struct slice sigv4_region_of_host(struct slice host)
{
	struct slice label, previous = SLICE_EMPTY;
	while (slice_cut(&host, '.', &label)) {
		if (!slice_equal(label, SLICE("dualstack")))
			previous = label;
		if (slice_equal(host, SLICE("amazonaws.com")) ||
		    slice_equal(host, SLICE("amazonaws.com.cn"))) {
			slice_skip(&previous, SLICE("s3-"));
			return looks_like_region(previous) ? previous : SLICE_EMPTY;
		}
	}
	return SLICE_EMPTY;
}

/* A chunk is SIZE;chunk-signature=SIGNATURE CRLF DATA CRLF, and its signature covers its data. */
struct chunk_filter {
	struct filter filter;
	struct sigv4_signer *signer;
	struct buffer chunk;
	size_t line_len, chunk_len; /* 0 until the first line is whole */
};

static bool read_chunk_line(struct chunk_filter *self, struct error *err)
{
	struct slice rest = buffer_slice(&self->chunk), digits;
	size_t size = 0;
	bool is_valid = slice_cut(&rest, ';', &digits) && digits.len && slice_skip(&rest, CHUNK_SIGNATURE) &&
			rest.len == SIGV4_HEX_SIZE + 1 && slice_ends_with(rest, SLICE("\r\n"));
	for (size_t i = 0; is_valid && i < digits.len && size <= MAX_CHUNK; i++) {
		is_valid = isxdigit(digits.at[i]);
		size = size * 16 + (size_t)ascii_hex_value(digits.at[i]);
	}
	if (!is_valid)
		return error_invalid(err, "the body is not in signed aws-chunked form");
	if (size > MAX_CHUNK)
		return error_limit(err, "a signed chunk is larger than %zu bytes", MAX_CHUNK);
	self->line_len = buffer_len(&self->chunk);
	self->chunk_len = self->line_len + size + 2;
	return true;
}

static bool write_chunk(struct chunk_filter *self, struct buffer *out)
{
	struct slice chunk = buffer_slice(&self->chunk), rest = slice_after(chunk, self->line_len);
	char empty_hash[SIGV4_HEX_SIZE], lines[2 * SIGV4_HEX_SIZE + 1];
	if (!sigv4_hash(SLICE_EMPTY, empty_hash))
		return false;
	snprintf(lines, sizeof lines, "%s\n%s\n", self->signer->signature, empty_hash);
	if (!sign(self->signer, "AWS4-HMAC-SHA256-PAYLOAD", lines, slice_first(rest, rest.len - 2)))
		return false;
	buffer_add(out, slice_first(chunk, self->line_len - SIGV4_HEX_SIZE - 1));
	buffer_printf(out, "%s\r\n", self->signer->signature);
	buffer_add(out, rest);
	buffer_clear(&self->chunk);
	self->line_len = self->chunk_len = 0;
	return !out->failed;
}

static bool chunk_step(struct filter *filter, struct slice *in, bool last, struct buffer *out,
		       struct error *err)
{
	struct chunk_filter *self = CONTAINER_OF(filter, struct chunk_filter, filter);
	while (in->len) {
		struct slice piece =
			slice_first(*in, self->chunk_len ? self->chunk_len - buffer_len(&self->chunk) : 1);
		*in = slice_after(*in, piece.len);
		if (!buffer_add(&self->chunk, piece))
			return error_memory(err);
		if (buffer_len(&self->chunk) == self->chunk_len) {
			if (!write_chunk(self, out))
				return error_memory(err);
			return true;
		}
		bool line_ends = piece.at[0] == '\n' || buffer_len(&self->chunk) == MAX_CHUNK_LINE;
		if (!self->chunk_len && line_ends && !read_chunk_line(self, err))
			return false;
	}
	return !last || !buffer_len(&self->chunk) ||
	       error_invalid(err, "the body ends inside a signed chunk");
}

static void chunk_free(struct filter *filter)
{
	buffer_free(&CONTAINER_OF(filter, struct chunk_filter, filter)->chunk);
}

struct filter *sigv4_chunk_filter_new(struct sigv4_signer *signer, struct arena *arena)
{
	struct chunk_filter *self = arena_alloc(arena, sizeof *self);
	if (!self)
		return NULL;
	*self = (struct chunk_filter){ .filter = { .step = chunk_step, .free = chunk_free },
				       .signer = signer,
				       .chunk = buffer_with_limit(MAX_CHUNK + MAX_CHUNK_LINE + 2) };
	return &self->filter;
}
