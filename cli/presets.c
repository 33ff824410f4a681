#include "cli/presets.h"

#include "conf/apt_sources.h"
#include "conf/registry.h"
#include "conf/shipped.h"

#include <stdio.h>

#define FOLDER "presets"
#define SEPARATOR SLICE("\n---\n")

struct settings {
	const struct conf_node *node;
	struct slice description, includes, files_if_configured;
	struct conf_list environment;
	struct conf_map files;
	bool for_each_apt_source;
};

static const struct conf_key settings_keys[] = {
	{ CONF_KEY(struct settings, description), &conf_string, "One line, for --help", .required = true },
	{ CONF_KEY(struct settings, includes), &conf_string, "Another preset", false },
	{ CONF_KEY(struct settings, environment), &conf_strings, "As for --env", false },
	{ CONF_KEY(struct settings, files), CONF_MAP_OF(&conf_string), "Made inside, by path", false },
	{ CONF_KEY(struct settings, files_if_configured), &conf_string, "Only if this registry is set",
	  false },
	{ CONF_KEY(struct settings, for_each_apt_source), &conf_flag, "The policy is repeated", false },
	{ 0 },
};
static const struct conf_type settings_type = CONF_RECORD_OF(struct settings, settings_keys);

struct preset {
	const char *name, *source;
	struct settings settings;
	struct slice policy;
};

static bool load(struct preset *preset, const char *name, struct arena *arena, struct error *err)
{
	const struct shipped_file *file = shipped_find(FOLDER, name);
	size_t end;
	if (!file || !slice_find(file->text, SEPARATOR, &end))
		return error_invalid(err, "there is no preset `%s`; `postern run --help` lists them", name);
	*preset = (struct preset){
		.name = name,
		.source = arena_printf(arena, "preset %s", name),
		.policy = slice_after(file->text, end + SEPARATOR.len),
	};
	if (!preset->source)
		return error_memory(err);
	const struct conf_node *node =
		conf_parse(slice_first(file->text, end + 1), preset->source, arena, err);
	return node && conf_read(node, &settings_type, &preset->settings, arena, err);
}

static bool expand(struct run_options *options, struct slice text, struct slice *out, struct error *err)
{
	AUTO(buffer_free) struct buffer expanded = buffer_with_limit(CONF_MAX_TEXT);
	return registry_expand(text, &expanded, err) &&
	       (arena_copy(&options->arena, buffer_slice(&expanded), out) || error_memory(err));
}

static bool add_rules(struct run_options *options, const struct preset *preset, struct error *err)
{
	struct slice text;
	return expand(options, preset->policy, &text, err) &&
	       policy_bundle_add_preset(options->bundle, preset->name, text, err);
}

static bool add_rules_for_apt(struct run_options *options, const struct preset *preset, struct error *err)
{
	AUTO(buffer_free) struct buffer urls = buffer_for_secrets(64 * KIB);
	if (!apt_sources_find(&urls, err))
		return false;
	for (struct slice rest = buffer_slice(&urls), url; slice_cut(&rest, '\n', &url);) {
		AUTO(buffer_free) struct buffer text = buffer_with_limit(CONF_MAX_TEXT);
		if (!registry_expand_with(preset->policy, url, &text, err) ||
		    !policy_bundle_add_preset(options->bundle, preset->name, buffer_slice(&text), err))
			return false;
	}
	return true;
}

static bool add_variables(struct run_options *options, const struct settings *settings, struct error *err)
{
	CONF_EACH (struct slice, written, settings->environment) {
		struct slice variable;
		if (!expand(options, *written, &variable, err) ||
		    !run_options_append(options, &options->request.variables, (const char *)variable.at, err))
			return false;
	}
	return true;
}

static bool add_files(struct run_options *options, const struct settings *settings, struct error *err)
{
	if (settings->files_if_configured.len && !registry_is_configured(settings->files_if_configured))
		return true;
	const struct slice *contents = settings->files.items;
	for (size_t i = 0; i < settings->files.count; i++) {
		struct sandbox_file *file = arena_array(&options->arena, 1, sizeof *file);
		if (!file)
			return error_memory(err);
		file->path = (const char *)settings->files.keys[i]->text.at;
		file->next = options->request.files;
		options->request.files = file;
		if (!expand(options, contents[i], &file->content, err))
			return false;
	}
	return true;
}

static bool add(struct run_options *options, const struct preset *preset, struct error *err)
{
	const struct settings *settings = &preset->settings;
	return ((settings->for_each_apt_source ? add_rules_for_apt : add_rules)(options, preset, err) &&
		add_variables(options, settings, err) && add_files(options, settings, err)) ||
	       error_prefix(err, "--preset %s", preset->name);
}

bool presets_choose(struct run_options *options, const char *name, struct error *err)
{
	return presets_include(options, name) || run_options_append(options, &options->presets, name, err);
}

bool presets_apply(struct run_options *options, struct error *err)
{
	struct policy_strings own = options->request.variables;
	options->request.variables = (struct policy_strings){ 0 };
	for (size_t i = 0; i < options->presets.count; i++) {
		struct preset preset;
		if (!load(&preset, options->presets.items[i], &options->arena, err) ||
		    !add(options, &preset, err))
			return false;
		struct slice included = preset.settings.includes;
		if (included.len && !presets_choose(options, (const char *)included.at, err))
			return false;
	}
	for (size_t i = 0; i < own.count; i++)
		if (!run_options_append(options, &options->request.variables, own.items[i], err))
			return false;
	return true;
}

bool presets_include(const struct run_options *options, const char *name)
{
	for (size_t i = 0; i < options->presets.count; i++)
		if (strcmp(options->presets.items[i], name) == 0)
			return true;
	return false;
}

void presets_print_help(void)
{
	AUTO(arena_free) struct arena arena = arena_with_limit(MIB);
	struct preset preset;
	struct error ignored;
	puts("\nPresets:");
	for (const struct shipped_file *file = shipped_files; file->name; file++)
		if (strcmp(file->folder, FOLDER) == 0 && load(&preset, file->name, &arena, &ignored))
			printf("  %-14s %.*s\n", preset.name, SLICE_ARGS(preset.settings.description));
}
