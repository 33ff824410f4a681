/* A stage that rewrites a stream of bytes on its way through: a body, or what follows an upgrade.
 * One filter serves one stream, on one thread. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* A step that could expand its input without bound returns once it has added about this much. */
#define FILTER_STEP_SIZE (64 * KIB)

struct filter {
	/* Takes bytes from *in, which may be split anywhere, and adds what can go on to *out, without
	 * waiting for more than it must. It may return early to bound its output; it is then called again
	 * with what is left, and again with nothing for as long as it keeps adding.
	 * `last`: nothing follows *in, so give up whatever is held back.
	 * False ends the stream as broken, after what is already in *out has gone on. */
	bool (*step)(struct filter *filter, struct slice *in, bool last, struct buffer *out,
		     struct error *err);
	void (*free)(struct filter *filter);
	/* Optional, and saves a copy: how many bytes at the start of `in` need no step, as it would neither
	 * change nor remember them. */
	size_t (*passes)(struct filter *filter, struct slice in);
};
