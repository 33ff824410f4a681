#include "inspect/content_coding.h"

#define ZLIB_CONST
#include <limits.h>
#include <zlib.h>

#define ACCEPT_ENCODING SLICE("accept-encoding")

static enum content_coding coding_named(struct slice name)
{
	if (!name.len || slice_equal_nocase(name, SLICE("identity")))
		return CONTENT_CODING_IDENTITY;
	if (slice_equal_nocase(name, SLICE("gzip")) || slice_equal_nocase(name, SLICE("x-gzip")))
		return CONTENT_CODING_GZIP;
	return slice_equal_nocase(name, SLICE("deflate")) ? CONTENT_CODING_DEFLATE : CONTENT_CODING_OTHER;
}

enum content_coding content_coding_of(const struct http_message *message)
{
	enum content_coding coding = CONTENT_CODING_IDENTITY;
	for (size_t i = 0; i < message->fields.count; i++) {
		const struct http_field *field = &message->fields.items[i];
		if (!slice_equal_nocase(field->name, SLICE("content-encoding")))
			continue;
		for (struct slice list = field->value, name; list.len;) {
			slice_cut(&list, ',', &name);
			enum content_coding next = coding_named(slice_trim(name));
			if (next != CONTENT_CODING_IDENTITY)
				coding = coding == CONTENT_CODING_IDENTITY ? next : CONTENT_CODING_OTHER;
		}
	}
	return coding;
}

/* The reply goes on decoded, so the weights that the client gave do not matter. */
void content_coding_narrow(struct http_message *request)
{
	bool takes_gzip = http_fields_list(&request->fields, ACCEPT_ENCODING, SLICE("gzip"));
	for (size_t i = 0; i < request->fields.count; i++)
		if (slice_equal_nocase(request->fields.items[i].name, ACCEPT_ENCODING))
			request->fields.items[i].value = takes_gzip ? SLICE("gzip") : SLICE("identity");
}

struct decoder {
	struct filter filter;
	enum content_coding coding;
	z_stream stream;
	bool has_begun, has_ended;
};

/* Some servers send `deflate` without its zlib wrapper. No bare stream begins as a wrapper does. */
static int window_bits(enum content_coding coding, uint8_t first_byte)
{
	if (coding == CONTENT_CODING_GZIP)
		return MAX_WBITS + 16;
	return (first_byte & 0x8f) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
}

/* Before input is decoded: starts the stream, or gzip's next member. */
static bool prepare(struct decoder *d, uint8_t first_byte, struct error *err)
{
	if (!d->has_begun) {
		d->has_begun = inflateInit2(&d->stream, window_bits(d->coding, first_byte)) == Z_OK;
		return d->has_begun || error_memory(err);
	}
	if (d->has_ended && (d->coding != CONTENT_CODING_GZIP || inflateReset(&d->stream) != Z_OK))
		return error_invalid(err, "other bytes follow the compressed body");
	d->has_ended = false;
	return true;
}

static bool decoder_step(struct filter *filter, struct slice *in, bool last, struct buffer *out,
			 struct error *err)
{
	struct decoder *d = CONTAINER_OF(filter, struct decoder, filter);
	size_t room = FILTER_STEP_SIZE;
	while (room && (in->len || (d->has_begun && !d->has_ended))) {
		if (in->len && !prepare(d, in->at[0], err))
			return false;
		size_t offered = size_min(in->len, UINT_MAX), piece = size_min(room, 16 * KIB);
		d->stream.next_in = in->at;
		d->stream.avail_in = offered;
		d->stream.next_out = buffer_reserve(out, piece);
		d->stream.avail_out = piece;
		if (!d->stream.next_out)
			return error_memory(err);
		int result = inflate(&d->stream, Z_NO_FLUSH);
		*in = slice_after(*in, offered - d->stream.avail_in);
		buffer_commit(out, piece - d->stream.avail_out);
		room -= piece - d->stream.avail_out;
		if (result == Z_BUF_ERROR)
			return !last || error_invalid(err, "the compressed body is cut short");
		if (result != Z_OK && result != Z_STREAM_END)
			return error_invalid(err, "the compressed body is corrupt: %s",
					     d->stream.msg ? d->stream.msg : zError(result));
		d->has_ended = result == Z_STREAM_END;
	}
	return true;
}

static void decoder_free(struct filter *filter)
{
	struct decoder *d = CONTAINER_OF(filter, struct decoder, filter);
	if (d->has_begun)
		inflateEnd(&d->stream);
	free(d);
}

struct filter *content_coding_decoder_new(enum content_coding coding)
{
	struct decoder *d = malloc(sizeof *d);
	if (!d)
		return NULL;
	*d = (struct decoder){ .filter = { .step = decoder_step, .free = decoder_free }, .coding = coding };
	return &d->filter;
}
