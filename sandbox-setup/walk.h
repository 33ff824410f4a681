/* Reading directories, and visiting a tree of them. */
#pragma once

#include "common/base.h"

#include <dirent.h>

DEFINE_CLEANUP(DIR *, closedir)

/* Like opendir, from `parent`, and `name` may not be a link. */
DIR *walk_open(int parent, const char *name);

/* Like readdir, without . and .., and with d_type always set. `directory` may be NULL. */
const struct dirent *walk_next(DIR *directory);

struct walk_step {
	const char *directory;
	int directory_fd;
	const char *name;
	unsigned char type; /* DT_DIR and so on */
};

/* Returns whether to enter the step, if it is a directory. */
typedef bool walk_visitor(void *context, const struct walk_step *step);

/* Visits the entries of at most `limit` directories, nearest first. Follows no link, and passes over what
 * it cannot read. */
void walk_tree(const char *root, size_t limit, walk_visitor *visit, void *context);
