/* Records as OCSF 1.8 events. docs/log.md gives the mapping. */
#pragma once

#include "audit/entry.h"
#include "common/buffer.h"

/* One line for the activity, and for a finding a second one. */
void ocsf_write(struct buffer *out, struct audit_entry *entry);
