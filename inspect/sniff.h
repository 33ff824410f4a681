/* What a client's first bytes are. Anything that a lenient server could take for TLS or HTTP counts as that,
 * so that it is parsed strictly or refused, and never relayed unread. */
#pragma once

#include "common/slice.h"

enum sniff_result { SNIFF_UNDECIDED, SNIFF_TLS, SNIFF_HTTP1, SNIFF_HTTP2, SNIFF_OTHER };

/* Past this many bytes nothing is undecided. */
#define SNIFF_MAX_BYTES (16 * KIB)

/* `first` is everything that has come so far. */
enum sniff_result sniff(struct slice first);
