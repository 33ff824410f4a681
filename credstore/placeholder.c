#include "credstore/placeholder.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#define MARKER SLICE("PSTRN0")
#define OPENSHELL_MARKER SLICE("openshell:resolve:env:")
#define OPENSHELL_ALIAS SLICE("OPENSHELL-RESOLVE-ENV-")

enum {
	ID_LENGTH = 26,        /* of 5 bits each */
	SECRET_REMAINDER = 12, /* a prefix is shown only if at least this much follows it */
	OPENSHELL_STABLE_DIGITS = 64,
};

/* Where one begins another, the longer comes first. */
static const char *const vendor_prefixes[] = {
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-ort01-", "sk-ant-admin01-",
	"sk-ant-",       "sk-proj-",      "sk-svcacct-",   "sk-admin-",
	"sk-or-v1-",     "sk-",           "sk_live_",      "sk_test_",
	"rk_live_",      "rk_test_",      "github_pat_",   "ghp_",
	"gho_",          "ghu_",          "ghs_",          "ghr_",
	"glpat-",        "gldt-",         "xoxb-",         "xoxp-",
	"xoxe-",         "xapp-1-",       "xapp-",         "npm_",
	"pypi-",         "hf_",           "gsk_",          "xai-",
	"nvapi-",        "dckr_pat_",     "hvs.",          "AKIA",
	"ASIA",          "AIza",          "ya29.",
};

/* Clients read a JWT's claims. Only its signature makes it a credential. */
static struct slice jwt_without_signature(struct slice secret)
{
	struct slice rest = secret, header, claims;
	if (slice_cut(&rest, '.', &header) && slice_cut(&rest, '.', &claims) && !slice_has_byte(rest, '.') &&
	    slice_starts_with(header, SLICE("eyJ")) && slice_starts_with(claims, SLICE("eyJ")))
		return slice_first(secret, secret.len - rest.len);
	return SLICE_EMPTY;
}

struct placeholder_shape placeholder_shape_of(struct slice secret)
{
	struct slice prefix = jwt_without_signature(secret);
	for (size_t i = 0; i < COUNT_OF(vendor_prefixes) && !prefix.len; i++)
		if (slice_starts_with(secret, slice_of_string(vendor_prefixes[i])))
			prefix = slice_first(secret, strlen(vendor_prefixes[i]));
	return (struct placeholder_shape){ secret.len - prefix.len >= SECRET_REMAINDER ? prefix : SLICE_EMPTY,
					   secret.len };
}

bool placeholder_derive(const uint8_t key[PLACEHOLDER_KEY_SIZE], struct slice label,
			struct placeholder_shape shape, struct arena *arena, struct placeholder *out)
{
	size_t id_at = shape.prefix.len + MARKER.len;
	size_t length = size_max(shape.length, id_at + ID_LENGTH);
	uint8_t *text = arena_alloc(arena, length);
	uint8_t digest[32];
	if (!text || !EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, key, PLACEHOLDER_KEY_SIZE, label.at,
				label.len, digest, sizeof digest, NULL))
		return false;
	memcpy(text, shape.prefix.at, shape.prefix.len);
	memcpy(text + shape.prefix.len, MARKER.at, MARKER.len);
	for (size_t i = 0; id_at + i < length; i++)
		text[id_at + i] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[digest[i % sizeof digest] % 32];
	*out = (struct placeholder){ slice_of(text, length), shape.prefix.len };
	return true;
}

static int is_alphanumeric(int byte)
{
	return ascii_is_alphanumeric(byte);
}

static inline size_t span(struct slice text, int (*is_member)(int))
{
	size_t len = 0;
	while (len < text.len && is_member(text.at[len]))
		len++;
	return len;
}

static int is_variable_byte(int byte)
{
	return ascii_is_alphanumeric(byte) || byte == '_';
}

/* OpenShell puts v<revision>_ or s<64 hex digits>_ before the name. */
static struct slice without_revision(struct slice name)
{
	struct slice rest = slice_after(name, 1);
	size_t digits = name.at[0] == 'v' ? span(rest, isdigit) : 0;
	if (name.at[0] == 's' && span(rest, isxdigit) == OPENSHELL_STABLE_DIGITS)
		digits = OPENSHELL_STABLE_DIGITS;
	rest = slice_after(rest, digits);
	return digits && slice_skip(&rest, SLICE("_")) && rest.len ? rest : name;
}

static bool read_openshell(struct slice text, size_t at, struct placeholder_marker *marker)
{
	struct slice rest = slice_after(text, at);
	bool is_alias = slice_skip(&rest, OPENSHELL_ALIAS);
	if (!is_alias && !slice_skip(&rest, OPENSHELL_MARKER))
		return false;
	struct slice name = slice_first(rest, span(rest, is_variable_byte));
	size_t start = at;
	while (is_alias && start &&
	       (ascii_is_alphanumeric(text.at[start - 1]) ||
		slice_has_byte(SLICE("_.~-"), text.at[start - 1])))
		start--;
	*marker = (struct placeholder_marker){ start, text.len - rest.len + name.len,
					       name.len ? without_revision(name) : SLICE("?") };
	return true;
}

static bool read_ours(struct slice text, size_t at, struct placeholder_marker *marker)
{
	struct slice rest = slice_after(text, at);
	if (!slice_skip(&rest, MARKER) || span(slice_first(rest, ID_LENGTH), is_alphanumeric) < ID_LENGTH)
		return false;
	*marker = (struct placeholder_marker){ at, at + MARKER.len + ID_LENGTH, SLICE_EMPTY };
	return true;
}

bool placeholder_find_marker(struct slice text, struct placeholder_marker *marker)
{
	for (size_t at = 0; at + OPENSHELL_MARKER.len <= text.len; at++) {
		uint8_t first = text.at[at], second = text.at[at + 1];
		if (first == 'P' && second == 'S' && read_ours(text, at, marker))
			return true;
		if ((first | 0x20) == 'o' && (second | 0x20) == 'p' && read_openshell(text, at, marker))
			return true;
	}
	return false;
}

bool placeholder_is_at(const struct placeholder *placeholder, struct slice text,
		       struct placeholder_marker *marker)
{
	if (marker->start < placeholder->marker_at)
		return false;
	size_t start = marker->start - placeholder->marker_at;
	if (text.len - start < placeholder->text.len ||
	    CRYPTO_memcmp(text.at + start, placeholder->text.at, placeholder->text.len) != 0)
		return false;
	marker->start = start;
	marker->end = start + placeholder->text.len;
	return true;
}
