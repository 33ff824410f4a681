/* The file that decisions are appended to. Threads, and other proxies, may share it. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

struct audit_log;

/* Creates the file for its owner alone if it is missing. */
struct audit_log *audit_log_open(const char *path, struct error *err);
void audit_log_free(struct audit_log *log);
DEFINE_CLEANUP(struct audit_log *, audit_log_free)

int audit_log_fd(const struct audit_log *log);

/* Appends whole lines in one write. A batch that has `failed` counts as a failed write. */
void audit_log_append(struct audit_log *log, const struct buffer *batch);

/* NULL, or for good why a write failed. From then on nothing may be allowed. */
const struct error *audit_log_failure(const struct audit_log *log);
