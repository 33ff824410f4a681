/* Why something failed. Code branches on `kind`; people read `cause`, which is written where the facts are
 * known and reported once, at the edge. A cause may hold untrusted bytes, so the edge escapes it.
 * It never holds a secret. */
#pragma once

#include "common/base.h"

enum error_kind {
	ERROR_INVALID, /* bad input */
	ERROR_LIMIT,   /* input past a stated limit */
	ERROR_MEMORY,
	ERROR_SYSTEM, /* `number` is the errno */
};

struct error {
	enum error_kind kind;
	int number;
	char cause[512];
};

PRINTF(3) void error_write(struct error *err, enum error_kind kind, const char *format, ...);
PRINTF(2) void error_write_errno(struct error *err, const char *format, ...);
PRINTF(2) void error_write_prefix(struct error *err, const char *format, ...);

static inline bool error_false(void)
{
	return false;
}

/* These yield false, so that a failure is one statement: `return error_invalid(err, ...)`.
 * They are macros so that static analysis sees it. */
#define error_set(err, kind, ...) (error_write(err, kind, __VA_ARGS__), error_false())
#define error_invalid(err, ...) error_set(err, ERROR_INVALID, __VA_ARGS__)
#define error_limit(err, ...) error_set(err, ERROR_LIMIT, __VA_ARGS__)
#define error_memory(err) error_set(err, ERROR_MEMORY, "out of memory")
/* Appends ": " and the text of errno. */
#define error_errno(err, ...) (error_write_errno(err, __VA_ARGS__), error_false())
/* Puts context and ": " before the cause. */
#define error_prefix(err, ...) (error_write_prefix(err, __VA_ARGS__), error_false())

/* Refuses a stored file whose version is later than the one that this Postern writes. */
MUST_CHECK static inline bool error_check_version(struct error *err, const char *file, long long found,
						  int known)
{
	return found <= known ||
	       error_invalid(err, "%s has version %lld, from a newer Postern; this one reads version %d",
			     file, found, known);
}

/* Writes "postern: TEXT" to standard error, with control characters escaped. */
PRINTF(1) void report(const char *format, ...);
