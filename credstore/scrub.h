/* Finds secrets in what a server sends: as they are, percent-encoded, JSON-escaped, or anywhere inside
 * base64. A finished scrubber never changes, so any thread may use it. It lives in an arena that is wiped. */
#pragma once

#include "common/arena.h"
#include "inspect/filter.h"

/* Anything shorter occurs by chance, and replacing it would damage ordinary replies. */
enum { SCRUB_MIN_SECRET = 6 };

struct scrubber;

/* NULL when out of memory. */
struct scrubber *scrubber_new(struct arena *arena);
MUST_CHECK bool scrubber_add(struct scrubber *scrubber, struct slice secret, struct slice placeholder);
MUST_CHECK bool scrubber_finish(struct scrubber *scrubber);

/* Overwrites each secret with its placeholder if that is as long, else with asterisks. With `more_follows`,
 * a tail that could be the start of a secret is left alone. Returns the length without that tail. */
size_t scrubber_overwrite(const struct scrubber *scrubber, uint8_t *bytes, size_t len, bool more_follows);

/* How many bytes come before the first secret, or before a tail that could be the start of one. */
size_t scrubber_clean_length(const struct scrubber *scrubber, struct slice text);

/* For text whose length is free: a secret becomes its whole placeholder, in a copy in the arena. */
MUST_CHECK bool scrubber_replace(const struct scrubber *scrubber, struct slice *text, struct arena *arena);

/* Binary messages often end like the start of a secret, and the next may come only once this one is answered.
 */
enum scrub_pace {
	SCRUB_HOLD_ANY_START,
	SCRUB_PASS_SHORT_START, /* up to three bytes go on; should the rest follow, it is still overwritten */
};

/* Scrubs a stream, or what `source` makes of it. Takes `source`, which may be NULL. The filter lives in the
 * arena. NULL when out of memory. */
struct filter *scrubber_filter_new(const struct scrubber *scrubber, struct filter *source,
				   enum scrub_pace pace, struct arena *arena);
