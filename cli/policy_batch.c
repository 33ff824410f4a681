/* `postern policy check --batch`: one line of JSON out for each line in. */
#include "cli/policy.h"

#include "common/file.h"
#include "common/text.h"
#include "conf/json.h"

#include <errno.h>

#define MAX_LINE (64 * MIB)
#define READ_SIZE (256 * KIB)

struct batch {
	struct policy_bundle *bundle; /* NULL until a valid policy is read, and after an invalid one */
	struct buffer in, out;
	size_t scanned;   /* bytes of `in` that are known to hold no newline */
	bool is_overlong; /* the start of the current line has been dropped */
};

static bool load(struct batch *batch, const json_t *text, struct error *err)
{
	AUTO(policy_bundle_freep) struct policy_bundle *bundle = policy_bundle_new();
	policy_bundle_free(MOVE(batch->bundle));
	if (!bundle)
		return error_memory(err);
	if (!policy_bundle_add_text(bundle, "policy", json_slice(text), err) ||
	    !policy_bundle_finish(bundle, false, err))
		return false;
	batch->bundle = MOVE(bundle);
	return true;
}

static void answer_policy(struct batch *batch, const json_t *text)
{
	struct error err;
	if (load(batch, text, &err)) {
		struct policy_strings warnings = policy_bundle_warnings(batch->bundle);
		buffer_add_string(&batch->out, "{\"valid\": true");
		for (size_t i = 0; i < warnings.count; i++) {
			buffer_add_string(&batch->out, i ? ", " : ", \"warnings\": [");
			text_add_json(&batch->out, slice_of_string(warnings.items[i]));
		}
		buffer_add_string(&batch->out, warnings.count ? "]" : "");
	} else {
		buffer_add_string(&batch->out, "{\"valid\": false, \"error\": ");
		text_add_json(&batch->out, slice_of_string(err.cause));
	}
	buffer_add_string(&batch->out, "}\n");
}

/* A member that may be absent or null, and otherwise has this type. */
static bool is_optional(const json_t *object, const char *key, json_type type, struct error *err)
{
	const json_t *value = json_object_get(object, key);
	return !value || json_is_null(value) || json_typeof(value) == type ||
	       error_invalid(err, "`%s` has the wrong type", key);
}

/* A path, or an object like the line itself. */
static struct program_image image_of(const json_t *value)
{
	struct slice sha256 = json_member(value, "sha256");
	struct program_image image = {
		json_slice(json_is_object(value) ? json_object_get(value, "binary") : value),
		.trust = json_is_true(json_object_get(value, "tainted")) ? IMAGE_TAINTED : IMAGE_TRUSTED,
	};
	image.hashed = sha256.len == 2 * sizeof image.sha256 && slice_from_hex(sha256, image.sha256);
	return image;
}

static bool read_program(const json_t *line, struct arena *arena, struct program *program, struct error *err)
{
	const json_t *ancestors = json_object_get(line, "ancestors");
	size_t count = 1 + json_array_size(ancestors);
	struct program_image *images = arena_array(arena, count, sizeof *images);
	if (!images)
		return error_memory(err);
	for (size_t i = 0; i < count; i++)
		images[i] = image_of(i ? json_array_get(ancestors, i - 1) : line);
	*program = (struct program){ images->path.len ? PROGRAM_KNOWN : PROGRAM_ANONYMOUS, .images = images,
				     .image_count = count };
	return is_optional(line, "binary", JSON_STRING, err) &&
	       is_optional(line, "ancestors", JSON_ARRAY, err);
}

static bool read_addresses(const json_t *line, struct arena *arena, struct trial *trial, struct error *err)
{
	const json_t *addresses = json_object_get(line, "addresses");
	struct slice *texts = arena_array(arena, json_array_size(addresses), sizeof *texts);
	if (!texts)
		return error_memory(err);
	trial->has_addresses = json_is_array(addresses);
	for (trial->addresses = texts; trial->address_count < json_array_size(addresses);
	     trial->address_count++)
		texts[trial->address_count] = json_slice(json_array_get(addresses, trial->address_count));
	return is_optional(line, "addresses", JSON_ARRAY, err);
}

/* A list of values is a repeated header. */
static bool read_header(const char *name, const json_t *value, struct arena *arena, struct trial *trial,
			struct error *err)
{
	if (json_is_string(value))
		return http_fields_add(&trial->headers, arena, slice_of_string(name), json_slice(value)) ||
		       error_limit(err, "there are too many headers");
	for (size_t i = 0; i < json_array_size(value); i++)
		if (!read_header(name, json_array_get(value, i), arena, trial, err))
			return false;
	return json_is_array(value) || error_invalid(err, "a header's value is not a string");
}

