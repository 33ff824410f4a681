#include "policy/bundle.h"

#include "common/file.h"
#include "common/table.h"
#include "common/text.h"
#include "policy/export.h"
#include "policy/load.h"

#include <limits.h>

struct policy_bundle {
	struct policy *policy;
	struct policy_sandbox sandbox;
	struct table named; /* from a binary's path to the first struct policy_binary with it */
	policy_link_follower *follow;
	int root;
};

struct policy_bundle *policy_bundle_new(void)
{
	AUTO(policy_bundle_freep) struct policy_bundle *bundle = calloc(1, sizeof *bundle);
	return bundle && (bundle->policy = policy_new()) ? MOVE(bundle) : NULL;
}

void policy_bundle_free(struct policy_bundle *bundle)
{
	if (!bundle)
		return;
	policy_free(bundle->policy);
	table_free(&bundle->named);
	free(bundle);
}

bool policy_bundle_add_file(struct policy_bundle *bundle, const char *path, struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_with_limit(CONF_MAX_TEXT);
	return file_read(path, &text, err) && policy_bundle_add_text(bundle, path, buffer_slice(&text), err);
}

bool policy_bundle_add_text(struct policy_bundle *bundle, const char *name, struct slice text,
			    struct error *err)
{
	return policy_add_source(bundle->policy, SOURCE_POLICY, slice_of_string(name), text, err);
}

bool policy_bundle_add_preset(struct policy_bundle *bundle, const char *name, struct slice text,
			      struct error *err)
{
	return policy_add_source(bundle->policy, SOURCE_PRESET, slice_of_string(name), text, err);
}

bool policy_bundle_add_provider(struct policy_bundle *bundle, const char *name, struct slice profile,
				struct error *err)
{
	return policy_add_source(bundle->policy, SOURCE_PROVIDER, slice_of_string(name), profile, err);
}

bool policy_bundle_add_allow(struct policy_bundle *bundle, const char *host_port, struct error *err)
{
	return policy_add_source(bundle->policy, SOURCE_ALLOW, SLICE_EMPTY, slice_of_string(host_port), err);
}

bool policy_bundle_add_export(struct policy_bundle *bundle, const json_t *exported, struct error *err)
{
	return policy_import_sources(bundle->policy, exported, err);
}

bool policy_strings_add(struct policy_strings *list, const char *string, struct arena *arena)
{
	/* It is full whenever its count is zero or a power of two. */
	if (!(list->count & (list->count - 1))) {
		const char **larger = arena_array(arena, 2 * list->count + 1, sizeof *larger);
		if (!larger)
			return false;
		if (list->count)
			memcpy(larger, list->items, list->count * sizeof *larger);
		list->items = larger;
	}
	list->items[list->count++] = string;
	return true;
}

/* `string` is followed by a NUL. */
static bool add_string(struct arena *arena, struct policy_strings *list, struct slice string)
{
	return policy_strings_add(list, (const char *)string.at, arena);
}

static bool add_strings(struct arena *arena, struct policy_strings *list, struct conf_list strings)
{
	CONF_EACH (struct slice, string, strings)
		if (!add_string(arena, list, *string))
			return false;
	return true;
}

void policy_bundle_set_root(struct policy_bundle *bundle, policy_link_follower *follow, int root)
{
	bundle->follow = follow;
	bundle->root = root;
}

static bool follow_links(const struct policy_bundle *bundle, const char *path, char real[PATH_MAX])
{
	return bundle->follow ? bundle->follow(bundle->root, path, real) : realpath(path, real) != NULL;
}

static bool note_binary(struct policy_bundle *bundle, struct policy_binary *binary, bool resolve_symlinks)
{
	struct arena *arena = &bundle->policy->arena;
	const struct policy_binary *first = table_get(&bundle->named, binary->path);
	char real[PATH_MAX];
	if (binary->is_any_program || (!binary->glob && binary->path.at[0] != '/'))
		return true;
	if (first) {
		binary->resolved = first->resolved;
		return true;
	}
	if (!table_put(&bundle->named, binary->path, binary) ||
	    !add_string(arena, &bundle->sandbox.binaries, binary->path))
		return false;
	if (!resolve_symlinks || binary->glob || !follow_links(bundle, (const char *)binary->path.at, real) ||
	    slice_equal(slice_of_string(real), binary->path))
		return true;
	return arena_copy(arena, slice_of_string(real), &binary->resolved) &&
	       add_string(arena, &bundle->sandbox.binaries, binary->resolved);
}

