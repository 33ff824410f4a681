#include "conf/registry.h"

#include "common/file.h"
#include "conf/yaml.h"

#include <ctype.h>

enum { MAX_PLACES = 8 };

/* A file is `path` under the directory in `variable`; either may be NULL. */
struct place {
	const char *variable, *path;
};

/* The first setting that is found holds. */
static const struct registry {
	const char *name, *fallback;
	const char *variables[4];
	const char *section, *key;
	struct place files[MAX_PLACES];
} registries[] = {
	{ "npm",
	  "https://registry.npmjs.org/",
	  { "npm_config_registry", "NPM_CONFIG_REGISTRY" },
	  "",
	  "registry",
	  { { "npm_config_userconfig", "" },
	    { "NPM_CONFIG_USERCONFIG", "" },
	    { "HOME", "/.npmrc" },
	    { "NPM_CONFIG_GLOBALCONFIG", "" },
	    { NULL, "/usr/local/etc/npmrc" },
	    { NULL, "/etc/npmrc" } } },
	{ "pypi",
	  "https://pypi.org/simple/",
	  { "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL" },
	  NULL,
	  "index-url",
	  { { "PIP_CONFIG_FILE", "" },
	    { "XDG_CONFIG_HOME", "/pip/pip.conf" },
	    { "HOME", "/.config/pip/pip.conf" },
	    { "HOME", "/.pip/pip.conf" },
	    { NULL, "/etc/pip.conf" },
	    { NULL, "/etc/xdg/pip/pip.conf" } } },
	{ "pypi_upload",
	  "https://upload.pypi.org/legacy/",
	  { "TWINE_REPOSITORY_URL", "UV_PUBLISH_URL" },
	  "pypi",
	  "repository",
	  { { "HOME", "/.pypirc" } } },
};

static struct slice trim_line(struct slice line)
{
	if (slice_ends_with(line, SLICE("\r")))
		line.len--;
	return slice_trim(line);
}

static bool is_key(struct slice written, const char *key)
{
	bool is_same = written.len == strlen(key);
	for (size_t i = 0; is_same && i < written.len; i++)
		is_same = (written.at[i] == '_' ? '-' : ascii_lower(written.at[i])) == key[i];
	return is_same;
}

/* The last value of the key in an INI file, without quotes or a comment. */
static struct slice ini_value(struct slice text, const struct registry *registry)
{
	struct slice section = SLICE_EMPTY, found = SLICE_EMPTY, line;
	slice_skip(&text, SLICE("\xEF\xBB\xBF"));
	while (text.len) {
		slice_cut(&text, '\n', &line);
		line = trim_line(line);
		size_t end = 0;
		while (end < line.len && line.at[end] != '=' && line.at[end] != ':')
			end++;
		if (slice_skip(&line, SLICE("[")))
			slice_cut(&line, ']', &section);
		else if (is_key(slice_trim(slice_first(line, end)), registry->key) &&
			 (!registry->section || is_key(section, registry->section)))
			found = slice_trim(slice_after(line, end + 1));
	}
	if (found.len && slice_has_byte(SLICE("\"'"), found.at[0]))
		found = slice_after(found, 1);
	size_t len = 0;
	while (len < found.len && !slice_has_byte(SLICE("\"' \t"), found.at[len]))
		len++;
	return slice_first(found, len);
}

/* The result may point into *file. */
static struct slice find_url(const struct registry *registry, struct buffer *file)
{
	for (const char *const *variable = registry->variables; *variable; variable++)
		if (slice_of_string(getenv(*variable)).len)
			return trim_line(slice_of_string(getenv(*variable)));
	for (const struct place *place = registry->files; place->path; place++) {
		AUTO(buffer_free) struct buffer path = buffer_with_limit(4 * KIB);
		const char *base = place->variable ? getenv(place->variable) : "";
		struct error ignored;
		buffer_clear(file);
		if (!base || !buffer_printf(&path, "%s%s", base, place->path) || !buffer_string(&path) ||
		    !file_read(buffer_string(&path), file, &ignored))
			continue;
		struct slice url = ini_value(buffer_slice(file), registry);
		if (url.len)
			return url;
	}
	return slice_of_string(registry->fallback);
}

/* Anything else could change the meaning of the document that it goes into. */
static bool is_plain(struct slice text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!isalnum(text.at[i]) && !slice_has_byte(SLICE("-._~:/%@+"), text.at[i]))
			return false;
	return true;
}

static bool add_part(struct buffer *out, const struct registry *registry, struct slice part,
		     struct error *err)
{
	AUTO(buffer_free) struct buffer file = buffer_for_secrets(CONF_MAX_TEXT);
	struct slice rest = find_url(registry, &file), authority, host;
	bool is_secure = slice_skip(&rest, SLICE("https://"));
	bool is_url = is_secure || slice_skip(&rest, SLICE("http://"));
	struct slice path = rest;
	slice_cut(&rest, '/', &authority);
	path = slice_after(path, authority.len);
	while (slice_ends_with(path, SLICE("/")))
		path.len--;
	while (slice_has_byte(authority, '@'))
		slice_cut(&authority, '@', &host);
	struct slice port = authority;
	if (!slice_cut(&port, ':', &host))
		port = is_secure ? SLICE("443") : SLICE("80");
	if (!is_url || !host.len || !is_plain(authority) || !is_plain(path))
		return error_invalid(err, "the configured %s registry is not a plain http or https URL",
				     registry->name);
	if (is_key(part, "url"))
		buffer_printf(out, "http%s://%.*s%.*s/", is_secure ? "s" : "", SLICE_ARGS(authority),
			      SLICE_ARGS(path));
	else if (is_key(part, "authority"))
		buffer_add(out, authority);
	else if (is_key(part, "host"))
		buffer_add(out, host);
	else if (is_key(part, "port"))
		buffer_add(out, port);
	else if (is_key(part, "path"))
		buffer_add(out, path);
	else
		return error_invalid(err, "a registry has no part `%.*s`", SLICE_ARGS(part));
	return true;
}

bool registry_expand(struct slice text, struct buffer *out, struct error *err)
{
	size_t start, len;
	while (slice_find(text, SLICE("{{"), &start) &&
	       slice_find(slice_after(text, start + 2), SLICE("}}"), &len)) {
		struct slice part = slice_first(slice_after(text, start + 2), len), name;
		slice_cut(&part, '.', &name);
		const struct registry *registry = registries;
		while (registry < registries + COUNT_OF(registries) &&
		       !slice_equal(name, slice_of_string(registry->name)))
			registry++;
		if (registry == registries + COUNT_OF(registries))
			return error_invalid(err, "there is no registry `%.*s`", SLICE_ARGS(name));
		buffer_add(out, slice_first(text, start));
		if (!add_part(out, registry, part, err))
			return false;
		text = slice_after(text, start + len + 4);
	}
	return buffer_add(out, text) || error_memory(err);
}
