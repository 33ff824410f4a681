#include "credstore/capture.h"

#include "conf/json.h"
#include "credstore/encoding.h"
#include "credstore/keyring_private.h"
#include "inspect/json_tree.h"

#define MAX_REPLY (256 * KIB)
#define MAX_TOKEN (16 * KIB)

static const char *const token_fields[] = { "access_token", "refresh_token", "id_token", "token",
					    "accessToken",  "refreshToken",  "idToken" };

struct capture_filter {
	struct filter filter;
	struct credential_use *use;
	struct filter *source;
	struct buffer reply;
};

/* *placeholder stays empty unless the field is a token's. */
static bool capture_field(struct credential_use *use, struct slice name, struct slice value,
			  struct slice *placeholder, struct error *err)
{
	*placeholder = SLICE_EMPTY;
	for (size_t i = 0; i < COUNT_OF(token_fields) && value.len; i++) {
		if (!slice_equal(name, slice_of_string(token_fields[i])))
			continue;
		if (value.len > MAX_TOKEN)
			return error_limit(err, "the token endpoint's %s is over %zu bytes", token_fields[i],
					   MAX_TOKEN);
		return keyring_capture(use, token_fields[i], value, placeholder) || error_memory(err);
	}
	return true;
}

/* Some servers nest their tokens, as Slack does under `authed_user`. */
static bool capture_json(struct credential_use *use, json_t *value, struct error *err)
{
	size_t index;
	const char *name;
	json_t *part;
	json_array_foreach (value, index, part)
		if (!capture_json(use, part, err))
			return false;
	json_object_foreach (value, name, part) {
		struct slice placeholder;
		if (!capture_json(use, part, err) ||
		    !capture_field(use, slice_of_string(name), json_slice(part), &placeholder, err))
			return false;
		if (placeholder.len &&
		    json_string_setn(part, (const char *)placeholder.at, placeholder.len) != 0)
			return error_memory(err);
	}
	return true;
}

static bool capture_form(struct credential_use *use, struct slice form, struct buffer *out, struct error *err)
{
	AUTO(buffer_free) struct buffer decoded = buffer_for_secrets(MAX_REPLY);
	for (bool more = true; more;) {
		struct slice pair, name, placeholder;
		more = slice_cut(&form, '&', &pair);
		struct slice value = pair;
		slice_cut(&value, '=', &name);
		buffer_truncate(&decoded, 0);
		encoding_add_unform(&decoded, value);
		if (decoded.failed)
			return error_memory(err);
		if (!capture_field(use, name, buffer_slice(&decoded), &placeholder, err))
			return false;
		buffer_add(out, placeholder.len ? slice_first(pair, name.len + 1) : pair);
		encoding_add_percent(out, placeholder);
		buffer_add_string(out, more ? "&" : "");
	}
	return true;
}

/* A reply in some other form passes only if it shows no sign of a token. */
static bool capture_reply(struct credential_use *use, struct slice reply, struct buffer *out,
			  struct error *err)
{
	slice_skip(&reply, SLICE("\xEF\xBB\xBF"));
	AUTO(secret_json_freep) json_t *json = json_tree(reply);
	if (json) {
		if (!capture_json(use, json, err))
			return false;
		json_write(out, json);
		return true;
	}
	/* How every name in token_fields ends */
	if (slice_find(reply, SLICE("oken\""), NULL) || slice_find(reply, SLICE("oken>"), NULL))
		return error_invalid(err,
				     "the token endpoint's reply could not be read as JSON or as a form");
	return capture_form(use, reply, out, err);
}

static bool gather(struct capture_filter *self, struct slice *in, bool last, struct error *err)
{
	size_t before;
	do {
		before = buffer_len(&self->reply);
		if (!self->source) {
			buffer_add(&self->reply, *in);
			*in = SLICE_EMPTY;
		} else if (!self->source->step(self->source, in, last, &self->reply, err)) {
			return false;
		}
		if (self->reply.failed)
			return error_limit(err, "the token endpoint's reply is over %zu bytes", MAX_REPLY);
	} while (in->len || buffer_len(&self->reply) > before);
	return true;
}

static bool capture_step(struct filter *filter, struct slice *in, bool last, struct buffer *out,
			 struct error *err)
{
	struct capture_filter *self = CONTAINER_OF(filter, struct capture_filter, filter);
	if (!gather(self, in, last, err))
		return false;
	if (!last || !buffer_len(&self->reply))
		return true;
	bool is_done = capture_reply(self->use, buffer_slice(&self->reply), out, err);
	buffer_clear(&self->reply);
	return is_done && (!out->failed || error_memory(err));
}

static void capture_free(struct filter *filter)
{
	struct capture_filter *self = CONTAINER_OF(filter, struct capture_filter, filter);
	if (self->source)
		self->source->free(self->source);
	buffer_free(&self->reply);
}

struct filter *capture_filter_new(struct credential_use *use, struct filter *source)
{
	struct capture_filter *self = arena_alloc(use->arena, sizeof *self);
	if (!self) {
		if (source)
			source->free(source);
		return NULL;
	}
	*self = (struct capture_filter){
		{ .step = capture_step, .free = capture_free }, use, source, buffer_for_secrets(MAX_REPLY)
	};
	return &self->filter;
}
