/* Fuzz targets, and what they share. fuzzer.c hands one to libFuzzer; test_fuzz_seeds replays all seeds. */
#pragma once

#include "inspect/filter.h"
#include "inspect/http_message.h"

struct fuzz_target {
	const char *name;
	bool (*run)(struct slice in);
	const struct slice *seeds;
	size_t seed_count;
	const struct fuzz_target *next;
};

extern const struct fuzz_target *fuzz_targets;

/* Begins a target: a function of `in` that returns whether the input was accepted, as the first seed must be.
 * The seeds are SEED("text"). */
#define FUZZ_TARGET(name, ...) \
	static bool run_##name(struct slice in); \
	__attribute__((constructor)) static void list_##name(void) \
	{ \
		static const struct slice seeds[] = { __VA_ARGS__ }; \
		static struct fuzz_target self = { #name, run_##name, seeds, COUNT_OF(seeds), NULL }; \
		self.next = fuzz_targets; \
		fuzz_targets = &self; \
	} \
	static bool run_##name(struct slice in)

#define SEED SLICE_INIT

bool fuzz_run(const struct fuzz_target *target, struct slice in);

#define REQUIRE(claim) ((claim) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #claim))
__attribute__((noreturn)) void fuzz_fail(const char *file, int line, const char *claim);

/* The arena, and whatever the functions below give, lasts for one input. */
extern struct arena fuzz_arena;
extern struct error fuzz_err;

/* A copy with nothing after it, so that ASan sees a read past its end. */
struct slice fuzz_copy(struct slice bytes);

struct buffer *fuzz_buffer(void);

/* Reads each byte, so that ASan sees a result that points astray. */
void fuzz_touch(struct slice bytes);

/* The path of a file in memory that holds these bytes, until the next call. */
const char *fuzz_file(struct slice bytes);

/* Takes an HTTP/1.1 head off *in. What is left can serve as its body, whatever length the head states. */
bool fuzz_take_request(struct slice *in, struct http_message *request);
bool fuzz_take_response(struct slice *in, struct http_message *response);

/* Reads `in` in pieces of that size, writes what it found to *out, and returns whether it was accepted. */
typedef bool fuzz_reader(const void *context, struct slice in, size_t piece_size, struct buffer *out);

/* Requires the same answer however the input is split and, if it is accepted, the same output. */
bool fuzz_split(fuzz_reader *reader, const void *context, struct slice in, struct slice *output);

/* Drives a filter as filter.h says, and frees it. */
bool fuzz_filter(struct filter *filter, struct slice in, size_t piece_size, struct buffer *out);
