#include "cli/serve_volumes.h"

#include "conf/json.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* NULL unless it is a link. */
static json_t *target_of(const char *link)
{
	char target[PATH_MAX];
	ssize_t len = readlink(link, target, sizeof target);
	return len > 0 ? json_printable(slice_of(target, (size_t)len)) : NULL;
}

static bool is_older(const char *link, struct timespec moment)
{
	struct stat status;
	return lstat(link, &status) == 0 &&
	       (status.st_ctim.tv_sec != moment.tv_sec ? status.st_ctim.tv_sec < moment.tv_sec
						       : status.st_ctim.tv_nsec < moment.tv_nsec);
}

static void add_above(json_t *volumes, const char *path, struct timespec since)
{
	for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
		char link[PATH_MAX];
		snprintf(link, sizeof link, "%.*s/..data", (int)(slash - path), path);
		json_auto_t *target = target_of(link);
		if (target && !json_object_get(volumes, link))
			json_object_set(volumes, link, is_older(link, since) ? target : json_null());
	}
}

void serve_volumes_add(json_t *volumes, const json_t *files, struct timespec since)
{
	JSON_EACH (path, json_object_get(files, "hidden"))
		add_above(volumes, json_string_value(path), since);
	JSON_EACH (path, json_object_get(files, "inputs"))
		add_above(volumes, json_string_value(path), since);
}

bool serve_volumes_changed(json_t *volumes)
{
	bool has_changed = false;
	const char *link;
	json_t *seen;
	json_object_foreach (volumes, link, seen) {
		json_auto_t *target = target_of(link);
		if (target && !json_equal(target, seen) && json_object_set(volumes, link, target) == 0)
			has_changed = true;
	}
	return has_changed;
}
