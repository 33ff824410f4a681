#include "policy/export.h"

#include "common/table.h"
#include "common/text.h"
#include "policy/load.h"

#include <openssl/evp.h>

static bool import_bytes(const json_t *array, size_t index, struct arena *arena, struct slice *bytes,
			 struct error *err)
{
	const json_t *string = json_array_get(array, index);
	struct slice hex = slice_of(json_string_value(string), json_string_length(string));
	uint8_t *out = arena_alloc(arena, hex.len / 2);
	*bytes = slice_of(out, hex.len / 2);
	return (out && hex.at && slice_from_hex(hex, out)) ||
	       error_invalid(err, "the exported policy is damaged");
}

static bool import_source(struct policy *policy, const json_t *source, struct error *err)
{
	AUTO(arena_free) struct arena scratch = arena_with_limit(2 * CONF_MAX_TEXT);
	json_int_t kind = json_integer_value(json_array_get(source, 0));
	struct slice name, text;
	if (kind < SOURCE_POLICY || kind > SOURCE_APPROVAL)
		return error_invalid(err, "the exported policy has an unknown kind of source");
	return import_bytes(source, 1, &scratch, &name, err) &&
	       import_bytes(source, 2, &scratch, &text, err) &&
	       policy_add_source(policy, (enum source_kind)kind, name, text, err);
}

static bool import_links(struct policy *policy, const json_t *links, struct error *err)
{
	AUTO(table_free) struct table targets = { 0 };
	for (size_t i = 0; i < json_array_size(links); i++) {
		struct slice path, *target = arena_alloc(&policy->arena, sizeof *target);
		if (!target)
			return error_memory(err);
		if (!import_bytes(json_array_get(links, i), 0, &policy->arena, &path, err) ||
		    !import_bytes(json_array_get(links, i), 1, &policy->arena, target, err))
			return false;
		if (!table_put(&targets, path, target))
			return error_memory(err);
	}
	for (const struct policy_source *source = policy->sources; source; source = source->next)
		CONF_EACH (struct policy_entry, entry, source->document.network_policies)
			CONF_EACH (struct policy_binary, binary, entry->binaries) {
				const struct slice *target = table_get(&targets, binary->path);
				binary->resolved = target ? *target : SLICE_EMPTY;
			}
	return true;
}

bool policy_import_sources(struct policy *policy, const json_t *exported, struct error *err)
{
	const json_t *sources = json_object_get(exported, "sources");
	bool ok = json_is_array(sources) || error_invalid(err, "the exported policy has no sources");
	for (size_t i = 0; ok && i < json_array_size(sources); i++)
		ok = import_source(policy, json_array_get(sources, i), err);
	return ok;
}

struct policy *policy_import(const json_t *exported, struct error *err)
{
	AUTO(policy_freep) struct policy *policy = policy_new();
	bool ok = (policy || error_memory(err)) && policy_import_sources(policy, exported, err);
	return ok && import_links(policy, json_object_get(exported, "links"), err) &&
			       policy_finish(policy, err)
		       ? MOVE(policy)
		       : NULL;
}

json_t *policy_export_replace_files(const json_t *exported, const json_t *replacement)
{
	json_auto_t *sources = json_deep_copy(json_object_get(replacement, "sources"));
	json_auto_t *links = json_array();
	AUTO(table_free) struct table relinked = { 0 };
	size_t index;
	json_t *item;
	json_array_foreach (json_object_get(exported, "sources"), index, item)
		if (json_integer_value(json_array_get(item, 0)) != SOURCE_POLICY &&
		    json_array_append(sources, item) != 0)
			return NULL;
	json_array_foreach (json_object_get(replacement, "links"), index, item)
		if (json_array_append_new(links, json_deep_copy(item)) != 0 ||
		    !table_put(&relinked, slice_of_string(json_string_value(json_array_get(item, 0))), item))
			return NULL;
	json_array_foreach (json_object_get(exported, "links"), index, item)
		if (!table_get(&relinked, slice_of_string(json_string_value(json_array_get(item, 0)))) &&
		    json_array_append(links, item) != 0)
			return NULL;
	return json_pack("{sO sO}", "sources", sources, "links", links);
}

json_t *policy_export_rebase(const json_t *base, json_t *links, const json_t *current)
{
	json_auto_t *sources = json_copy(json_object_get(base, "sources"));
	size_t index;
	json_t *source;
	json_array_foreach (json_object_get(current, "sources"), index, source)
		if (json_integer_value(json_array_get(source, 0)) == SOURCE_APPROVAL &&
		    json_array_append(sources, source) != 0)
			return NULL;
	return json_pack("{sO sO*}", "sources", sources, "links", links);
}

json_t *export_bytes(struct slice bytes)
{
	AUTO(buffer_free) struct buffer hex = buffer_with_limit(2 * bytes.len + 1);
	text_add_hex(&hex, bytes);
	return json_string_nocheck(buffer_string(&hex));
}

static bool is_approval(const json_t *source, const json_t *key)
{
	return json_integer_value(json_array_get(source, 0)) == SOURCE_APPROVAL &&
	       json_equal(json_array_get(source, 1), key);
}

bool policy_export_has_approval(const json_t *exported, const char *name)
{
	json_auto_t *key = export_bytes(slice_of_string(name));
	size_t index;
	const json_t *source;
	json_array_foreach (json_object_get(exported, "sources"), index, source)
		if (is_approval(source, key))
			return true;
	return false;
}

json_t *policy_export_set_approval(const json_t *exported, const char *name, struct slice text)
{
	json_auto_t *sources = json_array(), *key = export_bytes(slice_of_string(name));
	size_t index;
	json_t *source;
	json_array_foreach (json_object_get(exported, "sources"), index, source) {
		if (!is_approval(source, key) && json_array_append(sources, source) != 0)
			return NULL;
	}
	if (!key || (text.len && json_array_append_new(sources, json_pack("[iOo]", SOURCE_APPROVAL, key,
									  export_bytes(text))) != 0))
		return NULL;
	return json_pack("{sO sO*}", "sources", sources, "links", json_object_get(exported, "links"));
}

const char *policy_hash(const struct policy *policy, char text[POLICY_HASH_SIZE])
{
	AUTO(buffer_free) struct buffer hex = buffer_with_limit(POLICY_HASH_SIZE);
	uint8_t digest[SHA256_SIZE];
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool ok = context && EVP_DigestInit(context, EVP_sha256());
	for (const struct policy_source *source = policy->sources; ok && source; source = source->next)
		ok = EVP_DigestUpdate(context, source->text.at, source->text.len);
	if (ok && EVP_DigestFinal(context, digest, NULL))
		text_add_hex(&hex, slice_of(digest, sizeof digest));
	EVP_MD_CTX_free(context);
	return slice_to_string(buffer_slice(&hex), text, POLICY_HASH_SIZE) ? text : "";
}

struct slice policy_next_bound_provider(const struct policy *policy, size_t *cursor)
{
	struct slice name = SLICE_EMPTY;
	while (!name.len && *cursor < policy->endpoint_count)
		name = policy->endpoints[(*cursor)++]->credentials.provider;
	return name;
}

size_t policy_rule_count(const struct policy *policy)
{
	size_t count = 0;
	for (size_t i = 0; i < policy->endpoint_count; i++)
		count += size_max(1, policy->endpoints[i]->rules.count) +
			 policy->endpoints[i]->deny_rules.count;
	return count;
}
