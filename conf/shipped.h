/* Files under conf/ that are built into the executable. Add one to SHIPPED_FILES in conf/build.mk. */
#pragma once

#include "common/slice.h"

struct shipped_file {
	const char *folder; /* "profiles" */
	const char *name;   /* without its suffix */
	struct slice text;
};

/* Ends with a zeroed row. */
extern const struct shipped_file shipped_files[];

/* NULL if there is none. */
static inline const struct shipped_file *shipped_find(const char *folder, const char *name)
{
	for (const struct shipped_file *file = shipped_files; file->name; file++)
		if (strcmp(file->folder, folder) == 0 && strcmp(file->name, name) == 0)
			return file;
	return NULL;
}
