/* Whole-file reads and writes, and Postern's state directory. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Append everything to *out. Passing its limit is an ERROR_LIMIT. `name` is for the message. */
MUST_CHECK bool file_read(const char *path, struct buffer *out, struct error *err);
MUST_CHECK bool file_read_fd(int fd, const char *name, struct buffer *out, struct error *err);

/* Appends a password or key: the first line, without a byte order mark or line break. */
MUST_CHECK bool file_read_line(const char *path, struct buffer *out, struct error *err);

/* On failure errno says why. */
bool file_write_all(int fd, struct slice bytes);

/* Creates a directory and its missing parents, for the owner alone. */
MUST_CHECK bool file_make_directories(const char *path, struct error *err);

#define FILE_STATE_BELOW_XDG "/postern"
#define FILE_STATE_BELOW_HOME "/.local/state/postern"

/* `relative`, which may be empty, under $POSTERN_HOME (default: $XDG_STATE_HOME/postern). Creates
 * nothing. The caller frees it. */
char *file_state_path(const char *relative, struct error *err);
