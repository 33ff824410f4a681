/* The file that decisions are appended to. Threads, and other proxies, may share it: they take turns under a
 * lock on the file, and all extend one hash chain (audit/chain.h). */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define AUDIT_LOG_ROTATE_SIZE (64 * MIB)
#define AUDIT_LOG_KEEP_SIZE (512 * MIB)

struct audit_log;
struct lineage_store;

struct audit_log_options {
	const char *path;     /* NULL for standard output, which is treated as a pipe and keeps no lineage */
	uint64_t rotate_size; /* a file this large gets a number (audit/rotation.h); 0 for never */
	uint64_t keep_size; /* the oldest numbered files go when together they pass this; the newest stays */
	bool may_reopen;
};

/* The default log, rotated at $POSTERN_LOG_ROTATE_SIZE and kept to $POSTERN_LOG_KEEP_SIZE. Creates its
 * directory, which holds nothing else. */
struct audit_log *audit_log_open_default(struct error *err);

/* The caller frees it. */
char *audit_log_default_path(bool creates_directory, struct error *err);

/* Creates the file for its owner alone if it is missing. On a disk that is already full, the log starts out
 * failed. */
struct audit_log *audit_log_open(const struct audit_log_options *options, struct error *err);
void audit_log_free(struct audit_log *log);
DEFINE_CLEANUP(struct audit_log *, audit_log_free)

/* The descriptors that a child must keep. The directory is -1 unless the log rotates or may reopen; a
 * confined process must be able to list it, and to create, read, write, truncate, rename and remove its
 * files. */
int audit_log_fd(const struct audit_log *log);
int audit_log_directory_fd(const struct audit_log *log);

/* The store beside it (audit/lineage_store.h); may be NULL. */
struct lineage_store *audit_log_lineages(const struct audit_log *log);

/* For SIGHUP, from any thread; it needs `may_reopen`. Goes on with the file that has the log's name now, and
 * forgets an earlier failure. If that cannot be opened, nothing changes. */
MUST_CHECK bool audit_log_reopen(struct audit_log *log, struct error *err);

/* Seals whole lines and appends them in one write, leaving the batch empty. With CHAIN_SEAL_LEN bytes to
 * spare in the batch, that allocates nothing. False, with the batch as it was, if a new file is due and
 * memory or descriptors have run out: allow nothing, and try again soon. */
MUST_CHECK bool audit_log_append(struct audit_log *log, struct buffer *batch);

/* For a record that could not even be put in a batch. It counts as a failed write. */
void audit_log_note_loss(struct audit_log *log);

/* NULL, or why a write failed, which standard error was told. From then on nothing may be allowed. */
const struct error *audit_log_failure(const struct audit_log *log);
