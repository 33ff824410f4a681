#include "container/rootfs.h"

#include "sandbox-setup/inside.h"
#include "sandbox-setup/view.h"
#include "sandbox-setup/walk.h"

#include <fnmatch.h>
#include <stdio.h>

static const char *const system_directories[] = { "bin",   "boot",  "dev",    "etc",     "gnu", "lib",
						  "lib32", "lib64", "libx32", "nix",     "opt", "proc",
						  "sbin",  "sys",   "usr",    ".postern" };

/* Images keep their application in these, and no system's libraries. */
static const char *const application_directories[] = { "/usr/src/?*", "/opt/?*" };

struct rootfs {
	struct spec *spec;
	int fd;
	json_t *binds;
};

bool rootfs_follow(int root, const char *path, char *real)
{
	inside_resolve(root, slice_of_string(path), real);
	return *real;
}

static bool is_system_directory(struct slice name)
{
	for (size_t i = 0; i < COUNT_OF(system_directories); i++)
		if (slice_equal(name, slice_of_string(system_directories[i])))
			return true;
	return false;
}

static bool may_be_workdir(const char *path)
{
	for (size_t i = 0; i < COUNT_OF(application_directories); i++)
		if (fnmatch(application_directories[i], path, 0) == 0)
			return true;
	return !is_system_directory(slice_of(path + 1, strcspn(path + 1, "/")));
}

static bool is_covered_by(const json_t *mounts, const char *path)
{
	JSON_EACH (mount, mounts)
		if (path_within(path, json_text_at(mount, "destination")))
			return true;
	return false;
}

/* The runtime follows links in a source on the host, so `real` has none. */
static void unlock(struct rootfs *rootfs, const char *real)
{
	json_t *config = rootfs->spec->json;
	if (is_covered_by(json_object_get(config, "mounts"), real) || is_covered_by(rootfs->binds, real))
		return;
	json_auto_t *source =
		json_sprintf("%s%s", json_text_at(json_object_get(config, "root"), "path"), real);
	/* A name that is not UTF-8 stays read-only. */
	if (source)
		spec_append(rootfs->spec, rootfs->binds,
			    spec_new_bind(json_string_value(source), real, true));
}

static bool unlock_usual(struct rootfs *rootfs, struct error *err)
{
	AUTO(closedirp) DIR *directory = walk_open(rootfs->fd, ".");
	if (!directory)
		return error_errno(err, "cannot list its root");
	for (const struct dirent *entry; (entry = walk_next(directory));) {
		char path[NAME_MAX + 2];
		snprintf(path, sizeof path, "/%s", entry->d_name);
		if (entry->d_type == DT_DIR && !is_system_directory(slice_of_string(entry->d_name)))
			unlock(rootfs, path);
	}
	return true;
}

static bool unlock_listed(struct rootfs *rootfs, const json_t *paths, bool must_exist, struct error *err)
{
	char real[PATH_MAX];
	JSON_EACH (item, paths) {
		const char *path = json_string_value(item);
		if (rootfs_follow(rootfs->fd, path, real))
			unlock(rootfs, real);
		else if (must_exist && !is_covered_by(json_object_get(rootfs->spec->json, "mounts"), path))
			return error_invalid(err, "--write names a path in the container, which has no %s",
					     path);
	}
	return true;
}

static bool unlock_unasked(struct rootfs *rootfs, const json_t *terms, struct error *err)
{
	const json_t *listed = json_object_get(terms, "only_listed");
	char workdir[PATH_MAX];
	if (!(listed ? unlock_listed(rootfs, listed, false, err) : unlock_usual(rootfs, err)))
		return false;
	if (json_is_true(json_object_get(terms, "workdir")) &&
	    rootfs_follow(rootfs->fd, json_text_at(json_object_get(rootfs->spec->json, "process"), "cwd"),
			  workdir) &&
	    may_be_workdir(workdir))
		unlock(rootfs, workdir);
	return true;
}

bool rootfs_lock(struct spec *spec, int root, const json_t *terms, struct error *err)
{
	json_t *settings = json_object_get(spec->json, "root");
	json_t *read_only = spec_array(spec, spec_object(spec, spec->json, "linux"), "readonlyPaths");
	JSON_EACH (path, json_object_get(terms, "read"))
		spec_append(spec, read_only, json_incref(path));
	/* Or one process could write another's memory. The runtime has set its sysctls by then. */
	spec_append(spec, read_only, json_string("/proc"));
	if (spec_lists(json_object_get(terms, "write"), "/"))
		return true;

	json_auto_t *binds = json_array();
	struct rootfs rootfs = { spec, root, binds };
	if ((!json_is_true(json_object_get(settings, "readonly")) && !unlock_unasked(&rootfs, terms, err)) ||
	    !unlock_listed(&rootfs, json_object_get(terms, "write"), true, err))
		return false;
	spec->failed |= json_array_extend(binds, spec_array(spec, spec->json, "mounts")) != 0;
	spec_set(spec, spec->json, "mounts", MOVE(binds));
	spec_set(spec, settings, "readonly", json_true());
	return true;
}
