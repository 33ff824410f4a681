#include "conf/registry.h"

#include "common/file.h"
#include "conf/yaml.h"

#include <ctype.h>
#include <stdio.h>

enum { MAX_PLACES = 8 };

/* A file is `path` under the directory in `variable`; either may be NULL. */
struct place {
	const char *variable, *path;
};

/* The first setting that is found holds. */
struct registry {
	const char *name, *fallback;
	const char *variables[4];
	const char *section, *key;
	struct place files[MAX_PLACES];
	struct slice (*read)(struct slice file); /* in place of `section` and `key` */
	const char *index; /* it holds that registry's downloads, which a mirror serves itself */
	bool is_list;      /* of which only the first counts */
};

static struct slice cargo_source(struct slice file);

static const struct registry registries[] = {
	{
		.name = "npm",
		.fallback = "https://registry.npmjs.org/",
		.variables = { "npm_config_registry", "NPM_CONFIG_REGISTRY" },
		.section = "",
		.key = "registry",
		.files = { { "npm_config_userconfig", "" },
			   { "NPM_CONFIG_USERCONFIG", "" },
			   { "HOME", "/.npmrc" },
			   { "NPM_CONFIG_GLOBALCONFIG", "" },
			   { NULL, "/usr/local/etc/npmrc" },
			   { NULL, "/etc/npmrc" } },
	},
	{
		.name = "pypi",
		.fallback = "https://pypi.org/simple/",
		.variables = { "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL" },
		.key = "index-url",
		.files = { { "PIP_CONFIG_FILE", "" },
			   { "XDG_CONFIG_HOME", "/pip/pip.conf" },
			   { "HOME", "/.config/pip/pip.conf" },
			   { "HOME", "/.pip/pip.conf" },
			   { NULL, "/etc/pip.conf" },
			   { NULL, "/etc/xdg/pip/pip.conf" } },
	},
	{ .name = "pypi_files", .fallback = "https://files.pythonhosted.org/", .index = "pypi" },
	{
		.name = "pypi_upload",
		.fallback = "https://upload.pypi.org/legacy/",
		.variables = { "TWINE_REPOSITORY_URL", "UV_PUBLISH_URL" },
		.section = "pypi",
		.key = "repository",
		.files = { { "HOME", "/.pypirc" } },
	},
	{
		.name = "cargo",
		.fallback = "https://index.crates.io/",
		.files = { { "CARGO_HOME", "/config.toml" },
			   { "HOME", "/.cargo/config" },
			   { "HOME", "/.cargo/config.toml" } },
		.read = cargo_source,
	},
	{ .name = "cargo_files", .fallback = "https://static.crates.io/", .index = "cargo" },
	{
		.name = "go",
		.fallback = "https://proxy.golang.org/",
		.variables = { "GOPROXY" },
		.key = "GOPROXY",
		.is_list = true,
		.files = { { "GOENV", "" }, { "XDG_CONFIG_HOME", "/go/env" }, { "HOME", "/.config/go/env" } },
	},
	{ .name = "go_files",
	  .fallback = "https://storage.googleapis.com/proxy-golang-org-prod/",
	  .index = "go" },
	{ .name = "go_checksums", .fallback = "https://sum.golang.org/" },
};

static const struct registry *find_registry(struct slice name)
{
	for (size_t i = 0; i < COUNT_OF(registries); i++)
		if (slice_equal(name, slice_of_string(registries[i].name)))
			return &registries[i];
	return NULL;
}

static struct slice trim_line(struct slice line)
{
	if (slice_ends_with(line, SLICE("\r")))
		line.len--;
	return slice_trim(line);
}

static uint8_t fold(uint8_t byte)
{
	return byte == '_' ? '-' : ascii_lower(byte);
}

static bool is_key(struct slice written, const char *key)
{
	bool is_same = written.len == strlen(key);
	for (size_t i = 0; is_same && i < written.len; i++)
		is_same = fold(written.at[i]) == fold((uint8_t)key[i]);
	return is_same;
}

/* The last value of the key in an INI file, without quotes or a comment. A NULL section is any. */
static struct slice ini_value(struct slice text, const char *wanted_section, const char *key)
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
		else if (is_key(slice_trim(slice_first(line, end)), key) &&
			 (!wanted_section || is_key(section, wanted_section)))
			found = slice_trim(slice_after(line, end + 1));
	}
	if (found.len && slice_has_byte(SLICE("\"'"), found.at[0]))
		found = slice_after(found, 1);
	size_t len = 0;
	while (len < found.len && !slice_has_byte(SLICE("\"' \t"), found.at[len]))
		len++;
	return slice_first(found, len);
}

