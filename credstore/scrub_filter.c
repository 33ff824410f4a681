#include "credstore/scrub.h"

#define MAX_TAIL MIB

enum { SHORT_START = 3 };

struct scrub_filter {
	struct filter filter;
	const struct scrubber *scrubber;
	struct filter *source;
	size_t longest_passed;
	struct buffer tail; /* it could be the start of a secret */
	size_t tail_sent;   /* how much of it has gone on */
};

static bool pull(struct scrub_filter *self, struct slice *in, bool last, struct buffer *out,
		 struct error *err)
{
	if (self->source)
		return self->source->step(self->source, in, last, out, err);
	struct slice piece = slice_first(*in, FILTER_STEP_SIZE);
	*in = slice_after(*in, piece.len);
	return buffer_add(out, piece) || error_memory(err);
}

/* From `start` on, *out has the old tail and new bytes. Leaves there what goes on now, and keeps the new
 * tail. */
static void scrub_in_place(struct scrub_filter *self, struct buffer *out, size_t start, bool ends)
{
	uint8_t *bytes = out->memory + out->start + start;
	size_t len = buffer_len(out) - start, sent = self->tail_sent;
	size_t tail_at = scrubber_overwrite(self->scrubber, bytes, len, !ends);
	size_t end = len - tail_at <= self->longest_passed ? len : size_max(tail_at, sent);
	buffer_add(&self->tail, slice_of(bytes + tail_at, len - tail_at));
	self->tail_sent = end - tail_at;
	if (sent)
		memmove(bytes, bytes + sent, end - sent);
	buffer_truncate(out, start + end - sent);
}

/* A source is asked again for as long as all that it gives is held back. */
static bool scrub_step(struct filter *filter, struct slice *in, bool last, struct buffer *out,
		       struct error *err)
{
	struct scrub_filter *self = CONTAINER_OF(filter, struct scrub_filter, filter);
	size_t start = buffer_len(out);
	bool is_whole, source_has_more;
	do {
		if (self->tail.failed || !buffer_add(out, buffer_slice(&self->tail)))
			return error_memory(err);
		buffer_clear(&self->tail);
		size_t before = buffer_len(out);
		is_whole = pull(self, in, last, out, err);
		source_has_more = is_whole && self->source && buffer_len(out) > before;
		if (buffer_len(out) > start)
			scrub_in_place(self, out, start, is_whole && last && !in->len && !source_has_more);
	} while (source_has_more && buffer_len(out) == start);
	return is_whole && (!self->tail.failed || error_memory(err));
}

static size_t scrub_passes(struct filter *filter, struct slice in)
{
	const struct scrub_filter *self = CONTAINER_OF(filter, struct scrub_filter, filter);
	return self->source || buffer_len(&self->tail) ? 0 : scrubber_clean_length(self->scrubber, in);
}

static void scrub_free(struct filter *filter)
{
	struct scrub_filter *self = CONTAINER_OF(filter, struct scrub_filter, filter);
	if (self->source)
		self->source->free(self->source);
	buffer_free(&self->tail);
}

struct filter *scrubber_filter_new(const struct scrubber *scrubber, struct filter *source,
				   enum scrub_pace pace, struct arena *arena)
{
	struct scrub_filter *self = arena_alloc(arena, sizeof *self);
	if (!self) {
		if (source)
			source->free(source);
		return NULL;
	}
	*self = (struct scrub_filter){ { scrub_step, scrub_free, scrub_passes },
				       scrubber,
				       source,
				       pace == SCRUB_PASS_SHORT_START ? SHORT_START : 0,
				       .tail = buffer_for_secrets(MAX_TAIL) };
	return &self->filter;
}
