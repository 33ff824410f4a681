/* The lines of a log, oldest first: its numbered files, then the file itself, and on across rotations. It
 * takes no lock, so it cannot hold up a proxy. */
#pragma once

#include "common/error.h"
#include "common/slice.h"

#define AUDIT_READER_LINE_LIMIT (4 * MIB)

struct audit_reader;

struct audit_reader_options {
	const char *path;    /* "-" is standard input */
	bool follows;        /* the file may be missing yet, and half a line is waited for */
	uint64_t last_bytes; /* starts about this far before the end; 0 for the beginning */
};

/* A missing log is an ERROR_SYSTEM with ENOENT. */
struct audit_reader *audit_reader_open(const struct audit_reader_options *options, struct error *err);
void audit_reader_free(struct audit_reader *reader);
DEFINE_CLEANUP(struct audit_reader *, audit_reader_free)

/* Whether `last_bytes` left anything out. */
bool audit_reader_has_skipped(const struct audit_reader *reader);

/* Borrowed until the next call. */
struct audit_line {
	struct slice text; /* without its line end; only the beginning of a line that is past the limit */
	bool is_ended;
	const char *file;
	uint64_t file_number; /* 0 for the file itself */
	uint64_t number;      /* in the file, from 1; 0 if the file was not read from its beginning */
	uint64_t end_offset;
};

enum audit_read {
	AUDIT_READ_FAILED,
	AUDIT_READ_LINE,
	AUDIT_READ_WAIT, /* only when following: call again, a little later */
	AUDIT_READ_END,
};

MUST_CHECK enum audit_read audit_reader_next(struct audit_reader *reader, struct audit_line *line,
					     struct error *err);
