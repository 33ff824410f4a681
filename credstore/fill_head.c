/* Placeholders in header fields and in the path. */
#include "credstore/fill.h"

#include <ctype.h>

/* The longest word that may stand beside a placeholder in Basic, as in TOKEN:x-oauth-basic. */
enum { MAX_FILLER = 13 };

static struct slice usual_headers[] = {
	SLICE_INIT("authorization"),
	SLICE_INIT("x-api-key"),
	SLICE_INIT("api-key"),
	SLICE_INIT("apikey"),
	SLICE_INIT("x-goog-api-key"),
	SLICE_INIT("x-auth-token"),
	SLICE_INIT("x-api-token"),
	SLICE_INIT("private-token"),
	SLICE_INIT("job-token"),
	SLICE_INIT("deploy-token"),
	SLICE_INIT("x-vault-token"),
	SLICE_INIT("x-amz-security-token"),
	SLICE_INIT("ocp-apim-subscription-key"),
	SLICE_INIT("x-subscription-token"),
};

static bool is_word(struct slice text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!isalpha(text.at[i]) && text.at[i] != '-' && text.at[i] != '_')
			return false;
	return text.len <= 2 * MAX_FILLER;
}

/* Whether a value is [SCHEME ][NAME=]PLACEHOLDER, perhaps in quotes, and so has no room for a second key. */
static bool stands_alone(struct slice before, struct slice after)
{
	struct slice scheme = SLICE_EMPTY, name = SLICE_EMPTY;
	if (slice_has_byte(before, ' '))
		slice_cut(&before, ' ', &scheme);
	if (slice_has_byte(before, '='))
		slice_cut(&before, '=', &name);
	before = slice_trim(before);
	return is_word(scheme) && is_word(slice_trim(name)) && slice_equal(before, after) &&
	       (!after.len || slice_equal(after, SLICE("\"")));
}

static bool check_fits_header(struct fill *fill, struct slice value, const struct fill_place *place)
{
	for (size_t i = 0; i < value.len; i++)
		if (iscntrl(value.at[i]) && value.at[i] != '\t')
			return fill_refuse(fill, 500, "credential_unavailable",
					   "the credential %s has a line break or control character, so it "
					   "cannot go in %.*s",
					   fill->use->names[fill->use->name_count - 1],
					   SLICE_ARGS(place->name));
	return true;
}

static bool fill_anywhere(struct fill *fill, struct slice *value, const struct fill_place *place)
{
	AUTO(buffer_free) struct buffer filled = buffer_for_secrets(FILL_MAX_TEXT);
	return fill_text(fill, *value, place, encoding_add_plain, &filled) && fill_keep(fill, &filled, value);
}

static bool fill_alone(struct fill *fill, struct slice *value, struct placeholder_marker *marker,
		       const struct fill_place *place)
{
	const struct keyring_entry *entry = fill_resolve(fill, *value, marker, place);
	if (!entry)
		return false;
	struct slice before = slice_first(*value, marker->start), after = slice_after(*value, marker->end);
	if (!stands_alone(before, after))
		return fill_meet_stranger(fill, place) && fill_anywhere(fill, value, place);
	size_t len = before.len + entry->secret.len + after.len;
	uint8_t *filled = arena_alloc(fill->use->arena, len);
	if (!filled)
		return fill_out_of_memory(fill);
	memcpy(mempcpy(mempcpy(filled, before.at, before.len), entry->secret.at, entry->secret.len), after.at,
	       after.len);
	*value = slice_of(filled, len);
	return true;
}

/* Servers take a token from either half of Basic, so the half without the placeholder must not be one. */
static bool basic_has_stranger(struct slice pair)
{
	struct placeholder_marker marker;
	if (placeholder_find_marker(pair, &marker) && marker.variable.len && !marker.start)
		return pair.len - marker.end > MAX_FILLER + 1;
	struct slice user, password = pair;
	slice_cut(&password, ':', &user);
	bool user_is_ours = placeholder_find_marker(user, &marker);
	if (placeholder_find_marker(password, &marker))
		return !user_is_ours && placeholder_shape_of(user).prefix.len;
	return user_is_ours ? password.len > MAX_FILLER : user.len || password.len;
}

