#include "tests/fuzz/fuzz.h"

#include "common/file.h"
#include "inspect/http1.h"

#include <stdio.h>
#include <sys/mman.h>

struct holding {
	struct holding *next;
	struct buffer buffer;
};

const struct fuzz_target *fuzz_targets;
struct arena fuzz_arena = { .limit = 256 * MIB };
struct error fuzz_err;
static struct holding *holdings;

bool fuzz_run(const struct fuzz_target *target, struct slice in)
{
	fuzz_err = (struct error){ 0 };
	bool is_accepted = target->run(fuzz_copy(in));
	for (; holdings; holdings = holdings->next)
		buffer_free(&holdings->buffer);
	arena_free(&fuzz_arena);
	return is_accepted;
}

void fuzz_fail(const char *file, int line, const char *claim)
{
	report("%s:%d: false: %s (last error: %s)", file, line, claim, fuzz_err.cause);
	abort();
}

struct buffer *fuzz_buffer(void)
{
	struct holding *holding = arena_alloc(&fuzz_arena, sizeof *holding);
	REQUIRE(holding);
	*holding = (struct holding){ holdings, buffer_with_limit(256 * MIB) };
	holdings = holding;
	return &holding->buffer;
}

struct slice fuzz_copy(struct slice bytes)
{
	if (!bytes.len)
		return SLICE_EMPTY;
	struct buffer *owner = fuzz_buffer();
	owner->memory = malloc(bytes.len);
	REQUIRE(owner->memory);
	return slice_of(memcpy(owner->memory, bytes.at, bytes.len), bytes.len);
}

void fuzz_touch(struct slice bytes)
{
	fuzz_copy(bytes);
}

const char *fuzz_file(struct slice bytes)
{
	static int fd = -1;
	if (fd < 0)
		fd = memfd_create("input", MFD_CLOEXEC);
	REQUIRE(ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0 && file_write_all(fd, bytes));
	return arena_printf(&fuzz_arena, "/proc/self/fd/%d", fd);
}

bool fuzz_take_request(struct slice *in, struct http_message *request)
{
	struct http1_reader reader = { 0 };
	struct slice head;
	*request = (struct http_message){ 0 };
	return http1_find_head(&reader, in, HTTP_MAX_REQUEST_HEAD, &head, &fuzz_err) == HTTP1_DONE &&
	       http1_parse_request(&reader, head, &fuzz_arena, request, &fuzz_err);
}

bool fuzz_take_response(struct slice *in, struct http_message *response)
{
	struct http1_reader reader = { 0 };
	struct slice head;
	*response = (struct http_message){ 0 };
	return http1_find_head(&reader, in, HTTP_MAX_RESPONSE_HEAD, &head, &fuzz_err) == HTTP1_DONE &&
	       http1_parse_response(&reader, head, false, &fuzz_arena, response, &fuzz_err);
}

bool fuzz_split(fuzz_reader *reader, const void *context, struct slice in, struct slice *output)
{
	struct buffer *whole = fuzz_buffer();
	bool is_accepted = reader(context, in, SIZE_MAX, whole);
	const size_t piece_sizes[] = { 1 + in.len / 512, 2 + in.len % 61 };
	for (size_t i = 0; i < COUNT_OF(piece_sizes); i++) {
		struct buffer *split = fuzz_buffer();
		REQUIRE(reader(context, in, piece_sizes[i], split) == is_accepted);
		REQUIRE(!is_accepted || slice_equal(buffer_slice(split), buffer_slice(whole)));
	}
	if (output)
		*output = buffer_slice(whole);
	return is_accepted;
}

static bool feed(struct filter *filter, struct slice piece, bool last, struct buffer *out)
{
	size_t before;
	do {
		size_t passed = filter->passes ? filter->passes(filter, piece) : 0;
		buffer_add(out, slice_first(piece, passed));
		piece = slice_after(piece, passed);
		before = buffer_len(out);
		if (!filter->step(filter, &piece, last, out, &fuzz_err))
			return false;
	} while (piece.len || buffer_len(out) > before);
	return true;
}

bool fuzz_filter(struct filter *filter, struct slice in, size_t piece_size, struct buffer *out)
{
	bool is_sound;
	REQUIRE(filter);
	do {
		is_sound = feed(filter, fuzz_copy(slice_first(in, piece_size)), in.len <= piece_size, out);
		in = slice_after(in, piece_size);
	} while (is_sound && in.len);
	filter->free(filter);
	return is_sound;
}
