#include "credstore/keyring_private.h"

#define MAX_VALUES_SIZE (64 * MIB)

/* Of one role and name, for one provider. */
enum { MAX_ALIKE = 16 };

static bool copy_entry(struct keyring_values *values, const struct keyring_entry *from)
{
	struct keyring_entry *entry = &values->entries[values->count++];
	*entry = *from;
	bool is_granted = entry->provider->is_granted;
	if (is_granted && !values->guard && !(values->guard = scrubber_new(&values->arena)))
		return false;
	/* A prefix that the placeholder shows is no secret, so a stream is not held up for it. */
	size_t shown = placeholder_shape_of(from->secret).prefix.len;
	return arena_copy(&values->arena, from->placeholder.text, &entry->placeholder.text) &&
	       arena_copy(&values->arena, from->secret, &entry->secret) &&
	       arena_copy(&values->arena, from->failure, &entry->failure) &&
	       scrubber_add(is_granted ? values->guard : values->scrubber, slice_after(entry->secret, shown),
			    slice_after(entry->placeholder.text, shown ? entry->placeholder.marker_at : 0));
}

struct keyring_values *keyring_values_new(const struct keyring_entry *entries, size_t count)
{
	struct keyring_values *values = calloc(1, sizeof *values);
	if (!values)
		return NULL;
	atomic_init(&values->holders, 1);
	values->arena = (struct arena){ .limit = MAX_VALUES_SIZE, .wipe = true };
	values->entries = arena_array(&values->arena, count, sizeof *entries);
	values->scrubber = scrubber_new(&values->arena);
	bool is_whole = values->entries && values->scrubber;
	for (size_t i = 0; i < count && is_whole; i++)
		is_whole = copy_entry(values, &entries[i]);
	if (is_whole && scrubber_finish(values->scrubber) &&
	    (!values->guard || scrubber_finish(values->guard)))
		return values;
	keyring_values_drop(values);
	return NULL;
}

void keyring_values_drop(struct keyring_values *values)
{
	if (values && atomic_fetch_sub(&values->holders, 1) == 1) {
		arena_free(&values->arena);
		free(values);
	}
}

const struct keyring_entry *keyring_values_of_variable(const struct keyring_values *values,
						       struct slice variable)
{
	for (size_t i = 0; i < values->count; i++)
		CONF_EACH (struct slice, name, values->entries[i].variables)
			if (values->entries[i].role == KEYRING_DECLARED && slice_equal(*name, variable))
				return &values->entries[i];
	return NULL;
}

const struct keyring_entry *keyring_values_at(const struct keyring_values *values, struct slice text,
					      struct placeholder_marker *marker)
{
	if (marker->variable.len)
		return keyring_values_of_variable(values, marker->variable);
	for (size_t i = 0; i < values->count; i++)
		if (values->entries[i].role != KEYRING_RETIRED &&
		    placeholder_is_at(&values->entries[i].placeholder, text, marker))
			return &values->entries[i];
	return NULL;
}

bool keyring_draft_open(struct keyring_draft *draft, const struct keyring_values *values)
{
	*draft = (struct keyring_draft){ calloc(2 * values->count + 1, sizeof *draft->entries), values->count,
					 false };
	if (draft->entries)
		memcpy(draft->entries, values->entries, values->count * sizeof *draft->entries);
	return draft->entries;
}

void keyring_draft_close(struct keyring_draft *draft)
{
	free(draft->entries);
}

struct keyring_entry *keyring_draft_find(const struct keyring_draft *draft,
					 const struct keyring_provider *provider, const char *field)
{
	for (struct keyring_entry *entry = draft->entries; entry < draft->entries + draft->count; entry++)
		if (entry->role == KEYRING_DECLARED && entry->provider == provider &&
		    strcmp(entry->field, field) == 0)
			return entry;
	return NULL;
}

void keyring_draft_add(struct keyring_draft *draft, struct keyring_entry entry)
{
	size_t alike = 0, oldest = 0;
	for (size_t i = draft->count; i-- > 0;) {
		const struct keyring_entry *other = &draft->entries[i];
		if (other->role == entry.role && other->provider == entry.provider &&
		    strcmp(other->field, entry.field) == 0) {
			alike++;
			oldest = i;
		}
	}
	if (alike == MAX_ALIKE)
		memmove(draft->entries + oldest, draft->entries + oldest + 1,
			(--draft->count - oldest) * sizeof entry);
	draft->entries[draft->count++] = entry;
	draft->changed = true;
}

/* Declared entries come first and never move. */
void keyring_draft_rotate(struct keyring_draft *draft, const struct keyring_entry *entry, struct slice secret)
{
	struct keyring_entry retired = *entry;
	if (slice_equal(retired.secret, secret))
		return;
	draft->entries[entry - draft->entries].secret = secret;
	draft->changed = true;
	retired.role = KEYRING_RETIRED;
	if (retired.secret.len)
		keyring_draft_add(draft, retired);
}
