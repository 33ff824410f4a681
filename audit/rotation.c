#include "audit/rotation.h"

#include "common/slice.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

bool rotation_open(struct rotation *rotation, const char *path, struct error *err)
{
	rotation->directory = -1;
	const char *slash = strrchr(path, '/');
	AUTO(freep) char *directory = slash ? strndup(path, (size_t)(slash - path) + 1) : strdup(".");
	if (!directory)
		return error_memory(err);
	if (!slice_to_string(slice_of_string(slash ? slash + 1 : path), rotation->name,
			     sizeof rotation->name))
		return error_limit(err, "the name of the log %s is too long", path);
	rotation->directory = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return rotation->directory >= 0 || error_errno(err, "cannot open the directory of the log %s", path);
}

void rotation_close(struct rotation *rotation)
{
	fd_closep(&rotation->directory);
}

struct rotated_name rotation_name(const struct rotation *rotation, uint64_t number)
{
	struct rotated_name name;
	snprintf(name.text, sizeof name.text, "%s.%06" PRIu64, rotation->name, number);
	return name;
}

/* 0 for any other file, logrotate's NAME.1 among them. */
static uint64_t number_of(const struct rotation *rotation, const char *file)
{
	const char *dot = strrchr(file, '.');
	uint64_t number;
	return dot && slice_to_uint(slice_of_string(dot + 1), INT64_MAX, &number) &&
			       strcmp(rotation_name(rotation, number).text, file) == 0
		       ? number
		       : 0;
}

static int compare_numbers(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
	return (first > second) - (first < second);
}

bool rotation_list(const struct rotation *rotation, struct rotated_files *files)
{
	struct dirent **entries;
	int count = scandirat(rotation->directory, ".", &entries, NULL, NULL);
	if (count < 0)
		return false;
	*files = (struct rotated_files){ .numbers = calloc((size_t)count + 1, sizeof *files->numbers) };
	for (int i = 0; i < count; i++) {
		uint64_t number = number_of(rotation, entries[i]->d_name);
		if (number && files->numbers)
			files->numbers[files->count++] = number;
		free(entries[i]);
	}
	free(entries);
	if (files->numbers)
		qsort(files->numbers, files->count, sizeof *files->numbers, compare_numbers);
	return files->numbers;
}

void rotated_files_free(struct rotated_files *files)
{
	free(MOVE(files->numbers));
}

uint64_t rotation_size(const struct rotation *rotation, const char *file)
{
	struct stat status;
	return fstatat(rotation->directory, file, &status, 0) == 0 ? (uint64_t)status.st_size : 0;
}

bool rotation_rotate(const struct rotation *rotation, uint64_t keep_size)
{
	AUTO(rotated_files_free) struct rotated_files files = { 0 };
	if (!rotation_list(rotation, &files))
		return false;
	struct rotated_name name =
		rotation_name(rotation, files.count ? files.numbers[files.count - 1] + 1 : 1);
	if (renameat(rotation->directory, rotation->name, rotation->directory, name.text) != 0)
		return false;
	uint64_t total = rotation_size(rotation, name.text);
	while (files.count--) {
		name = rotation_name(rotation, files.numbers[files.count]);
		total += rotation_size(rotation, name.text);
		if (total > keep_size && unlinkat(rotation->directory, name.text, 0) != 0 && errno != ENOENT)
			return false;
	}
	return true;
}

bool rotation_is_current(const struct rotation *rotation, int fd)
{
	struct stat named, opened;
	return fstatat(rotation->directory, rotation->name, &named, 0) == 0 && fstat(fd, &opened) == 0 &&
	       named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}
