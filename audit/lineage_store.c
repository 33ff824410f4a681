#include "audit/lineage_store.h"

#include "audit/log.h"
#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define SUFFIX ".lineage"
#define OPENING SLICE("{\"id\":\"")

struct lineage_store {
	pthread_mutex_t lock;
	int fd;
	size_t limit;
	char *log;
};

char *lineage_store_path(const char *log)
{
	AUTO(freep) char *real = realpath(log, NULL);
	struct stat status;
	char *path;
	return real && stat(real, &status) == 0 && S_ISREG(status.st_mode) &&
			       asprintf(&path, "%s" SUFFIX, real) >= 0
		       ? path
		       : NULL;
}

/* The log may lie where an earlier sandbox, or another user, has left something under this name. */
static int open_own_file(const char *path, struct error *err)
{
	AUTO(fd_closep)
	int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY, 0600);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0)
		error_errno(err, "cannot open %s", path);
	else if (!S_ISREG(status.st_mode) || status.st_nlink != 1 || status.st_uid != geteuid())
		error_invalid(err, "%s is not a plain file of this user's", path);
	else if (status.st_mode & (S_IRWXG | S_IRWXO) && fchmod(fd, 0600) != 0)
		error_errno(err, "cannot keep others out of %s", path);
	else
		return fd_move(&fd);
	return -1;
}

struct lineage_store *lineage_store_open(const char *log, size_t limit)
{
	AUTO(freep) char *path = lineage_store_path(log);
	struct error err;
	AUTO(fd_closep) int fd = path ? open_own_file(path, &err) : -1;
	if (path && fd < 0)
		report("no lineage is kept: %s", err.cause);
	struct lineage_store *store = fd < 0 ? NULL : malloc(sizeof *store);
	if (!store)
		return NULL;
	path[strlen(path) - strlen(SUFFIX)] = '\0';
	*store = (struct lineage_store){ PTHREAD_MUTEX_INITIALIZER, fd_move(&fd), limit, MOVE(path) };
	return store;
}

void lineage_store_free(struct lineage_store *store)
{
	if (!store)
		return;
	close(store->fd);
	free(store->log);
	free(store);
}

int lineage_store_fd(const struct lineage_store *store)
{
	return store ? store->fd : -1;
}

const char *lineage_store_log(const struct lineage_store *store)
{
	return store ? store->log : NULL;
}

/* As much of the file's end as *text has room for. */
static bool read_end(int fd, size_t size, struct buffer *text)
{
	size_t len = size_min(size, text->limit);
	uint8_t *room = buffer_reserve(text, len);
	ssize_t got = room ? pread(fd, room, len, (off_t)(size - len)) : -1;
	if (got > 0)
		buffer_commit(text, (size_t)got);
	return got >= 0;
}

/* In place, since a confined proxy can open no other file. */
static bool drop_older_half(const struct lineage_store *store, size_t size)
{
	AUTO(buffer_free) struct buffer newer = buffer_with_limit(store->limit / 2);
	if (!read_end(store->fd, size, &newer))
		return false;
	struct slice lines = buffer_slice(&newer), torn;
	slice_cut(&lines, '\n', &torn);
	return ftruncate(store->fd, 0) == 0 && file_write_all(store->fd, lines);
}

static bool append(const struct lineage_store *store, struct slice line)
{
	struct stat status;
	uint8_t last = '\n';
	if (fstat(store->fd, &status) != 0 ||
	    (status.st_size && pread(store->fd, &last, 1, status.st_size - 1) < 0))
		return false;
	size_t size = (size_t)status.st_size;
	/* A writer that was killed, or ran out of disk, leaves half a line. */
	return (size + line.len < store->limit || drop_older_half(store, size)) &&
	       (last == '\n' || file_write_all(store->fd, SLICE("\n"))) && file_write_all(store->fd, line);
}

bool lineage_store_add(struct lineage_store *store, struct slice line)
{
	if (!store)
		return false;
	pthread_mutex_lock(&store->lock);
	bool is_added = TEMP_FAILURE_RETRY(flock(store->fd, LOCK_EX)) == 0 && append(store, line);
	flock(store->fd, LOCK_UN);
	pthread_mutex_unlock(&store->lock);
	return is_added;
}

static bool restock(struct lineage_shelf *shelf, int fd, struct error *err)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return error_errno(err, "cannot read the store of lineages");
	if (memcmp(&status.st_mtim, &shelf->modified, sizeof shelf->modified) == 0 &&
	    (size_t)status.st_size == buffer_len(&shelf->text))
		return true;
	lineage_shelf_free(shelf);
	*shelf = (struct lineage_shelf){ .text = buffer_with_limit(LINEAGE_STORE_LIMIT),
					 .modified = status.st_mtim };
	if (!read_end(fd, (size_t)status.st_size, &shelf->text))
		return error_errno(err, "cannot read the store of lineages");
	for (struct slice rest = buffer_slice(&shelf->text), line, id; slice_cut(&rest, '\n', &line);) {
		void *start = (void *)line.at;
		if (slice_skip(&line, OPENING) && slice_cut(&line, '"', &id) &&
		    !table_put(&shelf->lines, id, start))
			return error_memory(err);
	}
	return true;
}

json_t *lineage_shelf_find(struct lineage_shelf *shelf, int fd, struct slice id, struct error *err)
{
	if (!table_get(&shelf->lines, id) && !restock(shelf, fd, err))
		return NULL;
	const char *line = table_get(&shelf->lines, id);
	size_t len = line ? (size_t)((const char *)rawmemchr(line, '\n') - line) : 0;
	json_auto_t *lineage = line ? json_loadb(line, len, JSON_ALLOW_NUL, NULL) : NULL;
	if (!lineage)
		error_invalid(err, "the lineage %.*s is no longer kept", SLICE_ARGS(id));
	else if (error_check_version(err, "the lineage", json_integer_value(json_object_get(lineage, "v")),
				     LINEAGE_STORE_VERSION))
		return MOVE(lineage);
	return NULL;
}

json_t *lineage_shelf_find_beside(struct lineage_shelf *shelf, const char *log, struct slice id,
				  struct error *err)
{
	AUTO(freep) char *usual = log ? NULL : audit_log_default_path(false, err);
	AUTO(freep) char *path = log || usual ? lineage_store_path(log ? log : usual) : NULL;
	AUTO(fd_closep) int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	if (fd >= 0)
		return lineage_shelf_find(shelf, fd, id, err);
	if (path)
		error_errno(err, "cannot read %s", path);
	else
		error_invalid(err, "lineages are kept only beside a log that is a file");
	return NULL;
}

void lineage_shelf_free(struct lineage_shelf *shelf)
{
	buffer_free(&shelf->text);
	table_free(&shelf->lines);
}
