/* Each mount is judged as a view of its own, with the source at its host path. */
#include "container/volumes.h"

#include "sandbox-setup/sweep.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

struct volume {
	struct arena arena;
	struct view view;
	const char *source, *destination;
	mode_t mode;
};

static void volume_free(struct volume *volume)
{
	arena_free(&volume->arena);
}

/* On failure errno says why. The view then still has the path as it was given. */
static bool volume_open(struct volume *volume, const char *source, const char *destination, bool is_writable)
{
	*volume = (struct volume){ .arena = arena_with_limit(16 * MIB),
				   .view.arena = &volume->arena,
				   .destination = destination };
	char real[PATH_MAX];
	struct stat status = { .st_mode = S_IFDIR };
	bool is_found = realpath(source, real) && stat(real, &status) == 0;
	int number = errno;
	volume->source = view_printf(&volume->view, "%s", is_found ? real : source);
	volume->mode = status.st_mode;
	view_add(&volume->view, (struct view_entry){ .kind = VIEW_SHARE,
						     .path = volume->source,
						     .source = volume->source,
						     .mode = status.st_mode,
						     .writable = is_writable,
						     .named = true });
	errno = number;
	return is_found;
}

static bool anchor(struct spec *spec, json_t *object, const char *key, const char *bundle)
{
	const char *path = json_text_at(object, key);
	if (*path && *path != '/')
		spec_set(spec, object, key, json_sprintf("%s/%s", bundle, path));
	return *json_text_at(object, key) == '/';
}

bool volumes_anchor(struct spec *spec, const char *bundle, struct error *err)
{
	JSON_EACH (mount, json_object_get(spec->json, "mounts"))
		if (spec_is_bind(mount) && !anchor(spec, mount, "source", bundle))
			return error_invalid(err, "the mount at %s has no source",
					     json_text_at(mount, "destination"));
	return anchor(spec, json_object_get(spec->json, "root"), "path", bundle) ||
	       error_invalid(err, "its configuration has no root.path");
}

static bool check_kind(const struct volume *volume, struct error *err)
{
	struct statfs system;
	if (statfs(volume->source, &system) != 0)
		return error_errno(err, "cannot look at %s", volume->source);
	bool is_kernels = system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
			  system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC ||
			  system.f_type == DEVPTS_SUPER_MAGIC || path_within("/dev", volume->source) ||
			  path_within(volume->source, "/sys");
	return (!is_kernels && !S_ISBLK(volume->mode)) ||
	       error_invalid(
		       err, "%s would let it reach the host's processes, terminals or disks: do not mount it",
		       volume->source);
}

/* Where the volume has this file of the host's, or NULL. Its source may be a bind mount or an overlay of a
 * directory above the file, and these keep the names and inode numbers of what they show. */
static const char *find_within(struct volume *volume, const char *path)
{
	char real[PATH_MAX], followed[PATH_MAX];
	struct stat wanted, found;
	if (!realpath(path, real) || stat(real, &wanted) != 0)
		return NULL;
	for (const char *tail = real;; tail = strchrnul(tail + 1, '/')) {
		const char *place = view_printf(&volume->view, "%s%s", volume->source, tail);
		if (lstat(place, &found) == 0 && found.st_ino == wanted.st_ino &&
		    (*tail || found.st_dev == wanted.st_dev) && realpath(place, followed) &&
		    strcmp(place, followed) == 0)
			return place;
		if (!*tail)
			return NULL;
	}
}

static bool check_hidden(struct volume *volume, const json_t *terms, struct error *err)
{
	JSON_EACH (item, json_object_get(terms, "hidden")) {
		const char *path = json_string_value(item);
		char real[PATH_MAX];
		bool is_shown = realpath(path, real) &&
				(path_within(real, volume->source) || path_within(volume->source, real));
		/* Even a file that is not there yet must not be put there. */
		if (is_shown || find_within(volume, path) || view_can_steer(&volume->view, path))
			return error_invalid(
				err,
				"the mount of %s would show it %s, which is Postern's: mount less, "
				"or keep that elsewhere",
				volume->source, path);
	}
	return true;
}

static bool check_sockets(struct volume *volume, struct error *err)
{
	const char *socket = S_ISSOCK(volume->mode) ? volume->source : NULL;
	if (S_ISDIR(volume->mode) && !sweep_sockets(&volume->view, err))
		return false;
	for (const struct view_entry *entry = volume->view.entries; entry; entry = entry->next)
		if (entry->kind == VIEW_COVER)
			socket = entry->path;
	return !socket ||
	       error_invalid(
		       err,
		       "the socket %s would be a route out: do not mount it, or accept that with --write %s",
		       socket, volume->destination);
}

