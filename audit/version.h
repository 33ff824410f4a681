/* The version of the log's format, which each record has as its last number named "v". */
#pragma once

#include "common/error.h"
#include "common/slice.h"

enum { AUDIT_LOG_VERSION = 1 };

/* Refuses a line from a newer Postern. It needs only the line's end, and passes one that has no version. */
MUST_CHECK bool audit_version_check(struct slice line, const char *file, struct error *err);

/* The same for the last record of an open file. */
MUST_CHECK bool audit_version_check_file(int fd, const char *file, struct error *err);
