#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

bool file_read_fd(int fd, const char *name, struct buffer *out, struct error *err)
{
	uint8_t chunk[16 * KIB];
	ssize_t len;
	while ((len = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) > 0)
		if (!buffer_add(out, slice_of(chunk, (size_t)len)))
			break;
	if (out->wipe)
		explicit_bzero(chunk, sizeof chunk);
	if (len < 0)
		return error_errno(err, "cannot read %s", name);
	if (len > 0 && (size_t)len > out->limit - buffer_len(out))
		return error_limit(err, "%s is larger than the limit of %zu bytes", name, out->limit);
	return len == 0 || error_memory(err);
}

bool file_read(const char *path, struct buffer *out, struct error *err)
{
	AUTO(fd_closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return error_errno(err, "cannot open %s", path);
	return file_read_fd(fd, path, out, err);
}

bool file_read_line(const char *path, struct buffer *out, struct error *err)
{
	AUTO(buffer_free) struct buffer text = buffer_for_secrets(4 * KIB);
	if (!file_read(path, &text, err))
		return false;
	struct slice rest = buffer_slice(&text), line;
	slice_skip(&rest, SLICE("\xef\xbb\xbf"));
	slice_cut(&rest, '\n', &line);
	line.len -= slice_ends_with(line, SLICE("\r"));
	return line.len ? buffer_add(out, line) || error_memory(err)
			: error_invalid(err, "%s holds no password or key", path);
}

bool file_write_all(int fd, struct slice bytes)
{
	while (bytes.len) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.at, bytes.len));
		if (written < 0)
			return false;
		bytes = slice_after(bytes, (size_t)written);
	}
	return true;
}

bool file_make_directories(const char *path, struct error *err)
{
	AUTO(freep) char *partial = strdup(path);
	if (!partial)
		return error_memory(err);
	for (size_t end = 1, len = strlen(path); end <= len; end++) {
		if (end < len && path[end] != '/')
			continue;
		partial[end] = '\0';
		if (mkdir(partial, 0700) != 0 && errno != EEXIST)
			return error_errno(err, "cannot create the directory %s", partial);
		partial[end] = path[end];
	}
	return true;
}

static const char *variable_if_absolute(const char *name)
{
	const char *value = getenv(name);
	return value && *value == '/' ? value : NULL;
}

char *file_state_path(const char *relative, struct error *err)
{
	/* A relative path would be in the workspace, where an earlier sandbox may have left a store. */
	const char *base = variable_if_absolute("POSTERN_HOME");
	if (!base && slice_of_string(getenv("POSTERN_HOME")).len) {
		error_invalid(err, "POSTERN_HOME must be an absolute path");
		return NULL;
	}
	const char *below = "";
	if (!base) {
		base = variable_if_absolute("XDG_STATE_HOME");
		below = FILE_STATE_BELOW_XDG;
	}
	if (!base) {
		base = variable_if_absolute("HOME");
		below = FILE_STATE_BELOW_HOME;
	}
	if (!base) {
		const struct passwd *user = getpwuid(geteuid());
		base = user ? user->pw_dir : NULL;
	}
	char *path;
	if (!base)
		error_invalid(err, "no place for Postern's state: set POSTERN_HOME or HOME");
	else if (asprintf(&path, "%s%s%s%s", base, below, *relative ? "/" : "", relative) < 0)
		error_memory(err);
	else
		return path;
	return NULL;
}
