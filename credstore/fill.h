/* One attempt to put secrets into a request or a message. Functions that return false or NULL have ended the
 * attempt, and `step` says how. */
#pragma once

#include "credstore/encoding.h"
#include "credstore/keyring_private.h"
#include "policy/policy.h"

#define FILL_ALL_PROVIDERS UINT64_MAX
#define FILL_MAX_TEXT (16 * MIB)

struct fill {
	struct credential_use *use;
	const struct keyring_values *values;
	uint64_t stale;
	bool cannot_wait;
	bool proves_other_identity; /* to a token endpoint, for all that is known */
	enum credential_step step;
	struct http_message request; /* becomes the real one if all goes well */
	struct slice body;
};

/* Where in a request some text is. */
struct fill_place {
	const char *kind;   /* "header" */
	struct slice name;  /* may be empty */
	uint64_t providers; /* whose credentials go here */
	bool only_signs;    /* the secret itself is not sent */
};

PRINTF(4)
void fill_write_refusal(struct fill *fill, unsigned status, const char *code, const char *format, ...);

/* These yield false. A 403 is a finding. */
#define fill_refuse(fill, ...) (fill_write_refusal(fill, __VA_ARGS__), error_false())
#define fill_out_of_memory(fill) fill_refuse(fill, 500, "credential_unavailable", "out of memory")

/* The place holds a credential that is no placeholder. True if that is allowed here. */
MUST_CHECK bool fill_meet_stranger(struct fill *fill, const struct fill_place *place);

/* Whether the entry's secret may go there now, and is known. */
MUST_CHECK bool fill_admit(struct fill *fill, const struct keyring_entry *entry,
			   const struct fill_place *place);

/* The admitted entry of a marker in `text`. Widens the marker to the whole placeholder. */
const struct keyring_entry *fill_resolve(struct fill *fill, struct slice text,
					 struct placeholder_marker *marker, const struct fill_place *place);

/* Adds `text` to *out, with each placeholder replaced by what `escape` makes of its secret. */
MUST_CHECK bool fill_text(struct fill *fill, struct slice text, const struct fill_place *place,
			  encoding_writer *escape, struct buffer *out);

/* Copies a finished buffer into the request's arena. */
MUST_CHECK bool fill_keep(struct fill *fill, const struct buffer *buffer, struct slice *kept);

/* Ends the attempt with CREDENTIAL_NEED_BODY unless `body` is there. */
MUST_CHECK bool fill_need_body(struct fill *fill, size_t limit);

/* Whether a list of slices holds `name`, in any case. */
bool fill_lists(struct conf_list names, struct slice name);

/* The set of providers that list `name` in the member at that offset. */
uint64_t fill_providers_listing(const struct fill *fill, size_t offset, struct slice name);

/* The parts of a request, in fill_head.c, fill_parameters.c and fill_aws.c */

MUST_CHECK bool fill_headers(struct fill *fill);
MUST_CHECK bool fill_path(struct fill *fill, struct slice *path);
MUST_CHECK bool fill_query(struct fill *fill, struct slice *query);
MUST_CHECK bool fill_body(struct fill *fill);

bool fill_is_signed_for_aws(const struct fill *fill);

/* Takes the client's signature off, calls `fill_rest`, and signs what results. */
MUST_CHECK bool fill_and_sign_for_aws(struct fill *fill, bool (*fill_rest)(struct fill *));