static bool read_request(const json_t *line, struct arena *arena, struct trial *trial, struct error *err)
{
	const json_t *request = json_object_get(line, "request"), *message = json_object_get(line, "message");
	json_t *headers = json_object_get(request, "headers"), *value;
	const char *name;
	trial->has_message = json_is_string(message);
	trial->has_bytes = json_is_true(json_object_get(line, "bytes"));
	trial->has_request = json_is_object(request) || trial->has_message;
	trial->method = json_member(request, "method");
	trial->target = json_member(request, "target");
	trial->body = json_member(request, "body");
	trial->message = json_slice(message);
	json_object_foreach (headers, name, value)
		if (!read_header(name, value, arena, trial, err))
			return false;
	return is_optional(line, "request", JSON_OBJECT, err) &&
	       is_optional(line, "message", JSON_STRING, err) &&
	       is_optional(request, "headers", JSON_OBJECT, err) &&
	       is_optional(request, "body", JSON_STRING, err);
}

static bool read_trial(const json_t *line, struct arena *arena, struct trial *trial, struct error *err)
{
	json_int_t port = json_integer_value(json_object_get(line, "port"));
	trial->host = json_member(line, "host");
	trial->port = (uint16_t)port;
	if (!trial->host.len || port < 1 || port > UINT16_MAX)
		return error_invalid(err, "a line needs `policy`, or a `host` and a `port` from 1 to 65535");
	return read_program(line, arena, &trial->program, err) && read_addresses(line, arena, trial, err) &&
	       read_request(line, arena, trial, err);
}

static bool answer(struct batch *batch, struct slice text, struct error *err)
{
	json_error_t problem;
	if (batch->is_overlong)
		return error_limit(err, "the line is longer than %zu MiB", MAX_LINE / MIB);
	slice_skip(&text, SLICE("\xef\xbb\xbf"));
	json_auto_t *line = json_loadb((const char *)text.at, text.len, JSON_ALLOW_NUL, &problem);
	if (!line)
		return error_invalid(err, "the line is not JSON: %s", problem.text);
	if (json_object_get(line, "policy")) {
		answer_policy(batch, json_object_get(line, "policy"));
		return true;
	}
	AUTO(arena_free) struct arena arena = arena_with_limit(TRIAL_MEMORY);
	struct trial trial = { 0 };
	struct trial_result result;
	if (!read_trial(line, &arena, &trial, err))
		return false;
	if (!batch->bundle)
		return error_invalid(err, "no valid policy is loaded");
	trial_run(policy_bundle_policy(batch->bundle), &trial, false, &arena, &result);
	trial_write_json(&result, &batch->out);
	return true;
}

static void answer_lines(struct batch *batch)
{
	for (size_t end;
	     slice_find(slice_after(buffer_slice(&batch->in), batch->scanned), SLICE("\n"), &end);) {
		struct error err;
		end += batch->scanned;
		if (!answer(batch, slice_first(buffer_slice(&batch->in), end), &err))
			trial_write_json(&(struct trial_result){ .decision = { .code = "bad_input",
									       .reason = slice_of_string(
										       err.cause) } },
					 &batch->out);
		buffer_consume(&batch->in, end + 1);
		batch->scanned = 0;
		batch->is_overlong = false;
	}
	if (buffer_len(&batch->in) > MAX_LINE) {
		batch->is_overlong = true;
		buffer_clear(&batch->in);
	}
	batch->scanned = buffer_len(&batch->in);
}

/* Answers are written before each wait for input, so a program can ask one question at a time. */
static bool serve(struct batch *batch, struct error *err)
{
	for (ssize_t got = 1; got;) {
		uint8_t *room = buffer_reserve(&batch->in, READ_SIZE);
		if (!room)
			return error_memory(err);
		got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, room, READ_SIZE));
		if (got < 0)
			return error_errno(err, "cannot read standard input");
		buffer_commit(&batch->in, (size_t)got);
		if (!got && (buffer_len(&batch->in) || batch->is_overlong))
			buffer_add_byte(&batch->in, '\n');
		answer_lines(batch);
		if (batch->out.failed || !file_write_all(STDOUT_FILENO, buffer_slice(&batch->out)))
			return error_errno(err, "cannot write the answers");
		buffer_clear(&batch->out);
	}
	return true;
}

int command_policy_batch(struct policy_bundle *first)
{
	struct batch batch = { first, .in = buffer_with_limit(2 * MAX_LINE),
			       .out = buffer_with_limit(TRIAL_MEMORY) };
	struct error err;
	bool served = serve(&batch, &err);
	if (!served)
		report("%s", err.cause);
	policy_bundle_free(batch.bundle);
	buffer_free(&batch.in);
	buffer_free(&batch.out);
	return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