static bool note_entry(struct policy_bundle *bundle, const struct policy_entry *entry, bool resolve_symlinks)
{
	bundle->sandbox.has_network_entries = true;
	CONF_EACH (struct policy_binary, binary, entry->binaries)
		if (!note_binary(bundle, binary, resolve_symlinks))
			return false;
	CONF_EACH (struct policy_endpoint, endpoint, entry->endpoints)
		if (endpoint->credentials.provider.len &&
		    !add_string(&bundle->policy->arena, &bundle->sandbox.providers,
				endpoint->credentials.provider))
			return false;
	return true;
}

static bool note_stranger(struct policy_bundle *bundle, const struct policy_binary *binary)
{
	struct arena *arena = &bundle->policy->arena;
	if (binary->glob || binary->is_any_program || table_get(&bundle->named, binary->path))
		return true;
	struct policy_binary *copy = arena_array(arena, 1, sizeof *copy);
	return copy && arena_copy(arena, binary->path, &copy->path) && note_binary(bundle, copy, true);
}

bool policy_bundle_follow_links_of(struct policy_bundle *bundle, const json_t *exported, struct error *err)
{
	AUTO(policy_freep) struct policy *policy = policy_import(exported, err);
	for (const struct policy_source *source = policy ? policy->sources : NULL; source;
	     source = source->next)
		CONF_EACH (struct policy_entry, entry, source->document.network_policies)
			CONF_EACH (struct policy_binary, binary, entry->binaries)
				if (!note_stranger(bundle, binary))
					return error_memory(err);
	return policy;
}

static bool note_sections(struct policy_sandbox *sandbox, const struct policy_document *document,
			  struct arena *arena)
{
	const struct policy_filesystem *files = &document->filesystem_policy;
	if (!conf_is_empty(files->node)) {
		sandbox->has_filesystem_policy = true;
		sandbox->include_workdir &= files->include_workdir;
	}
	sandbox->landlock_required |= document->landlock.compatibility == LANDLOCK_HARD_REQUIREMENT;
	if (!sandbox->run_as_user)
		sandbox->run_as_user = (const char *)document->process.run_as_user.at;
	if (!sandbox->run_as_group)
		sandbox->run_as_group = (const char *)document->process.run_as_group.at;
	return add_strings(arena, &sandbox->read_only, files->read_only) &&
	       add_strings(arena, &sandbox->read_write, files->read_write);
}

bool policy_read_sections(const struct policy *policy, struct arena *arena, struct policy_sandbox *sandbox)
{
	*sandbox = (struct policy_sandbox){ .include_workdir = true };
	for (const struct policy_source *source = policy->sources; source; source = source->next)
		if (!note_sections(sandbox, &source->document, arena))
			return false;
	return true;
}

bool policy_bundle_finish(struct policy_bundle *bundle, bool resolve_symlinks, struct error *err)
{
	if (!policy_read_sections(bundle->policy, &bundle->policy->arena, &bundle->sandbox))
		return error_memory(err);
	for (const struct policy_source *source = bundle->policy->sources; source; source = source->next) {
		CONF_EACH (struct policy_entry, entry, source->document.network_policies)
			if (!note_entry(bundle, entry, resolve_symlinks))
				return error_memory(err);
	}
	return policy_finish(bundle->policy, err);
}

const struct policy_sandbox *policy_bundle_sandbox(const struct policy_bundle *bundle)
{
	return &bundle->sandbox;
}

struct policy_strings policy_bundle_warnings(const struct policy_bundle *bundle)
{
	const struct buffer *warnings = &bundle->policy->warnings;
	return (struct policy_strings){ (void *)warnings->memory, buffer_len(warnings) / sizeof(char *) };
}

const struct policy *policy_bundle_policy(const struct policy_bundle *bundle)
{
	return bundle->policy;
}

/* The export is {"sources": [[KIND, NAME, TEXT]...], "links": [[PATH, TARGET]...]}. Names, texts and paths
 * need not be UTF-8, so they travel in hexadecimal. */

json_t *policy_bundle_export(const struct policy_bundle *bundle)
{
	json_auto_t *sources = json_array(), *links = json_array();
	size_t cursor = 0;
	for (const struct policy_source *source = bundle->policy->sources; source; source = source->next)
		if (json_array_append_new(sources,
					  json_pack("[ioo]", source->kind, export_bytes(source->name),
						    export_bytes(source->text))))
			return NULL;
	for (const struct policy_binary *binary; (binary = table_next(&bundle->named, &cursor));)
		if (binary->resolved.len &&
		    json_array_append_new(links, json_pack("[oo]", export_bytes(binary->path),
							   export_bytes(binary->resolved))))
			return NULL;
	return json_pack("{sO sO}", "sources", sources, "links", links);
}