static bool fill_basic(struct fill *fill, struct slice *value, struct slice digits,
		       const struct fill_place *place)
{
	AUTO(buffer_free) struct buffer pair = buffer_for_secrets(FILL_MAX_TEXT);
	AUTO(buffer_free) struct buffer filled = buffer_for_secrets(FILL_MAX_TEXT);
	AUTO(buffer_free) struct buffer encoded = buffer_for_secrets(FILL_MAX_TEXT);
	if (!encoding_add_unbase64(&pair, digits))
		return pair.failed ? fill_out_of_memory(fill) : fill_meet_stranger(fill, place);
	if (!fill_text(fill, buffer_slice(&pair), place, encoding_add_plain, &filled) ||
	    (basic_has_stranger(buffer_slice(&pair)) && !fill_meet_stranger(fill, place)))
		return false;
	if (slice_equal(buffer_slice(&pair), buffer_slice(&filled)))
		return true;
	buffer_add(&encoded, SLICE("Basic "));
	encoding_add_base64(&encoded, buffer_slice(&filled));
	return fill_keep(fill, &encoded, value);
}

static bool fill_header(struct fill *fill, struct http_field *field)
{
	struct placeholder_marker marker;
	bool is_usual = fill_lists((struct conf_list){ usual_headers, COUNT_OF(usual_headers) }, field->name);
	bool is_named = fill_lists(fill->use->settings->credential_headers, field->name);
	struct fill_place place = { "header", field->name, .providers = FILL_ALL_PROVIDERS };
	if (!is_usual && !is_named)
		place.providers =
			fill_providers_listing(fill, offsetof(struct keyring_provider, headers), field->name);
	if (placeholder_find_marker(field->value, &marker))
		return (is_usual && !is_named ? fill_alone(fill, &field->value, &marker, &place)
					      : fill_anywhere(fill, &field->value, &place)) &&
		       check_fits_header(fill, field->value, &place);
	if (!place.providers || !field->value.len || slice_equal_nocase(field->value, SLICE("Bearer")))
		return true;
	if (slice_starts_with_nocase(field->value, SLICE("Basic ")))
		return fill_basic(fill, &field->value,
				  slice_trim(slice_after(field->value, SLICE("Basic ").len)), &place);
	return fill_meet_stranger(fill, &place);
}

bool fill_headers(struct fill *fill)
{
	for (size_t i = 0; i < fill->request.fields.count; i++)
		if (!fill_header(fill, &fill->request.fields.items[i]))
			return false;
	return true;
}

/* Those whose `path_template` puts the credential after `before`. */
static uint64_t providers_in_path(const struct fill *fill, struct slice before)
{
	return fill->use->settings->credential_in_path
		       ? FILL_ALL_PROVIDERS
		       : fill_providers_listing(fill, offsetof(struct keyring_provider, path_prefixes),
						before);
}

/* A server may undo escapes before it splits the path, so a secret must not be able to change its structure.
 */
static bool check_fits_path(struct fill *fill, const struct keyring_entry *entry)
{
	const char *secret = (const char *)entry->secret.at;
	return (!strpbrk(secret, "/\\?#") && strspn(secret, ".") < entry->secret.len) ||
	       fill_refuse(fill, 500, "credential_unavailable",
			   "the credential %s has one of / \\ ? #, so it cannot go in a path", entry->name);
}

/* Fills one decoded segment. *out is the path so far. */
static bool fill_segment(struct fill *fill, struct slice segment, struct buffer *out)
{
	const struct slice spared = SLICE("!$&'()*+,=:@");
	struct placeholder_marker marker;
	while (placeholder_find_marker(segment, &marker)) {
		struct placeholder_marker whole = marker;
		keyring_values_at(fill->values, segment, &whole);
		encoding_add_percent_sparing(out, slice_first(segment, whole.start), spared);
		struct fill_place place = { "path", .providers = providers_in_path(fill, buffer_slice(out)) };
		const struct keyring_entry *entry = fill_resolve(fill, segment, &marker, &place);
		if (!entry || !check_fits_path(fill, entry))
			return false;
		encoding_add_percent_sparing(out, entry->secret, SLICE(":@"));
		segment = slice_after(segment, marker.end);
	}
	encoding_add_percent_sparing(out, segment, spared);
	return true;
}

bool fill_path(struct fill *fill, struct slice *path)
{
	struct placeholder_marker marker;
	if (!slice_has_byte(*path, '%') && !placeholder_find_marker(*path, &marker))
		return true;
	AUTO(buffer_free) struct buffer decoded = buffer_with_limit(FILL_MAX_TEXT);
	AUTO(buffer_free) struct buffer filled = buffer_for_secrets(FILL_MAX_TEXT);
	struct slice rest = *path, segment;
	for (bool more = true; more;) {
		more = slice_cut(&rest, '/', &segment);
		buffer_clear(&decoded);
		encoding_add_unpercent(&decoded, segment);
		filled.failed |= decoded.failed;
		if (!placeholder_find_marker(buffer_slice(&decoded), &marker))
			buffer_add(&filled, segment);
		else if (!fill_segment(fill, buffer_slice(&decoded), &filled))
			return false;
		buffer_add_string(&filled, more ? "/" : "");
	}
	return fill_keep(fill, &filled, path);
}