static struct slice cargo_value(struct slice file, const char *table, struct slice name, const char *key)
{
	char section[128];
	snprintf(section, sizeof section, "%s.%.*s", table, SLICE_ARGS(name));
	return ini_value(file, section, key);
}

/* What replaces crates.io. Only a sparse index gives a URL; for another kind, this is the source's name. */
static struct slice cargo_source(struct slice file)
{
	struct slice name = ini_value(file, "source.crates-io", "replace-with");
	struct slice url = cargo_value(file, "source", name, "registry");
	if (!url.len)
		url = cargo_value(file, "registries", name, "index");
	return slice_skip(&url, SLICE("sparse+")) ? url : name;
}

static struct slice find_setting(const struct registry *registry, struct buffer *file)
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
		struct slice url = registry->read
					   ? registry->read(buffer_slice(file))
					   : ini_value(buffer_slice(file), registry->section, registry->key);
		if (url.len)
			return url;
	}
	return SLICE_EMPTY;
}

/* Empty if it is the default. The result may point into *file. */
static struct slice configured_url(const struct registry *registry, struct buffer *file)
{
	if (registry->index)
		registry = find_registry(slice_of_string(registry->index));
	struct slice url = find_setting(registry, file), usual = slice_of_string(registry->fallback);
	for (size_t i = 0; registry->is_list && i < url.len; i++)
		if (slice_has_byte(SLICE(",|"), url.at[i]))
			url.len = i;
	return slice_equal(url, usual) || slice_equal(url, slice_first(usual, usual.len - 1)) ? SLICE_EMPTY
											      : url;
}

bool registry_is_configured(struct slice name)
{
	AUTO(buffer_free) struct buffer file = buffer_for_secrets(CONF_MAX_TEXT);
	const struct registry *registry = find_registry(name);
	return registry && configured_url(registry, &file).len;
}

/* Anything else could change the meaning of the document that it goes into. */
static bool is_plain(struct slice text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!isalnum(text.at[i]) && !slice_has_byte(SLICE("-._~:/%@+"), text.at[i]))
			return false;
	return true;
}

static bool add_part(struct buffer *out, struct slice name, struct slice url, struct slice part,
		     struct error *err)
{
	struct slice rest = url, authority, host;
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
		return error_invalid(err, "the configured %.*s registry is not a plain http or https URL",
				     SLICE_ARGS(name));
	struct slice written_port = slice_after(authority, host.len);
	if (slice_equal(host, SLICE("localhost")) || slice_equal(host, SLICE("127.0.0.1")))
		host = SLICE("host.openshell.internal");
	if (is_key(part, "url"))
		buffer_printf(out, "http%s://%.*s%.*s%.*s/", is_secure ? "s" : "", SLICE_ARGS(host),
			      SLICE_ARGS(written_port), SLICE_ARGS(path));
	else if (is_key(part, "authority"))
		buffer_printf(out, "%.*s%.*s", SLICE_ARGS(host), SLICE_ARGS(written_port));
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

static bool add_configured_part(struct buffer *out, struct slice name, struct slice part, struct error *err)
{
	AUTO(buffer_free) struct buffer file = buffer_for_secrets(CONF_MAX_TEXT);
	const struct registry *registry = find_registry(name);
	if (!registry)
		return error_invalid(err, "there is no registry `%.*s`", SLICE_ARGS(name));
	struct slice url = configured_url(registry, &file);
	return add_part(out, name, url.len ? url : slice_of_string(registry->fallback), part, err);
}

bool registry_expand_with(struct slice text, struct slice url, struct buffer *out, struct error *err)
{
	size_t start, len;
	while (slice_find(text, SLICE("{{"), &start) &&
	       slice_find(slice_after(text, start + 2), SLICE("}}"), &len)) {
		struct slice part = slice_first(slice_after(text, start + 2), len), name;
		slice_cut(&part, '.', &name);
		buffer_add(out, slice_first(text, start));
		if (url.len ? !add_part(out, name, url, part, err)
			    : !add_configured_part(out, name, part, err))
			return false;
		text = slice_after(text, start + len + 4);
	}
	return buffer_add(out, text) || error_memory(err);
}

bool registry_expand(struct slice text, struct buffer *out, struct error *err)
{
	return registry_expand_with(text, SLICE_EMPTY, out, err);
}
