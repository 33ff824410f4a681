/* What the tests of inspect/ share. */
#pragma once

#include "common/file.h"
#include "inspect/filter.h"
#include "inspect/http1.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define TEST(claim) static void claim(UNUSED void **state)

static struct arena arena = { .limit = SIZE_MAX };
static struct error err;

/* A copy with nothing after it, so that ASan sees a read past its end. It lasts for the whole run. */
static inline struct slice exactly(struct slice bytes)
{
	void **kept = arena_alloc(&arena, sizeof *kept);
	*kept = malloc(bytes.len ? bytes.len : 1);
	assert_non_null(*kept);
	return slice_of(bytes.len ? memcpy(*kept, bytes.at, bytes.len) : *kept, bytes.len);
}

/* With ' for ", which keeps JSON readable in C. */
static inline struct slice quoted(const char *text)
{
	char *copy = arena_string(&arena, slice_of_string(text));
	for (char *c = copy; *c; c++)
		if (*c == '\'')
			*c = '"';
	return exactly(slice_of_string(copy));
}

static inline const char *string_of(struct slice bytes)
{
	return arena_string(&arena, bytes);
}

#define FORMAT(...) arena_printf(&arena, __VA_ARGS__)

static inline const char *repeated(const char *piece, size_t count)
{
	char *text = arena_array(&arena, count * strlen(piece) + 1, 1), *end = text;
	while (count--)
		end = stpcpy(end, piece);
	return text;
}

/* Moves the buffer's contents out of it. */
static inline struct slice contents_of(struct buffer *buffer)
{
	assert_false(buffer->failed);
	struct slice bytes = exactly(buffer_slice(buffer));
	buffer_free(buffer);
	return bytes;
}

#define assert_slice(actual, expected) assert_string_equal(string_of(actual), expected)

static inline void assert_holds(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("`%s` is not in `%s`", part, text);
}

static inline void assert_refused(bool accepted, const char *input, const char *cause)
{
	if (accepted)
		fail_msg("accepted: %.300s", input);
	else if (!strstr(err.cause, cause))
		fail_msg("`%s` is not in `%s`, for: %.300s", cause, err.cause, input);
}

static inline void assert_accepted(bool accepted, const char *input)
{
	if (!accepted)
		fail_msg("%s, for: %.300s", err.cause, input);
}

/* `make check` sets srcdir. */
static inline const char *sample_path(const char *relative)
{
	const char *checkout = getenv("srcdir"),
		   *samples = FORMAT("%s/../shared/vectors", checkout ? checkout : ".");
	if (access(samples, F_OK) != 0) {
		print_message("there is no ../shared beside the checkout\n");
		skip();
	}
	return FORMAT("%s/%s", samples, relative);
}

static inline struct slice text_of(const char *path)
{
	struct buffer text = buffer_with_limit(MIB);
	assert_accepted(file_read(path, &text, &err), path);
	return contents_of(&text);
}

/* `line` is "METHOD TARGET". Each of `fields` ends in CRLF. */
static inline struct http_message *request_of(const char *line, const char *fields)
{
	struct http1_reader reader = { 0 };
	struct http_message *request = arena_array(&arena, 1, sizeof *request);
	const char *head = FORMAT("%s HTTP/1.1\r\nHost: a.test\r\n%s\r\n", line, fields);
	assert_accepted(http1_parse_request(&reader, slice_of_string(head), &arena, request, &err), head);
	return request;
}

static inline struct http_message *response_of(unsigned status, const char *fields)
{
	struct http1_reader reader = { 0 };
	struct http_message *response = arena_array(&arena, 1, sizeof *response);
	const char *head = FORMAT("HTTP/1.1 %u X\r\n%s\r\n", status, fields);
	assert_accepted(http1_parse_response(&reader, slice_of_string(head), false, &arena, response, &err),
			head);
	return response;
}

/* Drives a filter as filter.h says, until it has taken all of `in` and adds no more. */
static inline bool feed(struct filter *filter, struct slice in, bool last, struct buffer *out)
{
	size_t before;
	do {
		before = buffer_len(out);
		if (!filter->step(filter, &in, last, out, &err))
			return false;
	} while (in.len || buffer_len(out) > before);
	return true;
}

/* A whole stream, in pieces of this size. *output holds what came out even after a failure. */
static inline bool feed_in_pieces(struct filter *filter, struct slice in, size_t size, struct slice *output)
{
	struct buffer out = buffer_with_limit(SIZE_MAX);
	bool is_sound;
	do {
		is_sound = feed(filter, slice_first(in, size), in.len <= size, &out);
		in = slice_after(in, size);
	} while (is_sound && in.len);
	*output = contents_of(&out);
	return is_sound;
}

#define EACH_PIECE_SIZE(size) for (size_t size = 1; (size) < 64 * MIB; (size) += (size) < 9 ? 1 : 30 * (size))
