/* A rotated log is NAME, after NAME.000001, NAME.000002 and so on. A numbered file is never renamed, so
 * readers need no lock. */
#pragma once

#include "common/error.h"

#include <limits.h>

struct rotation {
	int directory;
	char name[NAME_MAX + 1];
};

struct rotated_name {
	char text[NAME_MAX + 32];
};

/* Opens the directory of `path`. After a failure, still call rotation_close. */
MUST_CHECK bool rotation_open(struct rotation *rotation, const char *path, struct error *err);
void rotation_close(struct rotation *rotation);

struct rotated_name rotation_name(const struct rotation *rotation, uint64_t number);

/* The numbers in use, oldest first. */
struct rotated_files {
	uint64_t *numbers;
	size_t count;
};

/* These two set errno on failure. */
MUST_CHECK bool rotation_list(const struct rotation *rotation, struct rotated_files *files);
void rotated_files_free(struct rotated_files *files);

/* Gives NAME the next number, then removes the oldest files that do not fit in `keep_size`. */
MUST_CHECK bool rotation_rotate(const struct rotation *rotation, uint64_t keep_size);

/* 0 if the file is missing. */
uint64_t rotation_size(const struct rotation *rotation, const char *file);

/* Whether `fd` is the file that is called NAME now. */
bool rotation_is_current(const struct rotation *rotation, int fd);
