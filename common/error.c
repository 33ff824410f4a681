#include "common/error.h"

#include "common/file.h"
#include "common/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void error_write(struct error *err, enum error_kind kind, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(err->cause, sizeof err->cause, format, arguments);
	va_end(arguments);
	err->kind = kind;
	err->number = 0;
}

static void append_cause(struct error *err, const char *detail)
{
	size_t len = strlen(err->cause);
	snprintf(err->cause + len, sizeof err->cause - len, ": %.*s", (int)sizeof err->cause - 3, detail);
}

void error_write_errno(struct error *err, const char *format, ...)
{
	int number = errno;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(err->cause, sizeof err->cause, format, arguments);
	va_end(arguments);
	char text[128];
	append_cause(err, strerror_r(number, text, sizeof text));
	err->kind = ERROR_SYSTEM;
	err->number = number;
}

void error_write_prefix(struct error *err, const char *format, ...)
{
	struct error inner = *err;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(err->cause, sizeof err->cause, format, arguments);
	va_end(arguments);
	append_cause(err, inner.cause);
}

void report(const char *format, ...)
{
	char text[2048];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);

	AUTO(buffer_free) struct buffer line = buffer_with_limit(8 * sizeof text);
	buffer_add(&line, SLICE("postern: "));
	text_add_printable(&line, slice_of_string(text));
	buffer_add_byte(&line, '\n');
	file_write_all(STDERR_FILENO, line.failed ? SLICE("postern: out of memory\n") : buffer_slice(&line));
}
