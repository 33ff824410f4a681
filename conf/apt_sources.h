/* The archives that this machine's APT is set to use. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Adds each distinct http or https URL to *urls, followed by a newline. Having none is an error. */
MUST_CHECK bool apt_sources_find(struct buffer *urls, struct error *err);
