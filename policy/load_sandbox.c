/* Checks of the sections that the sandbox applies. */
#include "policy/load.h"

enum { MAX_PATHS = 256, MAX_PATH_BYTES = 4096 };

static bool check_path(struct loading *l, const struct conf_node *path, bool is_writable)
{
	struct slice rest = path->text, component;
	bool is_root = true;
	if (!slice_starts_with(rest, SLICE("/")))
		return conf_error(l->err, path, "`%.*s` is not an absolute path", SLICE_ARGS(rest));
	if (rest.len > MAX_PATH_BYTES)
		return conf_error(l->err, path, "this path is longer than %d bytes", MAX_PATH_BYTES);
	while (rest.len) {
		slice_cut(&rest, '/', &component);
		if (slice_equal(component, SLICE("..")))
			return conf_error(l->err, path, "a path may not have a `..` component");
		is_root &= !component.len || slice_equal(component, SLICE("."));
	}
	return !(is_root && is_writable) ||
	       conf_error(l->err, path, "the whole file system may not be `read_write`");
}

static bool check_paths(struct loading *l, const struct conf_node *paths, bool is_writable)
{
	for (size_t i = 0; paths && i < paths->count; i++)
		if (!check_path(l, paths->items[i], is_writable))
			return false;
	return true;
}

static bool check_identity(struct loading *l, const struct conf_node *process, const char *key)
{
	const struct conf_node *value = conf_find(process, key);
	uint64_t id;
	return conf_is_empty(value) || slice_equal(value->text, SLICE("sandbox")) ||
	       (slice_to_uint(value->text, UINT32_MAX - 1, &id) && id) ||
	       conf_error(l->err, value, "`%s` must be `sandbox` or a number from 1 to %u", key,
			  UINT32_MAX - 1);
}

bool load_sandbox_sections(struct loading *l, const struct policy_document *document)
{
	const struct policy_filesystem *files = &document->filesystem_policy;
	if (files->read_only.count + files->read_write.count > MAX_PATHS)
		return conf_error(l->err, files->node, "`filesystem_policy` may list at most %d paths",
				  MAX_PATHS);
	return check_paths(l, conf_find(files->node, "read_only"), false) &&
	       check_paths(l, conf_find(files->node, "read_write"), true) &&
	       check_identity(l, document->process.node, "run_as_user") &&
	       check_identity(l, document->process.node, "run_as_group");
}
