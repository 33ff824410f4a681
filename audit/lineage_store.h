/* The file beside a log, LOG.lineage, that holds the lineages that its records refer to: one JSON object a
 * line, as review/why.h describes. Only its owner can read it. Threads and other proxies may share it. When
 * it passes its limit, the older half goes. It is no evidence, so it is not sealed, and a failed write denies
 * nothing. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/table.h"

#include <jansson.h>
#include <time.h>

#define LINEAGE_STORE_LIMIT (32 * MIB)

enum { LINEAGE_STORE_VERSION = 1 };

struct lineage_store;

/* NULL unless `log` is a regular file. The caller frees it. */
char *lineage_store_path(const char *log);

/* Creates it if need be, for the log at this path. NULL if the log is no regular file, or after telling
 * standard error why it cannot be opened. The rest accept NULL, which keeps nothing. */
struct lineage_store *lineage_store_open(const char *log, size_t limit);
void lineage_store_free(struct lineage_store *store);

/* For a child to keep, or -1. */
int lineage_store_fd(const struct lineage_store *store);

/* The log's absolute path. */
const char *lineage_store_log(const struct lineage_store *store);

/* `line` begins with {"id":"ID", and ends in a line feed. */
MUST_CHECK bool lineage_store_add(struct lineage_store *store, struct slice line);

/* What a store held when it was last read. Readers take no lock. Zeroed at first. */
struct lineage_shelf {
	struct buffer text;
	struct table lines;
	struct timespec modified;
};

/* A new value, or NULL with the cause. The file is read again only if it has changed and lacked the id. */
json_t *lineage_shelf_find(struct lineage_shelf *shelf, int fd, struct slice id, struct error *err);

/* The same beside the log at this path, or beside the default one. */
json_t *lineage_shelf_find_beside(struct lineage_shelf *shelf, const char *log, struct slice id,
				  struct error *err);
void lineage_shelf_free(struct lineage_shelf *shelf);