static json_t *bind_within(struct volume *volume, const char *path, bool is_writable)
{
	return spec_new_bind(
		path, view_printf(&volume->view, "%s%s", volume->destination, path + strlen(volume->source)),
		is_writable);
}

/* A mount point can be neither renamed nor removed. */
static bool protect(struct spec *spec, struct volume *volume, const char *input, json_t *guards,
		    struct error *err)
{
	struct view *view = &volume->view;
	char real[PATH_MAX];
	if (!realpath(input, real))
		return true;
	/* What is mounted below a read-only volume stays writable. */
	bool is_shown = view_showing(view, real);
	view->pins = NULL;
	view_protect(view, input);
	size_t place = json_array_size(guards);
	/* The deepest comes first. */
	for (const struct view_pin *pin = view->pins; pin; pin = pin->next) {
		const char *path = view_printf(view, "%s/%s", pin->directory, pin->name);
		struct stat status;
		if (lstat(path, &status) != 0 || S_ISLNK(status.st_mode))
			return error_invalid(err, "it could change the link %s: name %s itself", path, real);
		if (strcmp(path, real) == 0)
			continue;
		json_t *bind = bind_within(volume, path, true);
		bool is_known = false;
		JSON_EACH (guard, guards)
			is_known |= json_equal(guard, bind);
		if (is_known)
			json_decref(bind);
		else
			spec->failed |= json_array_insert_new(guards, place, bind) != 0;
	}
	if (is_shown)
		spec_append(spec, guards, bind_within(volume, real, false));
	return true;
}

/* Adds to `mounts` those that must follow the volume's own. */
static bool guard_volume(struct spec *spec, struct volume *volume, const json_t *terms, json_t *mounts,
			 struct error *err)
{
	json_auto_t *guards = json_array();
	bool is_root = !*volume->destination;
	if (!check_hidden(volume, terms, err) || !check_kind(volume, err) ||
	    (!is_root && !spec_lists(json_object_get(terms, "write"), volume->destination) &&
	     !check_sockets(volume, err)))
		return false;
	JSON_EACH (path, json_object_get(terms, "inputs")) {
		if (is_root && view_can_steer(&volume->view, json_string_value(path)))
			return error_invalid(err, "its root file system holds %s, which steers Postern",
					     json_string_value(path));
		const char *alias = is_root ? NULL : find_within(volume, json_string_value(path));
		char real[PATH_MAX];
		if (!protect(spec, volume, json_string_value(path), guards, err) ||
		    (alias && realpath(json_string_value(path), real) && strcmp(alias, real) != 0 &&
		     !protect(spec, volume, alias, guards, err)))
			return false;
	}
	return (!volume->view.failed && json_array_extend(mounts, guards) == 0) || error_memory(err);
}

static bool check_layer(struct slice path, bool is_writable, const json_t *terms, struct error *err)
{
	char source[PATH_MAX];
	if (!slice_starts_with(path, SLICE("/")) || slice_has_byte(path, '\\') ||
	    !slice_to_string(path, source, sizeof source))
		return error_invalid(err, "an overlay's layer needs a plain absolute path, not `%.*s`",
				     SLICE_ARGS(path));
	AUTO(volume_free) struct volume layer;
	if (!volume_open(&layer, source, "", is_writable))
		return error_errno(err, "cannot mount %s", source);
	if (!check_hidden(&layer, terms, err) || !check_kind(&layer, err))
		return false;
	JSON_EACH (input, json_object_get(terms, "inputs"))
		if (view_can_steer(&layer.view, json_string_value(input)))
			return error_invalid(err, "the overlay's layer %s holds %s, which steers Postern",
					     source, json_string_value(input));
	return true;
}

/* Its options name the host's directories: lowerdir=A:B, upperdir=C and the like. */
static bool check_overlay(const json_t *mount, const json_t *terms, struct error *err)
{
	JSON_EACH (item, json_object_get(mount, "options")) {
		for (struct slice rest = slice_of_string(json_string_value(item)), paths, key, path;
		     rest.len;) {
			slice_cut(&rest, ',', &paths);
			slice_cut(&paths, '=', &key);
			bool is_lower = slice_starts_with(key, SLICE("lowerdir")) ||
					slice_starts_with(key, SLICE("datadir"));
			while (paths.len && (is_lower || slice_equal(key, SLICE("upperdir")))) {
				slice_cut(&paths, ':', &path);
				if (path.len && !check_layer(path, !is_lower, terms, err))
					return false;
			}
		}
	}
	return true;
}

