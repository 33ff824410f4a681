/* Notices when Kubernetes replaces a mounted ConfigMap or Secret. It does so all at once, by swapping the
 * link
 * `..data` in the volume. Other files are not watched, since one could be read half written. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* `volumes` is an object, at first empty: where each link led when it was last looked at. */

/* Adds the volumes that hold these `files` (serve_files.h). A new one counts as changed if it was swapped at
 * or after `since`, as its files may have been read before that. */
void serve_volumes_add(json_t *volumes, const json_t *files, struct timespec since);

/* Whether any has been swapped since the last call. */
bool serve_volumes_changed(json_t *volumes);
