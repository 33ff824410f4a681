/* Asking a person for a secret. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Reads one line from the controlling terminal, without showing it. */
MUST_CHECK bool prompt_for_secret(const char *question, struct buffer *answer, struct error *err);