/* An earlier run may have put a link there, to what the user never meant to mount. */
static bool check_other_sources(const struct spec *spec, struct volume *volume, struct error *err)
{
	JSON_EACH (other, json_object_get(spec->json, "mounts"))
		if (spec_is_bind(other) &&
		    view_is_diverted(&volume->view, json_text_at(other, "source"), err))
			return false;
	return true;
}

static bool check_new_file_system(const json_t *mount, struct error *err)
{
	static const char *const harmless[] = { "tmpfs", "devpts", "mqueue" };
	const char *type = json_text_at(mount, "type");
	for (size_t i = 0; i < COUNT_OF(harmless); i++)
		if (strcmp(type, harmless[i]) == 0)
			return true;
	bool is_for_reading =
		strcmp(type, "sysfs") == 0 || strcmp(type, "cgroup") == 0 || strcmp(type, "cgroup2") == 0;
	return (is_for_reading ? !spec_is_writable(mount)
			       : strcmp(type, "proc") == 0 && json_says(mount, "destination", "/proc")) ||
	       error_invalid(err, "it may not have a%s %s file system at %s",
			     is_for_reading ? " writable" : "", type, json_text_at(mount, "destination"));
}

static const char *root_of(const json_t *config)
{
	return json_text_at(json_object_get(config, "root"), "path");
}

static bool guard_mount(struct spec *spec, json_t *mount, const json_t *terms, json_t *mounts,
			struct error *err)
{
	const char *source = json_text_at(mount, "source"), *destination = json_text_at(mount, "destination");
	/* A rootless bundle borrows the host's, as one with the host's network cannot have its own. */
	if (spec_is_bind(mount) && strcmp(source, "/sys") == 0 && strcmp(destination, "/sys") == 0) {
		spec_append(spec, mounts,
			    json_pack("{ss ss ss s[ssss]}", "type", "sysfs", "source", "sysfs", "destination",
				      "/sys", "options", "ro", "nosuid", "nodev", "noexec"));
		return true;
	}
	if (*destination != '/' || !destination[1])
		return error_invalid(err, "it may not have a mount at `%s`", destination);
	spec_append(spec, mounts, json_incref(mount));
	if (!spec_is_bind(mount))
		return json_says(mount, "type", "overlay") ? check_overlay(mount, terms, err)
							   : check_new_file_system(mount, err);
	AUTO(volume_free) struct volume volume;
	if (!volume_open(&volume, source, destination, spec_is_writable(mount)))
		return error_errno(err, "cannot mount %s", source);
	if (view_can_steer(&volume.view, root_of(spec->json)))
		return error_invalid(err, "through the mount of %s it could change its own root, %s", source,
				     root_of(spec->json));
	return check_other_sources(spec, &volume, err) && guard_volume(spec, &volume, terms, mounts, err);
}

bool volumes_guard(struct spec *spec, const json_t *terms, struct error *err)
{
	json_auto_t *mounts = json_array();
	AUTO(volume_free) struct volume root;
	if (!volume_open(&root, root_of(spec->json), "", true))
		return error_errno(err, "cannot find its root, %s", root_of(spec->json));
	if (!guard_volume(spec, &root, terms, mounts, err))
		return false;
	bool has_proc = false;
	JSON_EACH (mount, json_object_get(spec->json, "mounts")) {
		if (!guard_mount(spec, mount, terms, mounts, err))
			return false;
		if (json_says(mount, "destination", "/proc"))
			has_proc = json_says(mount, "type", "proc") && !spec_is_bind(mount);
	}
	spec_set(spec, spec->json, "mounts", MOVE(mounts));
	return has_proc || error_invalid(err, "it needs a /proc of its own");
}

static bool source_can_steer(const char *source, const char *path)
{
	AUTO(volume_free) struct volume volume;
	volume_open(&volume, source, "", true);
	return view_can_steer(&volume.view, path);
}

bool volumes_can_steer(const json_t *config, const char *path)
{
	JSON_EACH (mount, json_object_get(config, "mounts"))
		if (spec_is_bind(mount) && spec_is_writable(mount) &&
		    source_can_steer(json_text_at(mount, "source"), path))
			return true;
	return source_can_steer(root_of(config), path);
}
