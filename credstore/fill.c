#include "credstore/fill.h"

#include <stdarg.h>
#include <stdio.h>

/* Arguments for "the %s%s%.*s". */
#define PLACE_ARGS(place) \
	(place)->kind, (place)->name.len ? " " : "", SLICE_ARGS(slice_first((place)->name, 64))

void fill_write_refusal(struct fill *fill, unsigned status, const char *code, const char *format, ...)
{
	char reason[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(reason, sizeof reason, format, arguments);
	va_end(arguments);
	const char *kept = arena_string(fill->use->arena, slice_of_string(reason));
	fill->use->refusal = (struct credential_refusal){ status, code, kept ? kept : code, status == 403 };
	fill->step = CREDENTIAL_REFUSE;
}

bool fill_meet_stranger(struct fill *fill, const struct fill_place *place)
{
	const struct credential_use *use = fill->use;
	return !(use->providers_here & place->providers) || use->settings->allow_foreign_credentials ||
	       fill_refuse(
		       fill, 403, "foreign_credential",
		       "the %s%s%.*s holds a credential that this sandbox was not given for %.*s; send the "
		       "placeholder, or set allow_foreign_credentials on the endpoint",
		       PLACE_ARGS(place), SLICE_ARGS(use->host));
}

static void note_name(struct credential_use *use, const char *name)
{
	for (size_t i = 0; i < use->name_count; i++)
		if (use->names[i] == name)
			return;
	if (use->name_count < CREDENTIAL_MAX_NAMES)
		use->names[use->name_count++] = name;
}

static bool check_binding(struct fill *fill, const struct keyring_entry *entry,
			  const struct fill_place *place)
{
	const struct credential_use *use = fill->use;
	const struct keyring_provider *provider = entry->provider;
	if (provider->is_granted && (keyring_withdrawn(use->keyring) & provider->bit))
		return fill_refuse(fill, 403, "credential_withdrawn",
				   "the proxy no longer grants the credential %s to this sandbox",
				   entry->name);
	if (!(use->providers_fitting & provider->bit))
		return fill_refuse(fill, 403, "credential_endpoint_mismatch",
				   "the credential %s is not bound to %.*s:%u%.*s", entry->name,
				   SLICE_ARGS(use->host), use->port,
				   SLICE_ARGS(use->providers_here & provider->bit ? use->path : SLICE_EMPTY));
	if (!binding_admits_program(provider->programs, use->program))
		return fill_refuse(fill, 403, "credential_program_mismatch",
				   "the credential %s is bound to other programs", entry->name);
	if (!use->is_verified_tls)
		return fill_refuse(fill, 403, "credential_needs_tls",
				   "the credential %s is sent only over verified TLS", entry->name);
	return ((place->providers & provider->bit) && (place->only_signs || !entry->only_signs)) ||
	       fill_refuse(fill, 403, "credential_misplaced",
			   "the placeholder of %s is in the %s%s%.*s, where it does not belong", entry->name,
			   PLACE_ARGS(place));
}

static bool refuse_unavailable(struct fill *fill, const struct keyring_entry *entry, struct slice cause)
{
	return fill_refuse(fill, 500, "credential_unavailable", "the credential %s is unavailable: %.*s",
			   entry->name, SLICE_ARGS(cause));
}

bool fill_admit(struct fill *fill, const struct keyring_entry *entry, const struct fill_place *place)
{
	note_name(fill->use, entry->name);
	if (!check_binding(fill, entry, place) || (entry->is_strangers && !fill_meet_stranger(fill, place)))
		return false;
	if (entry->role == KEYRING_DECLARED && (fill->stale & entry->provider->bit)) {
		if (fill->cannot_wait ||
		    !keyring_refresh(fill->use->keyring, entry->provider->bit, fill->use))
			return refuse_unavailable(fill, entry,
						  SLICE("the process that fetches it has ended"));
		fill->step = CREDENTIAL_WAIT;
		return false;
	}
	if (entry->failure.len || !entry->secret.len)
		return refuse_unavailable(fill, entry,
					  entry->failure.len ? entry->failure : SLICE("it has no value"));
	fill->use->arena->wipe = true;
	fill->use->providers_used |= entry->provider->bit;
	return true;
}

const struct keyring_entry *fill_resolve(struct fill *fill, struct slice text,
					 struct placeholder_marker *marker, const struct fill_place *place)
{
	const struct keyring_entry *entry = keyring_values_at(fill->values, text, marker);
	if (!entry && marker->variable.len)
		fill_write_refusal(fill, 500, "credential_unavailable", "this sandbox has no credential %.*s",
				   SLICE_ARGS(slice_first(marker->variable, 64)));
	else if (!entry)
		fill_write_refusal(
			fill, 500, "credential_unavailable",
			"the %s%s%.*s holds a placeholder that is damaged, outdated or another sandbox's",
			PLACE_ARGS(place));
	return entry && fill_admit(fill, entry, place) ? entry : NULL;
}

bool fill_text(struct fill *fill, struct slice text, const struct fill_place *place, encoding_writer *escape,
	       struct buffer *out)
{
	struct placeholder_marker marker;
	while (placeholder_find_marker(text, &marker)) {
		const struct keyring_entry *entry = fill_resolve(fill, text, &marker, place);
		if (!entry)
			return false;
		buffer_add(out, slice_first(text, marker.start));
		escape(out, entry->secret);
		text = slice_after(text, marker.end);
	}
	return buffer_add(out, text) || fill_out_of_memory(fill);
}

bool fill_keep(struct fill *fill, const struct buffer *buffer, struct slice *kept)
{
	return (!buffer->failed && arena_copy(fill->use->arena, buffer_slice(buffer), kept)) ||
	       fill_out_of_memory(fill);
}

bool fill_need_body(struct fill *fill, size_t limit)
{
	if (fill->use->has_body || fill->request.body == HTTP_BODY_NONE)
		return true;
	fill->use->body_limit = limit;
	fill->step = CREDENTIAL_NEED_BODY;
	return false;
}

bool fill_lists(struct conf_list names, struct slice name)
{
	CONF_EACH (const struct slice, listed, names)
		if (listed->len == name.len && slice_equal_nocase(*listed, name))
			return true;
	return false;
}

uint64_t fill_providers_listing(const struct fill *fill, size_t offset, struct slice name)
{
	size_t count;
	const struct keyring_provider *providers = keyring_providers(fill->use->keyring, &count);
	uint64_t set = 0;
	for (size_t i = 0; i < count; i++)
		if (fill_lists(*(const struct conf_list *)((const char *)&providers[i] + offset), name))
			set |= providers[i].bit;
	return set;
}
