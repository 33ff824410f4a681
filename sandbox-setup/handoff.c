/* Numbers are big-endian, and text is a 16-bit length and its bytes.
 *
 *   connection: kind, name, address, port, identity, pid, script, count, count x image, pedigree
 *   image:      path, trust, reason, hash (as text: empty or 32 bytes)
 *   refusal:    kind, name, code, reason
 *   event:      kind, name, event */
#include "sandbox-setup/handoff.h"

#include "common/wire.h"
#include "dnspin/names.h"
#include <errno.h>

/* More than any supervisor sends. A text is repeated in the record of each request, in a log that is shared.
 */
#define LONGEST_TEXT (2 * KIB)

static void add_program(struct buffer *packet, const struct program *program)
{
	wire_add_number(packet, program->identity, 1);
	wire_add_number(packet, program->pid, 4);
	wire_add_text(packet, program->script);
	wire_add_number(packet, program->image_count, 1);
	for (size_t i = 0; i < program->image_count; i++) {
		const struct program_image *image = &program->images[i];
		wire_add_text(packet, image->path);
		wire_add_number(packet, image->trust, 1);
		wire_add_text(packet, image->distrust_reason);
		wire_add_text(packet, slice_of(image->sha256, image->hashed ? SHA256_SIZE : 0));
	}
}

bool handoff_encode(const struct handoff *handoff, struct buffer *packet)
{
	wire_add_number(packet, handoff->kind, 1);
	wire_add_text(packet, handoff->name);
	if (handoff->kind == HANDOFF_CONNECTION) {
		buffer_add(packet, slice_of(handoff->address.bytes, sizeof handoff->address.bytes));
		wire_add_number(packet, handoff->port, 2);
		add_program(packet, &handoff->program);
		wire_add_text(packet, handoff->pedigree);
	} else if (handoff->kind == HANDOFF_EVENT) {
		wire_add_text(packet, handoff->event);
	} else {
		wire_add_text(packet, handoff->code);
		wire_add_text(packet, handoff->reason);
	}
	return !packet->failed && buffer_len(packet) <= HANDOFF_MAX_SIZE;
}

static bool take_short_text(struct slice *in, struct slice *text)
{
	return wire_take_text(in, text) && text->len <= LONGEST_TEXT;
}

static bool take_image(struct slice *in, struct program_image *image)
{
	uint32_t trust;
	struct slice hash;
	if (!take_short_text(in, &image->path) || !wire_take_number(in, 1, &trust) ||
	    !take_short_text(in, &image->distrust_reason) || !wire_take_text(in, &hash))
		return false;
	image->trust = trust;
	image->hashed = hash.len == SHA256_SIZE;
	if (image->hashed)
		memcpy(image->sha256, hash.at, SHA256_SIZE);
	return trust <= IMAGE_TRUSTED && (image->hashed || !hash.len) &&
	       slice_starts_with(image->path, SLICE("/")) && !slice_has_byte(image->path, 0);
}

static bool take_program(struct slice *in, struct arena *arena, struct program *program)
{
	uint32_t identity, count;
	if (!wire_take_number(in, 1, &identity) || !wire_take_number(in, 4, &program->pid) ||
	    !take_short_text(in, &program->script) || !wire_take_number(in, 1, &count) ||
	    identity > PROGRAM_KNOWN || count > PROGRAM_MAX_IMAGES ||
	    (count > 0) != (identity == PROGRAM_KNOWN))
		return false;
	program->identity = identity;
	if (!count)
		return true;
	struct program_image *images = arena_array(arena, count, sizeof *images);
	for (size_t i = 0; i < count; i++)
		if (!images || !take_image(in, &images[i]))
			return false;
	program->images = images;
	program->image_count = count;
	return true;
}

static bool take_connection(struct slice *in, struct arena *arena, struct handoff *handoff)
{
	struct slice address;
	uint32_t port;
	if (!slice_take(in, sizeof handoff->address.bytes, &address) || !wire_take_number(in, 2, &port))
		return false;
	memcpy(handoff->address.bytes, address.at, address.len);
	handoff->port = port;
	return (!handoff->name.len || names_is_host(handoff->name)) &&
	       take_program(in, arena, &handoff->program) && wire_take_text(in, &handoff->pedigree);
}

static bool take_handoff(struct slice *in, struct arena *arena, struct handoff *handoff)
{
	uint32_t kind;
	if (!wire_take_number(in, 1, &kind) || !take_short_text(in, &handoff->name))
		return false;
	handoff->kind = kind;
	if (kind == HANDOFF_CONNECTION)
		return take_connection(in, arena, handoff);
	if (kind == HANDOFF_EVENT)
		return wire_take_text(in, &handoff->event);
	return kind == HANDOFF_DNS_REFUSAL && take_short_text(in, &handoff->code) &&
	       take_short_text(in, &handoff->reason);
}

bool handoff_decode(struct slice packet, struct arena *arena, struct handoff *handoff, struct error *err)
{
	*handoff = (struct handoff){ 0 };
	errno = 0;
	if (take_handoff(&packet, arena, handoff) && !packet.len)
		return true;
	return errno == ENOMEM ? error_memory(err)
			       : error_invalid(err, "a supervisor sent a malformed packet");
}
